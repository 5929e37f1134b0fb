/*
 * Allocation functions that never return NULL. When memory runs out, they release a reserve and try again, so that the
 * recorder can still finish its file. If the second attempt fails too, the program exits with status 1. Check any size
 * that comes from a target or a recording against a limit before allocating it.
 */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/param.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Allocate zeroed memory, like allocate(). NEW_ARRAY() gives a plain array of fixed size, not an ARRAY(). */
#define NEW(type) ((type *)allocate(1, sizeof(type)))
#define NEW_ARRAY(type, count) ((type *)allocate(count, sizeof(type)))

void *allocate(size_t count, size_t size_bytes);
void *reallocate(void *memory, size_t size_bytes);

/* Allocates the reserve, which uses address space but no physical pages. Returns false if that fails. */
bool memory_keep_reserve(void);

/* Whether any allocation has failed, which means that the reserve has been released. */
bool memory_ran_out(void);

/*
 * Sets the function that runs instead of the "out of memory" message before the program exits. It is called once, on
 * the thread whose allocation failed, and must not allocate.
 */
void memory_set_failure_handler(void (*handler)(void));

/* Use this after `call` has returned NULL. It releases the reserve, repeats `call`, and exits if that fails too. */
#define RETRY_ALLOCATION(call) (memory_release_reserve(), memory_or_exit(call))
void memory_release_reserve(void);

/* Returns `memory`, or exits as described above if `memory` is NULL. */
void *memory_or_exit(void *memory);

/* Returns a new copy of `text`, or NULL if `text` is NULL. */
char *copy_string(const char *text);

/* Like asprintf() and vasprintf(), but they return the new string. */
__attribute__((format(printf, 1, 2))) char *format_string(const char *format, ...);
__attribute__((format(printf, 1, 0))) char *format_string_list(const char *format, va_list arguments);

/* Inside a variadic function whose last named parameter is `format`, formats its arguments into a new string. */
#define FORMAT_ARGUMENTS(format)                                                                                       \
	({                                                                                                             \
		va_list arguments;                                                                                     \
		va_start(arguments, format);                                                                           \
		char *formatted = format_string_list(format, arguments);                                               \
		va_end(arguments);                                                                                     \
		formatted;                                                                                             \
	})
