#include "process/text_copy.h"

#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "binary/elf/code_copy.h"

#define CANDIDATE_LIMIT 64
#define RANGE_LIMIT 256

/* How much further apart two segments may lie in memory than in their file. Linkers align each to at most 2 MiB. */
#define PADDING_LIMIT_BYTES (8u << 20)

#define FILL_WAIT_NS (500 * NS_PER_MS)
#define FILL_POLL_US 2000

#define READ_BYTES (1u << 20)

/* JITs fill unused memory with breakpoints, so a page with more than one in this many bytes is not a copy. */
#define BYTES_PER_BREAKPOINT 16

/* A pass over the mappings of a process, in the order of their addresses. */
struct candidate_search {
	/* Only the mappings that overlap this range are of interest. */
	struct mapped_range wanted;
	/* The mappings since the last mapping of a file. Their paths are not valid. */
	ARRAY(struct kernel_mapping) pending;
	ARRAY(struct mapped_range) candidates;
	/* The mapping of a file that follows the first candidate. The search owns its path. */
	struct kernel_mapping original;
};

struct text_comparison {
	const struct system_access *system;
	const struct mapping_origin *origin;
	struct text_copy *copy;
	uint64_t page_bytes;
	uint8_t *buffer;
	/* How long the comparison has waited so far for the process to fill the memory. */
	uint64_t waited_ns;
};

void text_copy_deinit(struct text_copy *copy)
{
	code_file_release(copy->file);
	arrfree(copy->ranges);
}

static void candidate_search_deinit(struct candidate_search *search)
{
	arrfree(search->pending);
	arrfree(search->candidates);
	free((char *)search->original.path);
}

#define AUTO_CANDIDATE_SEARCH __attribute__((cleanup(candidate_search_deinit)))

/* Whether the part of the file that comes before `file_mapping` could reach down into `memory`. */
static bool may_be_earlier_part(const struct kernel_mapping *memory, const struct kernel_mapping *file_mapping)
{
	return memory->inode != file_mapping->inode && file_mapping->file_offset &&
	       file_mapping->start - memory->end < file_mapping->file_offset + PADDING_LIMIT_BYTES;
}

static void visit_mapping(void *context, const struct kernel_mapping *mapping)
{
	struct candidate_search *search = context;
	if (!mapping_is_memory(mapping)) {
		FOR_EACH(memory, search->pending) {
			if (!may_be_earlier_part(memory, mapping) || arrlen(search->candidates) == CANDIDATE_LIMIT)
				continue;
			if (!search->candidates) {
				search->original = *mapping;
				search->original.path = copy_string(mapping->path);
			}
			arrput(search->candidates, ((struct mapped_range){ memory->start, memory->end, 0 }));
		}
		ARRAY_CLEAR(search->pending);
	}
	if (mapping_may_be_memory(mapping) && mapping->start < search->wanted.end &&
	    mapping->end > search->wanted.start)
		arrput(search->pending, *mapping);
}

ARRAY(struct mapped_range) text_copy_find_candidates(const struct system_access *system, uint32_t tid)
{
	AUTO_CANDIDATE_SEARCH struct candidate_search search = { .wanted.end = UINT64_MAX };
	system->visit_all_mappings(tid, visit_mapping, &search);
	return TAKE(search.candidates);
}

/* Whether the memory differs from the file only where it is still zero. */
static bool is_being_filled(const uint8_t *in_memory, const uint8_t *in_file, size_t size_bytes)
{
	for (size_t i = 0; i < size_bytes; i++)
		if (in_memory[i] && in_memory[i] != in_file[i])
			return false;
	return true;
}

/* Gives the process some time to fill the memory. Returns false if it has had enough. */
static bool await_fill(struct text_comparison *comparison)
{
	if (comparison->waited_ns >= FILL_WAIT_NS)
		return false;
	usleep(FILL_POLL_US);
	comparison->waited_ns += FILL_POLL_US * NS_PER_US;
	return true;
}

static void add_range(struct text_copy *copy, struct mapped_range range)
{
	if (copy->ranges && arrlast(copy->ranges).end == range.start && arrlast(copy->ranges).bias == range.bias)
		arrlast(copy->ranges).end = range.end;
	else if (arrlen(copy->ranges) < RANGE_LIMIT)
		arrput(copy->ranges, range);
}

/*
 * Compares the whole pages in the buffer, which were read from `start`, with the segment. Returns how many bytes are
 * decided. The rest must be read again, because the process is still filling it.
 */
static size_t compare_pages(struct text_comparison *comparison, const struct loaded_segment *segment, uint64_t start,
                            size_t size_bytes)
{
	for (uint64_t page = start; page < start + size_bytes; page += comparison->page_bytes) {
		uint64_t from = MAX(page, segment->start);
		size_t length = MIN(page + comparison->page_bytes, segment->start + segment->bytes.left) - from;
		const uint8_t *in_memory = comparison->buffer + (from - start);
		const uint8_t *in_file = segment->bytes.at + (from - segment->start);
		if (is_copy_of_code(in_memory, in_file, length, length / BYTES_PER_BREAKPOINT))
			add_range(comparison->copy,
			          (struct mapped_range){ page, page + comparison->page_bytes, segment->bias });
		else if (is_being_filled(in_memory, in_file, length) && await_fill(comparison))
			return page - start;
	}
	return size_bytes;
}

/* Returns false if the process's memory cannot be read. */
static bool compare_segment(struct text_comparison *comparison, uint32_t tid, const struct loaded_segment *segment)
{
	const struct system_access *system = comparison->system;
	const struct kernel_mapping *mapping = &comparison->origin->mapping;
	uint64_t page_bytes = comparison->page_bytes;
	uint64_t end = roundup(MIN(mapping->end, segment->start + segment->bytes.left), page_bytes);
	for (uint64_t at = MAX(mapping->start, segment->start - segment->start % page_bytes); at < end;) {
		/*
		 * Reading private memory that the process has not touched yet would make the kernel map a small page
		 * there, and the process would not get its huge page.
		 */
		size_t size_bytes = MIN(end - at, READ_BYTES);
		if (!mapping->inode)
			size_bytes = system->count_touched_bytes(tid, at, size_bytes);
		if (!size_bytes) {
			at += await_fill(comparison) ? 0 : page_bytes;
			continue;
		}
		if (system->read_memory(tid, at, comparison->buffer, size_bytes) != size_bytes)
			return false;
		at += compare_pages(comparison, segment, at, size_bytes);
	}
	return true;
}

/* Sets the copy's file only if some of the file's text belongs inside the mapping. */
static void compare_with_file(struct text_comparison *comparison, uint32_t tid, struct code_file *file,
                              const struct kernel_mapping *file_mapping)
{
	const struct kernel_mapping *mapping = &comparison->origin->mapping;
	struct text_copy *copy = comparison->copy;
	AUTO_ARRAY(struct loaded_segment) segments =
		find_loaded_segments(file->binary, file_mapping->start, file_mapping->file_offset);
	FOR_EACH(segment, segments) {
		if (segment->start >= mapping->end || segment->start + segment->bytes.left <= mapping->start)
			continue;
		copy->file = copy->file ?: code_file_retain(file);
		copy->is_unfinished = copy->is_unfinished || !compare_segment(comparison, tid, segment);
	}
	binary_release_pages(file->binary);
}

struct text_copy text_copy_find(const struct system_access *system, struct file_cache *cache,
                                const struct mapping_origin *origin)
{
	struct text_copy copy = { 0 };
	AUTO_CANDIDATE_SEARCH struct candidate_search search = { .wanted = { origin->mapping.start, origin->mapping.end,
		                                                             0 } };
	struct mapping_origin of_file = { .pid = origin->pid,
		                          .tid = system->find_live_thread(origin->pid),
		                          .root = origin->root };
	copy.is_unfinished = !of_file.tid || !system->visit_all_mappings(of_file.tid, visit_mapping, &search);
	if (!search.candidates)
		return copy;
	of_file.mapping = search.original;
	AUTO(code_file_release) struct code_file *file = file_cache_find(cache, &of_file);
	/* A device that follows the memory, such as a GPU, cannot be opened either, but has no text. */
	if (!file || (!file->binary && strncmp(file->path, "/dev/", strlen("/dev/")) == 0))
		return copy;
	if (!file->binary)
		return (struct text_copy){ .file = TAKE(file), .is_unfinished = true };
	AUTO_FREE uint8_t *buffer = reallocate(NULL, READ_BYTES);
	struct text_comparison comparison = { system, origin, &copy, (uint64_t)getpagesize(), buffer, 0 };
	compare_with_file(&comparison, of_file.tid, file, &search.original);
	return copy;
}
