/* Parsing and formatting of durations, sizes and counts, in the forms that people type and read. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* The parsers ignore case, and spaces around a number. They fail with a usage error that quotes `text`. */

/* Accepts "500us", "20 ms", "1.5s", "2m" or "1h30m". A number without a unit means seconds. */
struct error *parse_duration(const char *text, uint64_t *duration_ns);

/* Accepts "512K", "64MB" or "1.5 GiB". Every unit is a power of 1024. A number without a unit means bytes. */
struct error *parse_size(const char *text, uint64_t *size_bytes);

/* Accepts a decimal integer from `minimum` to `maximum`, inclusive. */
struct error *parse_integer(const char *text, uint64_t minimum, uint64_t maximum, uint64_t *value);

/* Accepts "5", "2.5" or "2.5%", but no negative number. */
struct error *parse_percent(const char *text, double *percent);

/* A formatted number. It is returned by value, so that `format_size(n).text` can be an argument of printf(). */
struct quantity {
	char text[32];
};

/*
 * Gives three significant digits, as in "850 ns", "1.10 ms" or "2.50 s". From two minutes on, gives "2m 05s" or
 * "1h 30m".
 */
struct quantity format_duration(uint64_t duration_ns);

/* Gives three significant digits, as in "512 B", "1.50 KiB" or "64.0 MiB". */
struct quantity format_size(uint64_t size_bytes);

/* Separates thousands, as in "1,234,567". */
struct quantity format_count(uint64_t count);

/* The plural suffix of a noun: "" if `count` is 1, and "s" otherwise. */
const char *plural(uint64_t count);
