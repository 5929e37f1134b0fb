/* String helpers, mainly for turning untrusted bytes into text that is safe to display. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * Returns a new string of valid UTF-8. Each byte of a control character, a bidirectional control, a Unicode
 * noncharacter or an invalid sequence is escaped as `\n`, `\t`, `\r` or `\xNN`. Applying the function to its own result
 * changes nothing.
 */
char *text_printable(const char *bytes, size_t length);

/* Whether text_printable() would leave the bytes as they are. */
bool text_is_printable(const char *bytes, size_t length);

/* The length of the longest prefix of `bytes` that has at most `limit` bytes and does not split a UTF-8 character. */
size_t text_truncated_length(const char *bytes, size_t length, size_t limit);

/* Returns a new string that a shell reads as the single word `text`. It is quoted only if necessary. */
char *text_shell_word(const char *text);

/* The part of a path after its last slash. */
const char *path_basename(const char *path);
