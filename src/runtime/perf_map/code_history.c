#include "runtime/perf_map/code_history.h"

#include <string.h>

void code_history_deinit(struct code_history *history)
{
	name_index_deinit(&history->index);
	arrfree(history->entries);
	arrfree(history->lines);
	arrfree(history->file_names);
}

size_t code_history_memory_bytes(const struct code_history *history)
{
	return name_index_memory_bytes(&history->index) + arrlenu(history->entries) * sizeof(struct code_entry) +
	       arrlenu(history->lines) * sizeof(struct code_line) + arrlenu(history->file_names);
}

void code_history_add_line(struct code_history *history, uint32_t offset, uint32_t line, const char *file)
{
	uint32_t name = arrlen(history->lines) ? arrlast(history->lines).file : 0;
	if (file && (!history->file_names || strcmp(history->file_names + name, file) != 0)) {
		name = arrlenu(history->file_names);
		size_t name_bytes = strlen(file) + 1;
		memcpy(arraddnptr(history->file_names, name_bytes), file, name_bytes);
	}
	arrput(history->lines, ((struct code_line){ offset, line, name }));
}

uint32_t code_history_add(struct code_history *history, uint64_t start, uint64_t size_bytes, const char *name,
                          struct code_entry entry)
{
	uint32_t earlier = history->has_reuse ? 0 : name_index_find_newest(&history->index, start, UINT32_MAX);
	uint32_t number = name_index_append(&history->index, start, size_bytes, name, 0);
	if (!number)
		return 0;
	arrput(history->entries, entry);
	history->has_reuse |= earlier && strcmp(name_index_name(&history->index, earlier), name) != 0;
	return number;
}

/* Entries come from several files and threads, so their order is not quite that of their times. */
uint32_t code_history_find(const struct code_history *history, uint64_t address, uint64_t time_ns)
{
	ARRAY(const uint32_t) numbers = name_index_near(&history->index, address);
	uint32_t found = 0;
	uint64_t found_ns = 0;
	for (size_t left = arrlenu(numbers), tried = 0; left && tried < NAME_INDEX_SEARCH_LIMIT; left--, tried++) {
		uint32_t number = numbers[left - 1];
		uint64_t since_ns = history->entries[number - 1].time_ns;
		if (since_ns <= time_ns && (!found || since_ns > found_ns) &&
		    name_index_covers(&history->index, number, address)) {
			found = number;
			found_ns = since_ns;
		}
	}
	return found;
}

struct source_frame code_history_frame(const struct code_history *history, uint32_t number, uint64_t address)
{
	struct source_frame frame = { .function = name_index_name(&history->index, number) };
	struct line_range range = history->entries[number - 1].lines;
	uint64_t offset = address - history->index.lines[number - 1].start;
	const struct code_line *found = NULL;
	for (uint32_t i = 0; i < range.count; i++) {
		const struct code_line *line = &history->lines[range.first + i];
		if (line->offset <= offset && (!found || line->offset >= found->offset))
			found = line;
	}
	if (found && found->line && history->file_names[found->file]) {
		frame.file = history->file_names + found->file;
		frame.line = found->line;
	}
	return frame;
}
