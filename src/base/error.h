/*
 * The project's error convention: a function that can fail returns `struct error *`, which is NULL on success. The
 * caller owns the error, and must return it or free it. An error's message is one line that says what failed, on what,
 * and what to do.
 */
#pragma once

#include <stdbool.h>

struct error;

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* If `call` returns an error, returns that error from the enclosing function. */
#define TRY(call)                                                                                                      \
	do {                                                                                                           \
		struct error *try_error = (call);                                                                      \
		if (try_error)                                                                                         \
			return try_error;                                                                              \
	} while (0)

PRINTF_LIKE(1) struct error *error_new(const char *format, ...);

/* An error for an invalid command line or setting. The program exits with status 2 for it. */
PRINTF_LIKE(1) struct error *error_usage(const char *format, ...);

/* An error with the message "MESSAGE: description of errno". The error also stores errno. */
PRINTF_LIKE(1) struct error *error_from_errno(const char *format, ...);

/* Changes the error's message to "PREFIX: old message", and returns the error. Returns NULL for NULL. */
PRINTF_LIKE(2) struct error *error_prefix(struct error *error, const char *format, ...);

/* Changes the error's message to "old message (REMEDY)", and returns the error. Returns NULL for NULL. */
PRINTF_LIKE(2) struct error *error_remedy(struct error *error, const char *format, ...);

/* The message may contain untrusted bytes, so pass it through text_printable() before it reaches a terminal. */
const char *error_message(const struct error *error);

/* The errno that error_from_errno() stored, or 0 for any other error. */
int error_errno(const struct error *error);

bool error_is_usage(const struct error *error);

/* Keeps the earlier of two errors: returns `first` and frees `second`, or returns `second` if `first` is NULL. */
struct error *error_first(struct error *first, struct error *second);

void error_free(struct error *error);
