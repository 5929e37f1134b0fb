#include "runtime/perf_map/name_index.h"

#include <ctype.h>
#include <string.h>

#define LINE_LIMIT (1 << NAME_INDEX_LINE_BITS)
/* 2 GiB of code, which is the most that the JVM allows itself. */
#define PAGE_LIMIT (1 << 19)
#define PAGE_LINK_LIMIT (4 * LINE_LIMIT)
#define CODE_LIMIT_BYTES (UINT64_C(64) << 20)
#define PAGE_SHIFT 12
/* What a page takes in the index, besides its list of lines. */
#define PAGE_ENTRY_BYTES 96

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

void name_index_deinit(struct name_index *index)
{
	FOR_EACH(page, index->pages)
		arrfree(page->value);
	map_free(index->pages);
	arrfree(index->lines);
	arrfree(index->positions);
	arrfree(index->names);
}

size_t name_index_memory_bytes(const struct name_index *index)
{
	return arrlenu(index->lines) * (sizeof(struct map_line) + sizeof(uint32_t)) + arrlenu(index->names) +
	       arrlenu(index->pages) * PAGE_ENTRY_BYTES + index->page_link_count * 2 * sizeof(uint32_t);
}

bool name_index_is_full(const struct name_index *index)
{
	return arrlen(index->lines) >= LINE_LIMIT || arrlen(index->pages) >= PAGE_LIMIT ||
	       index->page_link_count >= PAGE_LINK_LIMIT;
}

ARRAY(const uint32_t) name_index_near(const struct name_index *index, uint64_t address)
{
	uint64_t key = address >> PAGE_SHIFT;
	return map_get(index->pages, key);
}

bool name_index_covers(const struct name_index *index, uint32_t number, uint64_t address)
{
	const struct map_line *line = &index->lines[number - 1];
	return address - line->start < line->size_bytes;
}

uint32_t name_index_find_newest(const struct name_index *index, uint64_t address, uint32_t count)
{
	ARRAY(const uint32_t) numbers = name_index_near(index, address);
	for (size_t left = arrlenu(numbers), tried = 0; left && tried < NAME_INDEX_SEARCH_LIMIT; left--, tried++)
		if (numbers[left - 1] <= count && name_index_covers(index, numbers[left - 1], address))
			return numbers[left - 1];
	return 0;
}

uint32_t name_index_find_oldest(const struct name_index *index, uint64_t address)
{
	ARRAY(const uint32_t) numbers = name_index_near(index, address);
	for (size_t i = 0; i < MIN(arrlenu(numbers), NAME_INDEX_SEARCH_LIMIT); i++)
		if (name_index_covers(index, numbers[i], address))
			return numbers[i];
	return 0;
}

const char *name_index_name(const struct name_index *index, uint32_t number)
{
	return index->names + index->lines[number - 1].name;
}

uint32_t name_index_count_before(const struct name_index *index, uint64_t position)
{
	uint32_t low = 0, high = arrlenu(index->positions);
	while (low < high) {
		uint32_t middle = (low + high) / 2;
		if (index->positions[middle] < position)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool is_valid_range(uint64_t start, uint64_t size_bytes)
{
	return size_bytes && size_bytes <= CODE_LIMIT_BYTES && start <= UINT64_MAX - size_bytes;
}

uint32_t name_index_append(struct name_index *index, uint64_t start, uint64_t size_bytes, const char *name,
                           uint32_t position)
{
	if (!is_valid_range(start, size_bytes))
		return 0;
	arrput(index->lines, ((struct map_line){ start, size_bytes, arrlenu(index->names) }));
	arrput(index->positions, position);
	size_t name_bytes = strlen(name) + 1;
	memcpy(arraddnptr(index->names, name_bytes), name, name_bytes);
	for (uint64_t key = start >> PAGE_SHIFT; key <= (start + size_bytes - 1) >> PAGE_SHIFT; key++) {
		struct page_lines *page = map_find_or_add(index->pages, key);
		arrput(page->value, arrlenu(index->lines));
		index->page_link_count++;
	}
	return arrlenu(index->lines);
}

/* The JVM writes all of its names at each dump, so most of its lines change nothing. */
static bool is_repeated(const struct name_index *index, uint64_t start, uint64_t size_bytes, const char *name)
{
	uint32_t number = name_index_find_newest(index, start, UINT32_MAX);
	const struct map_line *same = number ? &index->lines[number - 1] : NULL;
	return same && same->start == start && same->size_bytes == size_bytes &&
	       strcmp(name_index_name(index, number), name) == 0 &&
	       name_index_find_newest(index, start + size_bytes - 1, UINT32_MAX) == number;
}

/* Both numbers are hexadecimal, with or without 0x. The name is the rest of the line. */
bool name_index_add(struct name_index *index, char *line, uint32_t position)
{
	if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		line += strlen(BYTE_ORDER_MARK);
	char *after_start, *name;
	uint64_t start = strtoull(line, &after_start, 16);
	uint64_t size_bytes = strtoull(after_start, &name, 16);
	if (!isblank((unsigned char)*after_start) || !isblank((unsigned char)*name) || name == after_start)
		return false;
	name += strspn(name, " \t");
	for (char *end = name + strlen(name); end > name && isspace((unsigned char)end[-1]);)
		*--end = '\0';
	if (*name && !is_repeated(index, start, size_bytes, name))
		name_index_append(index, start, size_bytes, name, position);
	return true;
}
