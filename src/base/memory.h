/*
 * Allocation that does not fail. When memory runs out, a reserve is released, so that a recording can end in order. If
 * that is not enough, the program ends with status 1. A size that comes from a target or a recording must be checked
 * against a limit before it gets here.
 */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/param.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Zeroed. */
#define NEW(type) ((type *)allocate(1, sizeof(type)))
#define NEW_ARRAY(type, count) ((type *)allocate(count, sizeof(type)))

void *allocate(size_t count, size_t size_bytes);
void *reallocate(void *memory, size_t size_bytes);

/* Sets the reserve aside. It takes address space, and no pages. False if there is no room for it. */
bool memory_keep_reserve(void);

/* Whether an allocation has failed, so that the program lives on its reserve. */
bool memory_ran_out(void);

/* `end` is called once, before the exit, on the thread whose allocation failed. It must not allocate. */
void memory_set_last_resort(void (*end)(void));

/* After an allocation has failed: runs it again with the reserve, and ends the program if it gives NULL. */
#define RETRY_ALLOCATION(call) (memory_release_reserve(), memory_or_exit(call))
void memory_release_reserve(void);
void *memory_or_exit(void *memory);

/* NULL for NULL. */
char *copy_string(const char *text);

__attribute__((format(printf, 1, 2))) char *format_string(const char *format, ...);
__attribute__((format(printf, 1, 0))) char *format_string_list(const char *format, va_list arguments);

/* In a variadic function whose last named parameter is `format`: its arguments, formatted into a new string. */
#define FORMAT_ARGUMENTS(format)                                                                                       \
	({                                                                                                             \
		va_list arguments;                                                                                     \
		va_start(arguments, format);                                                                           \
		char *formatted = format_string_list(format, arguments);                                               \
		va_end(arguments);                                                                                     \
		formatted;                                                                                             \
	})
