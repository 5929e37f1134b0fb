/*
 * usage: entry_points [NAME...]
 *
 * For tests of --alloc. It goes through every way to allocate and to free that its allocator has, except the cases that
 * are named. The case NAME allocates in the function by_NAME(), and the program prints a line for it with its name, the
 * bytes that it has allocated, and the bytes that it has not freed. The blocks that are to be reallocated come from
 * seed(), and none of those stays allocated.
 */
#include <stdbool.h>
#include <string.h>

#include "../workload.h"

/*
 * Calls the function with that symbol, under a name of our own, so that the compiler assumes nothing about it and no
 * header is needed. The symbol is weak, since each allocator has only some of them. A static link leaves out what only
 * weak symbols refer to, so the test names those symbols to the linker.
 */
#pragma GCC diagnostic ignored "-Wstrict-prototypes"
/* NOLINTBEGIN(bugprone-macro-parentheses): the macros expand to declarations. */
#define DECLARE(symbol) extern void *call_##symbol() __asm__(#symbol) __attribute__((weak))
#define CALL(symbol, ...)                                                                                              \
	({                                                                                                             \
		DECLARE(symbol);                                                                                       \
		call_##symbol(__VA_ARGS__);                                                                            \
	})
#define HAS(symbol)                                                                                                    \
	({                                                                                                             \
		DECLARE(symbol);                                                                                       \
		call_##symbol != NULL;                                                                                 \
	})

#define ALIGNMENT ((size_t)64)
#define ZERO ((size_t)0)
#define FOUR ((size_t)4)
#define LARGEST_BYTES 327680
#define TOO_MUCH_BYTES (SIZE_MAX / 4)
/* Enough blocks of each size that an allocator takes both its fast path and its slow one. */
#define ROUND_COUNT 4

static const size_t SIZES[] = { 64, 1024, 2048, 40960, LARGEST_BYTES };
static char text[LARGEST_BYTES];
static char nothrow;
static void *heap;

FRAME void *seed(void)
{
	void *volatile block = CALL(malloc, (size_t)200);
	return block;
}

/* A string that takes `size` bytes with its NUL. */
#define STRING (text + LARGEST_BYTES - size)
#define THROUGH_POINTER(symbol, first, ...)                                                                            \
	({                                                                                                             \
		void *out = first;                                                                                     \
		(int)(intptr_t)CALL(symbol, &out, __VA_ARGS__) ? NULL : out;                                           \
	})
#define FREE CALL(free, block)

/* CASE(name, the symbol that it needs, how it allocates `size` bytes, how it frees `block`) */
#define CASES                                                                                                          \
	PLAIN(malloc, size)                                                                                            \
	PLAIN(calloc, FOUR, size / 4)                                                                                  \
	PLAIN(realloc, seed(), size)                                                                                   \
	PLAIN(reallocf, seed(), size)                                                                                  \
	PLAIN(reallocarray, seed(), FOUR, size / 4)                                                                    \
	PLAIN(memalign, ALIGNMENT, size)                                                                               \
	PLAIN(aligned_alloc, ALIGNMENT, size)                                                                          \
	PLAIN(valloc, size)                                                                                            \
	PLAIN(strdup, STRING)                                                                                          \
	PLAIN(strndup, text, size - 1)                                                                                 \
	PLAIN(__libc_memalign, ALIGNMENT, size)                                                                        \
	CASE(pvalloc, pvalloc, CALL(pvalloc, size = (size + 65535) & ~(size_t)65535), FREE)                            \
	CASE(posix_memalign, posix_memalign, THROUGH_POINTER(posix_memalign, NULL, ALIGNMENT, size), FREE)             \
	CASE(slight_alignment, posix_memalign, THROUGH_POINTER(posix_memalign, NULL, sizeof(void *), size), FREE)      \
	CASE(large_alignment, memalign, CALL(memalign, (size_t)16384, size), FREE)                                     \
	CASE(reallocarr, reallocarr, THROUGH_POINTER(reallocarr, seed(), FOUR, size / 4), FREE)                        \
	CASE(realloc_of_null, realloc, CALL(realloc, NULL, size), FREE)                                                \
	CASE(realloc_to_zero, realloc, CALL(malloc, size), CALL(free, CALL(realloc, block, ZERO)))                     \
	CASE(failed_realloc, realloc, ({                                                                               \
		     void *old = CALL(malloc, size);                                                                   \
		     CALL(realloc, old, TOO_MUCH_BYTES);                                                               \
		     old;                                                                                              \
	     }),                                                                                                       \
	     FREE)                                                                                                     \
	CASE(overflow, reallocarray, ({                                                                                \
		     void *old = CALL(malloc, size);                                                                   \
		     CALL(reallocarray, old, (size_t)1 << 62, FOUR);                                                   \
		     old;                                                                                              \
	     }),                                                                                                       \
	     FREE)                                                                                                     \
	CASE(failed_reallocf, reallocf, CALL(malloc, size), CALL(reallocf, block, TOO_MUCH_BYTES))                     \
	FREEING(free_sized, size)                                                                                      \
	FREEING(free_aligned_sized, sizeof(void *), size)                                                              \
	OPERATORS(_Znwm, _ZdlPv)                                                                                       \
	OPERATORS(_Znam, _ZdaPv)                                                                                       \
	PLAIN(mallocx, size, 0)                                                                                        \
	PLAIN(rallocx, seed(), size, 0)                                                                                \
	CASE(xallocx, xallocx, ({                                                                                      \
		     void *old = seed();                                                                               \
		     CALL(xallocx, old, size = 210, ZERO, 0);                                                          \
		     old;                                                                                              \
	     }),                                                                                                       \
	     FREE)                                                                                                     \
	CASE(failed_xallocx, xallocx, ({                                                                               \
		     void *old = CALL(malloc, size);                                                                   \
		     CALL(xallocx, old, TOO_MUCH_BYTES, ZERO, 0);                                                      \
		     old;                                                                                              \
	     }),                                                                                                       \
	     FREE)                                                                                                     \
	FREEING(dallocx, 0)                                                                                            \
	FREEING(sdallocx, size, 0)                                                                                     \
	PLAIN(tc_malloc, size)                                                                                         \
	PLAIN(tc_malloc_skip_new_handler, size)                                                                        \
	PLAIN(tc_calloc, FOUR, size / 4)                                                                               \
	PLAIN(tc_realloc, seed(), size)                                                                                \
	PLAIN(tc_memalign, ALIGNMENT, size)                                                                            \
	PLAIN(tc_valloc, size)                                                                                         \
	CASE(tc_posix_memalign, tc_posix_memalign, THROUGH_POINTER(tc_posix_memalign, NULL, ALIGNMENT, size), FREE)    \
	FREEING(tc_free, 0)                                                                                            \
	FREEING(tc_cfree, 0)                                                                                           \
	FREEING(tc_free_sized, size)                                                                                   \
	PAIR(tc_new, (size), tc_delete, (block))                                                                       \
	PAIR(tc_newarray, (size), tc_deletearray_sized, (block, size))                                                 \
	PAIR(tc_new_nothrow, (size, &nothrow), tc_delete_nothrow, (block, &nothrow))                                   \
	PAIR(tc_new_aligned, (size, ALIGNMENT), tc_delete_aligned, (block, ALIGNMENT))                                 \
	MIMALLOC(malloc, size)                                                                                         \
	MIMALLOC(zalloc, size)                                                                                         \
	MIMALLOC(calloc, FOUR, size / 4)                                                                               \
	MIMALLOC(mallocn, FOUR, size / 4)                                                                              \
	MIMALLOC(malloc_small, size = size % 1000)                                                                     \
	MIMALLOC(realloc, seed(), size)                                                                                \
	MIMALLOC(rezalloc, seed(), size)                                                                               \
	MIMALLOC(reallocf, seed(), size)                                                                               \
	MIMALLOC(reallocn, seed(), FOUR, size / 4)                                                                     \
	MIMALLOC(recalloc, seed(), FOUR, size / 4)                                                                     \
	MIMALLOC(strdup, STRING)                                                                                       \
	MIMALLOC(strndup, text, size - 1)                                                                              \
	MIMALLOC(realpath, (size = sizeof("/proc"), "/proc/."), NULL)                                                  \
	MIMALLOC_ALIGNED(malloc, size)                                                                                 \
	MIMALLOC_ALIGNED(zalloc, size)                                                                                 \
	MIMALLOC_ALIGNED(calloc, FOUR, size / 4)                                                                       \
	MIMALLOC_ALIGNED(realloc, seed(), size)                                                                        \
	MIMALLOC_ALIGNED(rezalloc, seed(), size)                                                                       \
	MIMALLOC_ALIGNED(recalloc, seed(), FOUR, size / 4)                                                             \
	PLAIN(mi_zalloc_small, size = size % 1000)                                                                     \
	PLAIN(mi_expand, seed(), size = 190)                                                                           \
	PLAIN(mi__expand, seed(), size = 190)                                                                          \
	PLAIN(mi_memalign, ALIGNMENT, size)                                                                            \
	PLAIN(mi_aligned_alloc, ALIGNMENT, size)                                                                       \
	PLAIN(mi_valloc, size)                                                                                         \
	PLAIN(mi_reallocarray, seed(), FOUR, size / 4)                                                                 \
	PLAIN(mi_aligned_recalloc, seed(), FOUR, size / 4, ALIGNMENT)                                                  \
	PLAIN(mi_aligned_offset_recalloc, seed(), FOUR, size / 4, ALIGNMENT, (size_t)8)                                \
	PLAIN(mi_mbsdup, STRING)                                                                                       \
	PLAIN(mi_wcsdup, (size = sizeof(u"wide"), u"wide"))                                                            \
	PLAIN(mi_new, size)                                                                                            \
	PLAIN(mi_new_nothrow, size)                                                                                    \
	PLAIN(mi_new_aligned, size, ALIGNMENT)                                                                         \
	PLAIN(mi_new_aligned_nothrow, size, ALIGNMENT)                                                                 \
	PLAIN(mi_new_n, FOUR, size / 4)                                                                                \
	PLAIN(mi_new_realloc, seed(), size)                                                                            \
	PLAIN(mi_new_reallocn, seed(), FOUR, size / 4)                                                                 \
	PLAIN(mi_heap_alloc_new, heap, size)                                                                           \
	PLAIN(mi_heap_alloc_new_n, heap, FOUR, size / 4)                                                               \
	CASE(realpath_into_buffer, mi_realpath, ({                                                                     \
		     static char path[4096];                                                                           \
		     CALL(mi_realpath, "/", path);                                                                     \
		     CALL(malloc, size);                                                                               \
	     }),                                                                                                       \
	     FREE)                                                                                                     \
	PLAIN(mi_umalloc, size, NULL)                                                                                  \
	PLAIN(mi_ucalloc, FOUR, size / 4, NULL)                                                                        \
	PLAIN(mi_urealloc, seed(), size, NULL, NULL)                                                                   \
	PLAIN(mi_theap_malloc, CALL(mi_theap_get_default), size)                                                       \
	FREEING(mi_ufree, NULL)                                                                                        \
	CASE(destroyed_aligned, mi_heap_destroy, ({                                                                    \
		     *own = CALL(mi_heap_new);                                                                         \
		     CALL(mi_heap_malloc_aligned, *own, size, ALIGNMENT);                                              \
	     }),                                                                                                       \
	     CALL(mi_heap_destroy, *own))                                                                              \
	PLAIN(_aligned_malloc, ALIGNMENT, size)                                                                        \
	CASE(mi_posix_memalign, mi_posix_memalign, THROUGH_POINTER(mi_posix_memalign, NULL, ALIGNMENT, size), FREE)    \
	CASE(mi_reallocarr, mi_reallocarr, THROUGH_POINTER(mi_reallocarr, seed(), FOUR, size / 4), FREE)               \
	FREEING(mi_free, 0)                                                                                            \
	FREEING(mi_cfree, 0)                                                                                           \
	FREEING(vfree, 0)                                                                                              \
	FREEING(mi_free_size, size)                                                                                    \
	FREEING(mi_free_aligned, sizeof(void *))                                                                       \
	FREEING(mi_free_size_aligned, size, sizeof(void *))                                                            \
	CASE(mi_heap_destroy, mi_heap_destroy, ({                                                                      \
		     *own = CALL(mi_heap_new);                                                                         \
		     CALL(mi_heap_malloc, *own, size);                                                                 \
	     }),                                                                                                       \
	     CALL(mi_heap_destroy, *own))                                                                              \
	CASE(mi_heap_delete, mi_heap_delete, ({                                                                        \
		     void *brief = CALL(mi_heap_new), *made = CALL(mi_heap_malloc, brief, size);                       \
		     CALL(mi_heap_delete, brief);                                                                      \
		     CALL(mi_heap_destroy, CALL(mi_heap_new));                                                         \
		     made;                                                                                             \
	     }),                                                                                                       \
	     FREE)                                                                                                     \
	CASE(mi_heap_set_default, mi_heap_set_default, ({                                                              \
		     *own = CALL(mi_heap_new);                                                                         \
		     void *old = CALL(mi_heap_set_default, *own), *made = CALL(malloc, size);                          \
		     CALL(mi_heap_set_default, old);                                                                   \
		     made;                                                                                             \
	     }),                                                                                                       \
	     CALL(mi_heap_destroy, *own))

#define PLAIN(symbol, ...) CASE(symbol, symbol, CALL(symbol, __VA_ARGS__), FREE)
#define FREEING(symbol, ...) CASE(symbol, symbol, CALL(malloc, size), CALL(symbol, block, __VA_ARGS__))
#define UNPACK(...) __VA_ARGS__
#define PAIR(new, new_arguments, delete, delete_arguments)                                                             \
	CASE(delete, delete, CALL(new, UNPACK new_arguments), CALL(delete, UNPACK delete_arguments))
#define OPERATORS(new, delete)                                                                                         \
	PAIR(new, (size), delete, (block))                                                                             \
	PAIR(new, (size), delete##m, (block, size))                                                                    \
	PAIR(new##RKSt9nothrow_t, (size, &nothrow), delete##RKSt9nothrow_t, (block, &nothrow))                         \
	PAIR(new##St11align_val_t, (size, ALIGNMENT), delete##St11align_val_t, (block, ALIGNMENT))                     \
	PAIR(new##St11align_val_t, (size, ALIGNMENT), delete##mSt11align_val_t, (block, size, ALIGNMENT))              \
	PAIR(new##St11align_val_tRKSt9nothrow_t, (size, ALIGNMENT, &nothrow), delete##St11align_val_tRKSt9nothrow_t,   \
	     (block, ALIGNMENT, &nothrow))
#define MIMALLOC(name, ...) PLAIN(mi_##name, __VA_ARGS__) PLAIN(mi_heap_##name, heap, __VA_ARGS__)
#define MIMALLOC_ALIGNED(name, ...)                                                                                    \
	MIMALLOC(name##_aligned, __VA_ARGS__, ALIGNMENT) MIMALLOC(name##_aligned_at, __VA_ARGS__, ALIGNMENT, (size_t)8)

#define UNUSED __attribute__((unused))
/* A case may change `size`. `own` is a word in which it can pass something on to the function that frees. */
#define CASE(name, symbol, allocation, release)                                                                        \
	FRAME void *by_##name(size_t *size_pointer, UNUSED void **own)                                                 \
	{                                                                                                              \
		size_t size = *size_pointer;                                                                           \
		void *block = allocation;                                                                              \
		*size_pointer = size;                                                                                  \
		return block;                                                                                          \
	}                                                                                                              \
	FRAME void release_##name(UNUSED void *block, UNUSED size_t size, UNUSED void **own)                           \
	{                                                                                                              \
		release;                                                                                               \
	}
CASES
#undef CASE
/* NOLINTEND(bugprone-macro-parentheses) */

static void run_case(const char *name, void *(*allocate)(size_t *, void **), void (*release)(void *, size_t, void **))
{
	size_t allocated_bytes = 0, kept_bytes = 0;
	for (size_t i = 0; i < sizeof(SIZES) / sizeof(*SIZES) * ROUND_COUNT; i++) {
		size_t size = SIZES[i / ROUND_COUNT];
		void *own = NULL, *block = allocate(&size, &own);
		if (!block)
			abort();
		allocated_bytes += size;
		if (i % ROUND_COUNT == 1)
			kept_bytes += size;
		else
			release(block, size, &own);
	}
	printf("%s %zu %zu\n", name, allocated_bytes, kept_bytes);
}

static bool is_named(char **names, const char *name)
{
	while (*names && strcmp(*names, name) != 0)
		names++;
	return *names;
}

int main(UNUSED int count, char **arguments)
{
	memset(text, 'x', sizeof(text) - 1);
	heap = HAS(mi_heap_new) ? CALL(mi_heap_new) : NULL;
#define CASE(name, symbol, allocation, release)                                                                        \
	if (HAS(symbol) && !is_named(arguments, #name))                                                                \
		run_case(#name, by_##name, release_##name);
	CASES
	return 0;
}
