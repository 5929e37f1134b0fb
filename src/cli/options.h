/*
 * Options, declared as tables. Parsing, `--help`, the manual and shell completion all come from these tables.
 *
 *	static const struct option_spec options[] = {
 *		{ "frequency", 'F', OPTION_INTEGER(struct settings, frequency_hz, 1, 100000), .value_name = "HZ",
 *		  .default_text = "999", .help = "Samples a second" },
 *		{ "json", OPTION_FLAG(struct settings, json), .help = "Print JSON" },
 *		{ 0 },
 *	};
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/array.h"
#include "base/error.h"

enum option_type {
	OPTION_TYPE_FLAG,
	OPTION_TYPE_STRING,
	OPTION_TYPE_STRINGS,
	OPTION_TYPE_INTEGER,
	OPTION_TYPE_DURATION,
	OPTION_TYPE_SIZE,
	OPTION_TYPE_PERCENT,
	OPTION_TYPE_CHOICE,
	OPTION_TYPE_PIDS,
	OPTION_TYPE_CUSTOM,
};

/* What a shell offers for a value, besides the option's choices. */
enum completion {
	COMPLETE_NOTHING,
	COMPLETE_FILE,
	COMPLETE_DIRECTORY,
	COMPLETE_PID,
	/* This and all that follow are names from the recording on the command line. */
	COMPLETE_SPAN,
	COMPLETE_TAG,
	COMPLETE_THREAD,
	COMPLETE_FUNCTION,
	COMPLETE_EVENT_SOURCE,
};

struct option_spec {
	/* The long name, without dashes. NULL ends a table. */
	const char *name;
	char letter;
	enum option_type type;
	/* The offset of the option's field in the struct that its table fills. */
	size_t offset;
	/* The limits of an integer, a duration or a size. A `maximum` of 0 means no upper limit. */
	uint64_t minimum;
	uint64_t maximum;
	/* What the help calls the value, such as "FILE". If it is NULL, the help uses a name for the type. */
	const char *value_name;
	/* One phrase with a capital and no full stop. The help appends the choices and the default. */
	const char *help;
	/*
	 * The default, as a user would type it. Without one, the field stays 0. Repeatable options must not have one.
	 */
	const char *default_text;
	/*
	 * The allowed values of an OPTION_CHOICE: either a list that ends in NULL, or a function that returns NULL
	 * after the last. For other types of option, they are only suggestions for shell completion.
	 */
	const char *const *choices;
	const char *(*choice_at)(size_t index);
	enum completion completion;
	/* Makes it an error to give the option twice. Set it where users might expect several values to be combined. */
	bool is_once_only;
	/* Set by OPTION_CUSTOM(). */
	struct error *(*parse)(const char *text, void *field);
};

/* Does not compile unless the field has the type that the option stores. */
#define OPTION_FIELD(kind, settings, field, field_type)                                                                \
	.type = (kind), .offset = _Generic(((settings *)0)->field, __typeof__(field_type) : offsetof(settings, field))

#define OPTION_FLAG(settings, field) OPTION_FIELD(OPTION_TYPE_FLAG, settings, field, bool)
/* An empty value is an error. If the option is given twice, the last value is used. */
#define OPTION_STRING(settings, field) OPTION_FIELD(OPTION_TYPE_STRING, settings, field, const char *)
/* A repeatable option. Its array is freed after the command has run. */
#define OPTION_STRINGS(settings, field) OPTION_FIELD(OPTION_TYPE_STRINGS, settings, field, ARRAY(const char *))
#define OPTION_INTEGER(settings, field, low, high)                                                                     \
	OPTION_FIELD(OPTION_TYPE_INTEGER, settings, field, uint64_t), .minimum = (low), .maximum = (high)
/* Stored in nanoseconds. Set `.minimum = 1` to reject 0. */
#define OPTION_DURATION(settings, field) OPTION_FIELD(OPTION_TYPE_DURATION, settings, field, uint64_t)
#define OPTION_SIZE(settings, field) OPTION_FIELD(OPTION_TYPE_SIZE, settings, field, uint64_t)
#define OPTION_PERCENT(settings, field) OPTION_FIELD(OPTION_TYPE_PERCENT, settings, field, double)
/* Stores the index of the value among `.choices` or `.choice_at`, in an unsigned or an enum. */
#define OPTION_CHOICE(settings, field) OPTION_FIELD(OPTION_TYPE_CHOICE, settings, field, unsigned)
/*
 * A repeatable option whose value lists pids, separated by commas or spaces. Its array has no duplicates, and is freed
 * after the command has run.
 */
#define OPTION_PIDS(settings, field)                                                                                   \
	OPTION_FIELD(OPTION_TYPE_PIDS, settings, field, ARRAY(uint32_t)), .completion = COMPLETE_PID
/* `parser` gets the field's address each time that the option is given. Its error becomes a usage error. */
#define OPTION_CUSTOM(settings, field, parser)                                                                         \
	.type = OPTION_TYPE_CUSTOM, .offset = offsetof(settings, field), .parse = (parser)

/*
 * One table of options, as a command uses it. Commands can share a table by embedding the struct that it fills in their
 * own settings.
 */
struct option_group {
	/* A heading in the help, such as "Options" or "Selection". */
	const char *title;
	const struct option_spec *options;
	/* The offset of the struct that the table fills, within the command's settings. */
	size_t offset;
};

/* Returns the option's choice with this index, or NULL after the last. */
const char *option_choice(const struct option_spec *option, size_t index);

/* Returns the choices as a new string, such as "a, b or c", or NULL if there are none. */
char *option_list_choices(const struct option_spec *option);

/* What the help calls the option's value. NULL for a flag. */
const char *option_value_name(const struct option_spec *option);

/*
 * Parses `text` into the option's field. `settings` is the struct that the option's table fills, and `text` must
 * outlive it.
 */
struct error *option_store(const struct option_spec *option, const char *text, void *settings);

/* Frees what option_store() allocated. */
void option_release(const struct option_spec *option, void *settings);
