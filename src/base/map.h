/*
 * Hash maps. A map is an array (base/array.h) of entries whose first member is called `key`, with an index from keys to
 * positions. NULL is the empty map. Read it with arrlen(), FOR_EACH() and `map[i]`, but change it only with the macros
 * here. Entries stay in the order of their insertion, except that a removal moves the last entry into the gap.
 *
 * A key of type `char *` or `const char *` is compared as text, and the map keeps only the pointer. Any other key is
 * compared as bytes, so a struct that is used as a key must have no padding.
 *
 * Look-ups never write, so threads may read one map at the same time. Inserting or removing an entry invalidates the
 * pointers to all entries. The macros evaluate `map` more than once, and their other arguments once.
 */
#pragma once

#include <stdint.h>

#include "base/array.h"

/* The type of a map: `MAP(struct process) by_pid`. */
#define MAP(...) ARRAY(__VA_ARGS__)

/* The position of the entry with that key, or -1. */
#define map_position(map, wanted_key)                                                                                  \
	({                                                                                                             \
		const __typeof__((map)->key) map_key = MAP_KEY(map, wanted_key);                                       \
		map_index_find(map, MAP_LAYOUT(map), &map_key);                                                        \
	})

#define map_contains(map, wanted_key) (map_position(map, wanted_key) >= 0)

/* A pointer to the entry with that key, or NULL. */
#define map_find(map, wanted_key)                                                                                      \
	({                                                                                                             \
		ptrdiff_t found_at = map_position(map, wanted_key);                                                    \
		(map) && found_at >= 0 ? (map) + found_at : NULL;                                                      \
	})

/* The `value` member of the entry with that key, or a value of all zeros. */
#define map_get(map, wanted_key)                                                                                       \
	({                                                                                                             \
		const __typeof__(*(map)) *got = map_find(map, wanted_key);                                             \
		got ? got->value : (__typeof__(got->value)){ 0 };                                                      \
	})

/* A pointer to the entry with that key. If there is none, one is added whose other members are zero. */
#define map_find_or_add(map, wanted_key)                                                                               \
	({                                                                                                             \
		const __typeof__((map)->key) map_key = MAP_KEY(map, wanted_key);                                       \
		size_t added_at;                                                                                       \
		(map) = map_index_add(map, MAP_LAYOUT(map), &map_key, &added_at);                                      \
		(map) + added_at;                                                                                      \
	})

/* Sets the `value` member of the entry with that key, which is added if need be. */
#define map_put(map, wanted_key, new_value)                                                                            \
	({                                                                                                             \
		__typeof__((map)->value) put_value = (new_value);                                                      \
		(void)(map_find_or_add(map, wanted_key)->value = put_value);                                           \
	})

/* Adds a whole entry, or replaces the one that has its key. */
#define map_put_entry(map, ...)                                                                                        \
	({                                                                                                             \
		__typeof__(*(map)) put_entry = (__VA_ARGS__);                                                          \
		(void)(*map_find_or_add(map, put_entry.key) = put_entry);                                              \
	})

/* Does nothing if no entry has that key. */
#define map_remove(map, wanted_key) map_index_remove(map, MAP_LAYOUT(map), map_position(map, wanted_key))

/* Leaves the map empty. What its entries point to is not freed. */
#define map_free(map) (map_index_free(map), arrfree(map))

/* Like map_free(), but also frees the keys, which must be allocated strings. */
#define map_free_with_keys(map)                                                                                        \
	({                                                                                                             \
		FOR_EACH(freed_entry, map)                                                                             \
			free(freed_entry->key);                                                                        \
		map_free(map);                                                                                         \
	})

/* These 64-bit hashes give the same result in every run of the program. */
uint64_t hash_bytes(const void *bytes, size_t size_bytes, uint64_t seed);
uint64_t hash_string(const char *text);

/* The rest of this file implements the macros above. Do not use it directly. */

struct map_layout {
	uint32_t entry_bytes;
	/* 0 if the key is a pointer to text. */
	uint32_t key_bytes;
};

#define MAP_LAYOUT(map)                                                                                                \
	({                                                                                                             \
		_Static_assert(offsetof(__typeof__(*(map)), key) == 0, "the key must be the first member");            \
		(struct map_layout){ sizeof(*(map)), _Generic((map)->key, char * : 0, const char * : 0, default        \
			                                      : sizeof(__typeof__((map)->key))) };                     \
	})

/* Casts away the const of a text key, so that a `const char *` can be looked up in a map with `char *` keys. */
#define MAP_KEY(map, wanted_key)                                                                                       \
	_Generic((map)->key, char * : (char *)_Generic((wanted_key), char * : (wanted_key), const char *               \
	                                               : (wanted_key), default                                         \
	                                               : NULL),                                                        \
	         default                                                                                               \
	         : (wanted_key))

ptrdiff_t map_index_find(const void *map, struct map_layout layout, const void *key);
__attribute__((returns_nonnull)) void *map_index_add(void *map, struct map_layout layout, const void *key,
                                                     size_t *position);
void map_index_remove(void *map, struct map_layout layout, ptrdiff_t position);
void map_index_free(void *map);
