#include "analysis/tables/tag_totals.h"

#include <stdio.h>
#include <string.h>

#include "base/map.h"

/* The key is the owner's number, a space, and the tag. */
struct tag_entry {
	char *key;
	struct tag_total value;
};

struct tag_totals {
	MAP(struct tag_entry) entries;
	/* The buffer in which key_of() builds a key. */
	ARRAY(char) key;
	bool forgot_some;
};

struct tag_totals *tag_totals_create(void)
{
	return NEW(struct tag_totals);
}

static ARRAY(char) key_of(struct tag_totals *totals, uint32_t owner, const char *tag)
{
	size_t size_bytes = strlen(tag) + sizeof("ffffffff ");
	arrsetlen(totals->key, size_bytes);
	snprintf(totals->key, size_bytes, "%x %s", owner, tag);
	return totals->key;
}

static int compare_largest_first(const void *left_total, const void *right_total)
{
	const struct tag_total *left = left_total, *right = right_total;
	return left->total_ns != right->total_ns ? COMPARE(right->total_ns, left->total_ns)
	                                         : strcmp(left->tag, right->tag);
}

static ARRAY(struct tag_total) take_all(struct tag_totals *totals)
{
	ARRAY(struct tag_total) all = NULL;
	FOR_EACH(entry, totals->entries)
		arrput(all, entry->value);
	map_free_with_keys(totals->entries);
	ARRAY_SORT(all, compare_largest_first);
	return all;
}

static void forget_lighter_half(struct tag_totals *totals)
{
	AUTO_ARRAY(struct tag_total) all = take_all(totals);
	while (arrlen(all) > TAG_LIMIT / 2)
		free(arrpop(all).tag);
	FOR_EACH(total, all) {
		char *key = key_of(totals, total->owner, total->tag);
		map_put(totals->entries, copy_string(key), *total);
	}
	totals->forgot_some = true;
}

void tag_totals_add(struct tag_totals *totals, uint32_t owner, const char *tag, struct known_length length)
{
	if (arrlen(totals->entries) > TAG_LIMIT)
		forget_lighter_half(totals);
	char *key = key_of(totals, owner, tag);
	struct tag_entry *entry = map_find(totals->entries, key);
	if (entry) {
		entry->value.count++;
		entry->value.total_ns += length.ns;
		if (length.ns > entry->value.max_ns) {
			entry->value.max_ns = length.ns;
			entry->value.is_max_lower_bound = length.is_lower_bound;
		}
		return;
	}
	struct tag_total first = { owner, copy_string(tag), 1, length.ns, length.ns, length.is_lower_bound };
	map_put(totals->entries, copy_string(key), first);
}

ARRAY(struct tag_total) tag_totals_finish(struct tag_totals *totals, bool *forgot_some)
{
	ARRAY(struct tag_total) all = take_all(totals);
	*forgot_some = totals->forgot_some;
	arrfree(totals->key);
	free(totals);
	return all;
}
