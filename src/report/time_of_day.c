#include "report/time_of_day.h"

#include <inttypes.h>
#include <time.h>

#include "base/clock.h"

static struct tm local_calendar(uint64_t unix_ns)
{
	time_t seconds = (time_t)(unix_ns / NS_PER_SECOND);
	struct tm calendar = { 0 };
	localtime_r(&seconds, &calendar);
	return calendar;
}

void time_column_add(struct time_column *column, uint64_t unix_ns)
{
	if (!column->count++)
		column->first_unix_ns = unix_ns;
	struct tm first = local_calendar(column->first_unix_ns), added = local_calendar(unix_ns);
	column->has_several_dates |= added.tm_year != first.tm_year || added.tm_yday != first.tm_yday;
	column->has_several_zones |= added.tm_gmtoff != first.tm_gmtoff;
}

struct quantity time_column_format(const struct time_column *column, uint64_t unix_ns)
{
	struct tm calendar = local_calendar(unix_ns);
	struct quantity time = { "" };
	size_t length = strftime(time.text, sizeof(time.text), column->has_several_dates ? "%F %T" : "%T", &calendar);
	length += (size_t)snprintf(time.text + length, sizeof(time.text) - length, ".%03" PRIu64,
	                           (uint64_t)(unix_ns % NS_PER_SECOND / NS_PER_MS));
	if (column->has_several_zones)
		strftime(time.text + length, sizeof(time.text) - length, " %z", &calendar);
	return time;
}

void time_column_print_legend(const struct printer *printer, const struct time_column *column, size_t indent)
{
	if (!column->count || (column->has_several_dates && column->has_several_zones))
		return;
	struct tm calendar = local_calendar(column->first_unix_ns);
	char date[32] = "", zone[64] = "";
	if (!column->has_several_dates)
		strftime(date, sizeof(date), " on %F", &calendar);
	if (!column->has_several_zones)
		strftime(zone, sizeof(zone), " in %Z (%z)", &calendar);
	printer_paragraph(printer, STYLE_DIM, indent, "Times of day are%s%s%s.", date, *date && *zone ? "," : "", zone);
}

struct quantity format_iso_time(uint64_t unix_ns)
{
	time_t seconds = (time_t)(unix_ns / NS_PER_SECOND);
	struct tm calendar = { 0 };
	gmtime_r(&seconds, &calendar);
	struct quantity time = { "" };
	size_t length = strftime(time.text, sizeof(time.text), "%FT%T", &calendar);
	snprintf(time.text + length, sizeof(time.text) - length, ".%06" PRIu64 "Z",
	         (uint64_t)(unix_ns % NS_PER_SECOND / NS_PER_US));
	return time;
}
