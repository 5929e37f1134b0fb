#include "ingest/visited_regions.h"

#define RECENT_REGION_COUNT 16

void visited_regions_start(struct visited_regions *visited, bool retains_files)
{
	visited->retains_files = retains_files;
	visited->count = 0;
}

void visited_regions_end(struct visited_regions *visited)
{
	while (visited->retains_files && visited->count)
		code_file_release(visited->regions[--visited->count].file);
}

const struct code_region *visited_regions_find_recent(const struct visited_regions *visited, uint64_t address)
{
	for (size_t age = 1; age <= MIN(visited->count, RECENT_REGION_COUNT); age++) {
		const struct code_region *region = &visited->regions[visited->count - age].region;
		if (address >= region->start && address < region->end)
			return region;
	}
	return NULL;
}

const struct code_region *visited_regions_enter(struct visited_regions *visited, const struct mapping *mapping,
                                                jit_copier copy_jit_code)
{
	if (visited->count == COUNT_OF(visited->regions))
		return NULL;
	struct unwind_table *table = file_state_of(mapping->file)->table;
	struct visited_region *entered = &visited->regions[visited->count++];
	*entered = (struct visited_region){
		.region = { mapping->range.start, mapping->range.end, mapping->range.bias, table,
		            table ? NULL : copy_jit_code, mapping->file->jit && mapping->file->jit->is_dotnet },
		.file = visited->retains_files ? code_file_retain(mapping->file) : mapping->file,
		.table_serial = table ? unwind_table_serial(table) : 0,
	};
	return &entered->region;
}

struct code_file *visited_regions_find_unready(const struct visited_regions *visited)
{
	for (size_t i = visited->count; i-- > 0;) {
		const struct visited_region *entered = &visited->regions[i];
		const struct unwind_table *table = entered->region.table;
		if (table && (!file_is_ready(entered->file) || unwind_table_serial(table) != entered->table_serial))
			return entered->file;
	}
	return NULL;
}
