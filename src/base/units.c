#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"

#define NS_PER_MINUTE (60 * NS_PER_SECOND)
#define NS_PER_HOUR (60 * NS_PER_MINUTE)

/* Parsed values are below this limit (146 years, or 4 EiB), so adding one to a time or a size cannot overflow. */
#define QUANTITY_LIMIT (UINT64_C(1) << 62)

typedef unsigned __int128 wide_number;

struct quantity_unit {
	/* The accepted names of the unit, separated by spaces. */
	const char *spellings;
	uint64_t scale;
};

struct quantity_kind {
	const char *noun;
	const char *examples;
	/* The scale of a number that has no unit. */
	uint64_t bare_scale;
	/* Whether several terms add up, as in "1h30m". */
	bool has_terms;
	struct quantity_unit units[8];
};

static const struct quantity_kind durations = {
	"duration",
	"500us, 20ms, 1.5s, 2m or 1h",
	NS_PER_SECOND,
	true,
	{
		{ "ns nsec nanosecond nanoseconds", 1 },
		/* The micro sign, and the Greek letter that looks the same. */
		{ "us \u00b5s \u03bcs usec microsecond microseconds", NS_PER_US },
		{ "ms msec millisecond milliseconds", NS_PER_MS },
		{ "s sec secs second seconds", NS_PER_SECOND },
		{ "m min mins minute minutes", NS_PER_MINUTE },
		{ "h hr hrs hour hours", NS_PER_HOUR },
		{ "d day days", 24 * NS_PER_HOUR },
	},
};

static const struct quantity_kind sizes = {
	"size",
	"512K, 64M or 1G",
	1,
	false,
	{
		{ "b byte bytes", 1 },
		{ "k kb ki kib", UINT64_C(1) << 10 },
		{ "m mb mi mib", UINT64_C(1) << 20 },
		{ "g gb gi gib", UINT64_C(1) << 30 },
		{ "t tb ti tib", UINT64_C(1) << 40 },
	},
};

/* A percentage is parsed as an integer number of billionths of a percent. */
#define PERCENT_SCALE 1000000000
static const struct quantity_kind percentages = {
	"percentage", "5 or 2.5%", PERCENT_SCALE, false, { { "%", PERCENT_SCALE } }
};

/* Skips white space, including the no-break spaces in text that was copied from a web page. */
static const char *skip_spaces(const char *text)
{
	for (;;) {
		if (isspace((unsigned char)*text))
			text++;
		else if (strncmp(text, "\u00a0", strlen("\u00a0")) == 0)
			text += strlen("\u00a0");
		else
			return text;
	}
}

static bool is_digit(char character)
{
	return character >= '0' && character <= '9';
}

/* Reads a decimal integer. The result saturates at 2^64. */
static wide_number read_digits(const char **text)
{
	wide_number value = 0;
	for (; is_digit(**text); ++*text)
		value = MIN(value * 10 + (unsigned)(**text - '0'), (wide_number)1 << 64);
	return value;
}

static const char *skip_plus(const char *text)
{
	return text + (*text == '+');
}

/* Reads the name of a unit and returns its scale, or returns 0 if there is no such unit. */
static uint64_t read_unit(const struct quantity_kind *kind, const char **text)
{
	size_t length = 0;
	while ((*text)[length] && !is_digit((*text)[length]) && skip_spaces(*text + length) == *text + length)
		length++;
	for (const struct quantity_unit *unit = kind->units; unit->spellings; unit++) {
		for (const char *word = unit->spellings; *word; word = skip_spaces(word + strcspn(word, " "))) {
			if (strcspn(word, " ") == length && strncasecmp(word, *text, length) == 0) {
				*text += length;
				return unit->scale;
			}
		}
	}
	return 0;
}

/*
 * Reads a number and its unit. The unit may be omitted only if the number is the whole text. The arithmetic uses
 * integers, because floating point would not be exact.
 */
static bool read_term(const struct quantity_kind *kind, const char **text, bool is_first, wide_number *value)
{
	if (!is_digit(**text) && !(**text == '.' && is_digit((*text)[1])))
		return false;
	wide_number whole = read_digits(text);
	uint64_t numerator = 0, denominator = 1;
	for (*text += **text == '.'; is_digit(**text); ++*text) {
		if (denominator < QUANTITY_LIMIT / 10) {
			numerator = numerator * 10 + (unsigned)(**text - '0');
			denominator *= 10;
		}
	}
	*text = skip_spaces(*text);
	uint64_t scale = is_first && !**text ? kind->bare_scale : read_unit(kind, text);
	*value = whole * scale + ((wide_number)numerator * scale + denominator / 2) / denominator;
	*text = skip_spaces(*text);
	return scale != 0;
}

static struct error *parse_quantity(const struct quantity_kind *kind, const char *text, uint64_t *value)
{
	const char *at = skip_plus(skip_spaces(text));
	if (at[0] == '-' && (is_digit(at[1]) || at[1] == '.'))
		return error_usage("'%s' is negative, which a %s cannot be", text, kind->noun);
	wide_number total = 0;
	bool is_first = true;
	do {
		wide_number term;
		if ((!is_first && !kind->has_terms) || !read_term(kind, &at, is_first, &term))
			return error_usage("'%s' is not a %s (write it like %s)", text, kind->noun, kind->examples);
		total += term;
		if (total >= QUANTITY_LIMIT)
			return error_usage("'%s' is too large for a %s", text, kind->noun);
		is_first = false;
	} while (*at);
	*value = (uint64_t)total;
	return NULL;
}

struct error *parse_duration(const char *text, uint64_t *duration_ns)
{
	return parse_quantity(&durations, text, duration_ns);
}

struct error *parse_size(const char *text, uint64_t *size_bytes)
{
	return parse_quantity(&sizes, text, size_bytes);
}

struct error *parse_percent(const char *text, double *percent)
{
	uint64_t scaled = 0;
	TRY(parse_quantity(&percentages, text, &scaled));
	*percent = (double)scaled / PERCENT_SCALE;
	return NULL;
}

struct error *parse_integer(const char *text, uint64_t minimum, uint64_t maximum, uint64_t *value)
{
	const char *at = skip_spaces(text);
	bool is_negative = *at == '-';
	at = is_negative ? at + 1 : skip_plus(at);
	bool has_digits = is_digit(*at);
	wide_number number = read_digits(&at);
	if (!has_digits || *skip_spaces(at))
		return error_usage("'%s' is not a whole number", text);
	if ((is_negative && number) || number < minimum)
		return error_usage("'%s' is too small (the least is %" PRIu64 ")", text, minimum);
	if (number > maximum)
		return error_usage("'%s' is too large (the most is %" PRIu64 ")", text, maximum);
	*value = (uint64_t)number;
	return NULL;
}

PRINTF_LIKE(1) static struct quantity quantity_of(const char *format, ...)
{
	struct quantity quantity;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(quantity.text, sizeof(quantity.text), format, arguments);
	va_end(arguments);
	return quantity;
}

/* Formats `amount` in the most suitable unit. Each unit in `names` is `step` times as large as the previous one. */
static struct quantity format_scaled(uint64_t amount, double step, const char *const *names, size_t name_count)
{
	double value = (double)amount;
	size_t unit = 0;
	for (; value >= step - 0.5 && unit + 1 < name_count; unit++)
		value /= step;
	int decimals = !unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
	return quantity_of("%.*f %s", decimals, value, names[unit]);
}

struct quantity format_duration(uint64_t duration_ns)
{
	static const char *const names[] = { "ns", "us", "ms", "s" };
	uint64_t seconds = (duration_ns / NS_PER_MS + 500) / 1000;
	uint64_t minutes = (seconds + 30) / 60;
	if (seconds < 120)
		return format_scaled(duration_ns, 1000, names, COUNT_OF(names));
	if (seconds < 3600)
		return quantity_of("%" PRIu64 "m %02" PRIu64 "s", seconds / 60, seconds % 60);
	return quantity_of("%" PRIu64 "h %02" PRIu64 "m", minutes / 60, minutes % 60);
}

struct quantity format_size(uint64_t size_bytes)
{
	static const char *const names[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	return format_scaled(size_bytes, 1024, names, COUNT_OF(names));
}

struct quantity format_count(uint64_t count)
{
	if (count < 1000)
		return quantity_of("%" PRIu64, count);
	return quantity_of("%s,%03" PRIu64, format_count(count / 1000).text, count % 1000);
}

const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}
