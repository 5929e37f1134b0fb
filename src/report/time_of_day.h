/* Formats the wall-clock times by which users find instances in their logs. Times are in nanoseconds since 1970. */
#pragma once

#include "base/units.h"
#include "report/printer.h"

/*
 * A table's column of local times. A legend gives their date and time zone once, unless the times differ in them. The
 * struct starts as all zeros. Add every time before formatting any.
 */
struct time_column {
	size_t count;
	uint64_t first_unix_ns;
	bool has_several_dates;
	bool has_several_zones;
};

void time_column_add(struct time_column *column, uint64_t unix_ns);

/* A time such as "14:03:07.215", with the date and the offset from UTC if the legend cannot give them. */
struct quantity time_column_format(const struct time_column *column, uint64_t unix_ns);

void time_column_print_legend(const struct printer *printer, const struct time_column *column, size_t indent);

/* The time in UTC and in the form of ISO 8601, such as "2025-03-09T13:03:07.215042Z". */
struct quantity format_iso_time(uint64_t unix_ns);
