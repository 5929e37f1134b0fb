#include "process/address_space.h"

#include <string.h>

#define MINIMUM_SPARE_COUNT 4

/* Only the largest mappings of runtimes are listed. */
#define RUNTIME_MAPPING_LIMIT 16

bool mapped_range_overlaps_any(ARRAY(const struct mapped_range) ranges, struct mapped_range range)
{
	FOR_EACH(other, ranges)
		if (mapped_ranges_overlap(*other, range))
			return true;
	return false;
}

struct mapped_range mapping_range(const struct kernel_mapping *mapping, const struct code_file *file)
{
	uint64_t address = mapping->file_offset;
	if (file->binary)
		binary_mapping_address(file->binary, mapping->file_offset, mapping->end - mapping->start, &address);
	return (struct mapped_range){ .start = mapping->start,
		                      .end = mapping->end,
		                      .bias = file->kind == MODULE_JIT ? 0 : mapping->start - address };
}

static void free_current(struct address_space *space)
{
	if (space->current)
		free(space->current - space->spare_before);
	*space = (struct address_space){ .former = space->former, .runtimes = space->runtimes };
}

void address_space_deinit(struct address_space *space)
{
	for (size_t i = 0; i < space->count; i++)
		code_file_release(space->current[i].file);
	free_current(space);
	address_space_forget(space, UINT64_MAX);
	arrfree(space->runtimes);
}

size_t address_space_memory_bytes(const struct address_space *space)
{
	return (space->spare_before + space->count + space->spare_after + arrcap(space->former)) *
	       sizeof(struct mapping);
}

/* Makes the current mappings a copy of `mappings`, with `spare` free slots at each end. It retains no files. */
static void set_current(struct address_space *space, const struct mapping *mappings, size_t count, size_t spare)
{
	struct mapping *copy = (struct mapping *)reallocate(NULL, (count + 2 * spare) * sizeof(*copy)) + spare;
	if (count)
		memcpy(copy, mappings, count * sizeof(*copy));
	free_current(space);
	*space = (struct address_space){ copy, count, spare, spare, space->former, space->runtimes };
}

/* Inserting and removing shift whichever side of `index` has fewer mappings. */
static void insert_at(struct address_space *space, size_t index, struct mapping mapping)
{
	if (!space->spare_before || !space->spare_after)
		set_current(space, space->current, space->count, MAX(space->count / 8, MINIMUM_SPARE_COUNT));
	if (index < space->count / 2) {
		space->current--;
		space->spare_before--;
		memmove(space->current, space->current + 1, index * sizeof(mapping));
	} else {
		space->spare_after--;
		memmove(space->current + index + 1, space->current + index, (space->count - index) * sizeof(mapping));
	}
	space->current[index] = mapping;
	space->count++;
}

static void remove_at(struct address_space *space, size_t index)
{
	struct mapping *mappings = space->current;
	if (index < --space->count / 2) {
		memmove(mappings + 1, mappings, index * sizeof(*mappings));
		space->current++;
		space->spare_before++;
	} else {
		memmove(mappings + index, mappings + index + 1, (space->count - index) * sizeof(*mappings));
		space->spare_after++;
	}
}

static size_t first_ending_above(const struct address_space *space, uint64_t address)
{
	size_t low = 0, high = space->count;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (space->current[middle].range.end > address)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

static void note_runtime(struct address_space *space, const struct code_file *file, struct mapped_range range)
{
	if (!file->language)
		return;
	size_t index = 0;
	for (; index < arrlenu(space->runtimes); index++) {
		struct mapped_range known = space->runtimes[index];
		if (known.end - known.start < range.end - range.start)
			break;
		if (known.start == range.start)
			return;
	}
	arrins(space->runtimes, index, range);
	if (arrlen(space->runtimes) > RUNTIME_MAPPING_LIMIT)
		(void)arrpop(space->runtimes);
}

static void insert_part(struct address_space *space, struct mapping mapping, uint64_t start, uint64_t end)
{
	if (start >= end)
		return;
	mapping.range.start = start;
	mapping.range.end = end;
	code_file_retain(mapping.file);
	insert_at(space, first_ending_above(space, start), mapping);
	note_runtime(space, mapping.file, mapping.range);
}

static void retire(struct address_space *space, struct mapping mapping, uint64_t time_ns)
{
	mapping.until_ns = time_ns;
	arrput(space->former, mapping);
}

bool address_space_map(struct address_space *space, struct mapped_range range, struct code_file *file, uint64_t time_ns)
{
	/* A JIT flips the protection of its pages all the time, and the kernel reports each flip as a new mapping. */
	const struct mapping *same = address_space_find(space, range.start, UINT64_MAX - 1);
	if (same && same->file == file && same->range.bias == range.bias && same->range.end >= range.end)
		return false;

	for (size_t index; (index = first_ending_above(space, range.start)) < space->count;) {
		struct mapping old = space->current[index];
		if (old.range.start >= range.end)
			break;
		remove_at(space, index);
		retire(space, old, time_ns);
		insert_part(space, old, old.range.start, range.start);
		insert_part(space, old, range.end, old.range.end);
	}
	insert_part(space, (struct mapping){ range, file, time_ns, UINT64_MAX }, range.start, range.end);
	return true;
}

void address_space_inherit(struct address_space *space, const struct address_space *parent, uint64_t time_ns)
{
	set_current(space, parent->current, parent->count, 0);
	for (size_t i = 0; i < space->count; i++) {
		space->current[i].since_ns = time_ns;
		code_file_retain(space->current[i].file);
		note_runtime(space, space->current[i].file, space->current[i].range);
	}
}

/* Gives `file` the part of the mapping that lies in `range`. Returns the mapping as it was, without its reference. */
static struct mapping replace_part(struct mapping *mapping, struct mapped_range range, struct code_file *file)
{
	struct mapping old = *mapping;
	mapping->range =
		(struct mapped_range){ MAX(old.range.start, range.start), MIN(old.range.end, range.end), range.bias };
	mapping->file = code_file_retain(file);
	code_file_release(old.file);
	return old;
}

static void retire_part(struct address_space *space, struct mapping mapping, uint64_t start, uint64_t end)
{
	if (start >= end)
		return;
	mapping.range.start = start;
	mapping.range.end = end;
	code_file_retain(mapping.file);
	arrput(space->former, mapping);
}

void address_space_replace(struct address_space *space, const struct code_file *old_file, struct mapped_range range,
                           struct code_file *file)
{
	for (size_t index = first_ending_above(space, range.start);
	     index < space->count && space->current[index].range.start < range.end; index++) {
		if (space->current[index].file != old_file)
			continue;
		struct mapping old = replace_part(&space->current[index], range, file);
		note_runtime(space, file, space->current[index].range);
		insert_part(space, old, old.range.start, range.start);
		insert_part(space, old, range.end, old.range.end);
	}
	/* The search can stop once the caller's reference to the old file is the only one left. */
	for (size_t index = arrlenu(space->former); index-- > 0 && old_file->references > 1;) {
		if (space->former[index].file != old_file || !mapped_ranges_overlap(space->former[index].range, range))
			continue;
		struct mapping old = replace_part(&space->former[index], range, file);
		note_runtime(space, file, space->former[index].range);
		retire_part(space, old, old.range.start, range.start);
		retire_part(space, old, range.end, old.range.end);
	}
}

void address_space_clear(struct address_space *space, uint64_t time_ns)
{
	for (size_t i = 0; i < space->count; i++)
		retire(space, space->current[i], time_ns);
	free_current(space);
}

static bool covers(const struct mapping *mapping, uint64_t address, uint64_t time_ns)
{
	return address >= mapping->range.start && address < mapping->range.end && time_ns >= mapping->since_ns &&
	       time_ns < mapping->until_ns;
}

const struct mapping *address_space_find_file(const struct address_space *space, struct mapped_range range)
{
	for (size_t index = first_ending_above(space, range.start);
	     index < space->count && space->current[index].range.start < range.end; index++)
		if (space->current[index].file->kind == MODULE_FILE)
			return &space->current[index];
	return NULL;
}

const struct mapping *address_space_find(const struct address_space *space, uint64_t address, uint64_t time_ns)
{
	size_t index = first_ending_above(space, address);
	if (index < space->count && covers(&space->current[index], address, time_ns))
		return &space->current[index];
	for (index = arrlenu(space->former); index-- > 0;)
		if (covers(&space->former[index], address, time_ns))
			return &space->former[index];
	return NULL;
}

const struct mapping *address_space_find_runtime(const struct address_space *space, enum language language,
                                                 uint64_t time_ns)
{
	FOR_EACH(range, space->runtimes) {
		const struct mapping *mapping = address_space_find(space, range->start, time_ns);
		if (mapping && mapping->file->language == language)
			return mapping;
	}
	return NULL;
}

/* Lists the mappings of runtimes anew, so that the list does not fill up with those of earlier programs. */
static void renew_runtimes(struct address_space *space)
{
	arrfree(space->runtimes);
	for (size_t i = 0; i < space->count; i++)
		note_runtime(space, space->current[i].file, space->current[i].range);
	FOR_EACH(mapping, space->former)
		note_runtime(space, mapping->file, mapping->range);
}

void address_space_forget(struct address_space *space, uint64_t time_ns)
{
	bool forgets_runtime = false;
	size_t kept = 0;
	FOR_EACH(mapping, space->former) {
		forgets_runtime |= mapping->until_ns < time_ns && mapping->file->language;
		if (mapping->until_ns < time_ns)
			code_file_release(mapping->file);
		else
			space->former[kept++] = *mapping;
	}
	if (kept)
		arrsetlen(space->former, kept);
	else
		arrfree(space->former);
	if (forgets_runtime)
		renew_runtimes(space);
}
