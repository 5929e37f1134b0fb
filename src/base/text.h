/* Untrusted bytes as text that is safe to show. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * A new string of valid UTF-8, in which each byte of a control character, of a character that reorders text, or of
 * an invalid sequence is spelled out: `\n`, `\t`, `\r` or `\xNN`. Applying it twice changes nothing more.
 */
char *text_printable(const char *bytes, size_t length);

/* Whether text_printable() would leave the bytes as they are. */
bool text_is_printable(const char *bytes, size_t length);

/* The length of the longest start of `bytes` that fits `limit` and does not end inside a character. */
size_t text_truncated_length(const char *bytes, size_t length, size_t limit);

/* `text` as one word for a shell, quoted only if it has to be. A new string. */
char *text_shell_word(const char *text);

/* The part of a path after its last slash. */
const char *path_basename(const char *path);
