/*
 * Growable arrays, from stb_ds. An array is a pointer to its first element, with its length stored just before that
 * element, so `array[i]` works as usual. NULL is the empty array. The macros evaluate their arguments more than once.
 */
#pragma once

#include <stdlib.h>

#include "base/memory.h"

/* Only the array half of stb_ds gets short names. Use base/map.h for maps. */
#define STBDS_NO_SHORT_NAMES
#define STBDS_REALLOC(context, memory, size_bytes) reallocate(memory, size_bytes)
#define STBDS_FREE(context, memory) free(memory)
#include <stb/stb_ds.h>

/*
 * The type of a growable array: `ARRAY(struct event) events`. Use it to declare everything that is passed to the macros
 * below. A plain pointer never has a stored length, and comes with a separate count.
 */
#define ARRAY(...) __typeof__(__typeof__(__VA_ARGS__) *)

#define arrlen stbds_arrlen
#define arrlenu stbds_arrlenu
#define arrcap stbds_arrcap
#define arrlast stbds_arrlast
#define arrput stbds_arrput
#define arrpop stbds_arrpop
#define arrins stbds_arrins
#define arrdel stbds_arrdel
#define arrdeln stbds_arrdeln
#define arrdelswap stbds_arrdelswap
#define arraddnptr stbds_arraddnptr
#define arrsetlen stbds_arrsetlen
#define arrsetcap stbds_arrsetcap
#define arrfree stbds_arrfree

/* Declares a local array that is freed when it leaves its scope. What its elements point to is not freed. */
#define AUTO_ARRAY(element_type) __attribute__((cleanup(cleanup_array))) ARRAY(element_type)

/* Points `item` at each element of an array, or each entry of a map, in turn. The loop must not add any. */
#define FOR_EACH(item, array)                                                                                          \
	for (__typeof__(*(array)) *(item) = (array); (item) && (item) < (array) + arrlen(array); (item)++)

/* Drops the elements from index `length` on, and keeps the memory. */
#define ARRAY_TRUNCATE(array, length_kept) ((array) ? (void)(stbds_header(array)->length = (length_kept)) : (void)0)
#define ARRAY_CLEAR(array) ARRAY_TRUNCATE(array, 0)

#define ARRAY_SORT(array, compare) ((array) ? qsort(array, arrlenu(array), sizeof(*(array)), compare) : (void)0)

/* Gives -1, 0 or 1 as `left` is less than, equal to or greater than `right`. For comparison functions. */
#define COMPARE(left, right) (((left) > (right)) - ((left) < (right)))

static inline void cleanup_array(void *variable)
{
	arrfree(*(char **)variable);
}

/* Frees an array of allocated strings, and the strings. */
void strings_free(ARRAY(char *) strings);
