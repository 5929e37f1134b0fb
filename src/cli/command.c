#include "cli/command.h"

#include <getopt.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/suggest.h"

/* The codes that getopt_long() returns for an operand and for the first long option. */
#define CODE_OPERAND 1
#define CODE_FIRST_LONG 256

const struct option_spec help_option = { "help", 'h', .type = OPTION_TYPE_FLAG, .help = "Show this help" };

struct known_option {
	const struct option_spec *spec;
	void *settings;
	/* The long name with its dashes, such as "--output". */
	char *spelling;
};

/* A command's options, in the forms that getopt_long() needs. */
struct option_parser {
	struct invocation *invocation;
	ARRAY(struct known_option) known;
	ARRAY(struct option) long_options;
	ARRAY(char) letters;
};

static void add_option(struct option_parser *parser, const struct option_spec *spec, void *settings)
{
	bool has_value = spec->type != OPTION_TYPE_FLAG;
	struct option long_option = { spec->name, has_value, NULL, CODE_FIRST_LONG + (int)arrlen(parser->known) };
	struct known_option known = { spec, settings, format_string("--%s", spec->name) };
	arrput(parser->long_options, long_option);
	arrput(parser->known, known);
	if (spec->letter)
		arrput(parser->letters, spec->letter);
	if (spec->letter && has_value)
		arrput(parser->letters, ':');
}

static void parser_init(struct option_parser *parser, struct invocation *invocation)
{
	*parser = (struct option_parser){ .invocation = invocation };
	/*
	 * In the option string, "+" stops at the first operand, "-" returns operands in order, and ":" suppresses
	 * getopt's own messages.
	 */
	arrput(parser->letters, invocation->command->operands == OPERANDS_PROGRAM ? '+' : '-');
	arrput(parser->letters, ':');
	FOR_EACH_GROUP(group, invocation->command) {
		FOR_EACH_OPTION(option, group)
			add_option(parser, option, (char *)invocation->settings + group->offset);
	}
	add_option(parser, &help_option, &invocation->wants_help);
	arrput(parser->letters, '\0');
	arrput(parser->long_options, (struct option){ 0 });
}

static void parser_deinit(struct option_parser *parser)
{
	FOR_EACH(known, parser->known)
		free(known->spelling);
	arrfree(parser->known);
	arrfree(parser->long_options);
	arrfree(parser->letters);
}

/* Finds the option that `word` names exactly. The word may end in "=VALUE". */
static const struct known_option *find_long(const struct option_parser *parser, const char *word)
{
	size_t length = strcspn(word, "=");
	FOR_EACH(known, parser->known) {
		if (strlen(known->spelling) == length && strncmp(known->spelling, word, length) == 0)
			return known;
	}
	return NULL;
}

static const struct known_option *find_letter(const struct option_parser *parser, int letter)
{
	FOR_EACH(known, parser->known) {
		if (known->spec->letter == letter)
			return known;
	}
	return NULL;
}

/* Skips the leading dashes of a word, including the en and em dashes that word processors make of them. */
static const char *skip_dashes(const char *word)
{
	while (strncmp(word, "–", strlen("–")) == 0 || strncmp(word, "—", strlen("—")) == 0)
		word += strlen("–");
	return word + strspn(word, "-");
}

static struct error *unknown_option(const struct option_parser *parser, const char *word)
{
	const char *command = parser->invocation->command->name;
	const char *name = skip_dashes(word);
	AUTO_FREE char *typed = format_string("%.*s", (int)strcspn(name, "="), name);
	struct suggestions suggestions = { .typed = typed };
	FOR_EACH(known, parser->known)
		suggestions_offer(&suggestions, known->spec->name);
	/* The dashes are added only now, because they would have made every name look more similar. */
	for (size_t i = 0; i < suggestions.count; i++) {
		FOR_EACH(known, parser->known) {
			if (suggestions.names[i] == known->spec->name)
				suggestions.names[i] = known->spelling;
		}
	}
	AUTO_FREE char *fallback = format_string("see `spperf %s --help`", command);
	return error_suggest(error_usage("%s has no option '%.*s'", command, (int)strcspn(word, "="), word),
	                     &suggestions, fallback);
}

/* Detects a long option with a single dash, such as "-json". Otherwise "-output" would silently mean `-o utput`. */
static bool lacks_a_dash(const struct option_parser *parser, const char *word)
{
	AUTO_FREE char *corrected = format_string("--%s", skip_dashes(word));
	return skip_dashes(word) != word && strncmp(word, "--", 2) != 0 && find_long(parser, corrected);
}

static struct error *store(struct option_parser *parser, const struct known_option *known, const char *word,
                           const char *value)
{
	const struct option_spec *spec = known->spec;
	bool is_long = word[1] == '-';
	bool is_attached = value >= word && value < word + strlen(word);
	AUTO_FREE char *spelling = is_long ? copy_string(known->spelling) : format_string("-%c", spec->letter);
	if (spec->type != OPTION_TYPE_FLAG &&
	    (!value || (!is_attached && (find_long(parser, value) || strcmp(value, "--") == 0))))
		return error_usage("%s needs a value (%s %s)", spelling, spelling, option_value_name(spec));
	if (is_attached && !is_long && *value == '=')
		value++;

	if (spec->is_once_only && invocation_has(parser->invocation, spec->name))
		return error_usage("%s is given twice, but takes only one value", known->spelling);
	arrput(parser->invocation->given, spec);
	struct error *error = option_store(spec, value, known->settings);
	struct error *usage = error ? error_usage("%s: %s", spelling, error_message(error)) : NULL;
	error_free(error);
	return usage;
}

/* `word` is the argument in which getopt_long() found `code`. */
static struct error *take_code(struct option_parser *parser, int code, const char *word)
{
	if (lacks_a_dash(parser, word))
		return unknown_option(parser, word);
	if (code == CODE_OPERAND) {
		arrput(parser->invocation->operands, word);
		return NULL;
	}
	/*
	 * getopt_long() also accepts abbreviations. They are rejected here, because a new option could break a script
	 * that uses one.
	 */
	const struct known_option *known =
		word[1] == '-' ? find_long(parser, word) : find_letter(parser, code == ':' ? optopt : code);
	if (!known)
		return unknown_option(parser, word);
	if (code == '?')
		return error_usage("%s takes no value", known->spelling);
	return store(parser, known, word, code == ':' ? NULL : optarg);
}

static struct error *read_arguments(struct option_parser *parser, char *const *arguments)
{
	FOR_EACH(known, parser->known) {
		if (known->spec->default_text)
			TRY(option_store(known->spec, known->spec->default_text, known->settings));
	}
	int count = 0;
	while (arguments[count])
		count++;
	/* An optind of 0 resets the state of getopt_long(). */
	optind = 0;
	for (;;) {
		const char *word = arguments[MAX(optind, 1)];
		int code = getopt_long(count, arguments, parser->letters, parser->long_options, NULL);
		if (code == -1)
			break;
		TRY(take_code(parser, code, word));
		if (parser->invocation->wants_help)
			return NULL;
	}
	for (int i = optind; i < count; i++)
		arrput(parser->invocation->operands, arguments[i]);
	return NULL;
}

static struct error *check_operands(struct invocation *invocation)
{
	const struct command *command = invocation->command;
	size_t count = arrlenu(invocation->operands);
	if (command->operands == OPERANDS_NONE && count)
		return error_usage("%s does not expect '%s' (see `spperf %s --help`)", command->name,
		                   invocation->operands[0], command->name);
	if (command->operands == OPERANDS_TWO_RECORDINGS && count != 2)
		return error_usage("%s needs two recordings, and got %zu (spperf %s OLD NEW)", command->name, count,
		                   command->name);
	if (command->operands == OPERANDS_RECORDINGS && !count)
		arrput(invocation->operands, DEFAULT_RECORDING);
	invocation->operand_count = arrlenu(invocation->operands);
	arrput(invocation->operands, NULL);
	return NULL;
}

struct error *invocation_parse(struct invocation *invocation, const struct command *command, char *const *arguments)
{
	*invocation = (struct invocation){ .command = command, .settings = allocate(1, command->settings_bytes + 1) };
	struct option_parser parser;
	parser_init(&parser, invocation);
	struct error *error = read_arguments(&parser, arguments);
	parser_deinit(&parser);
	return error || invocation->wants_help ? error : check_operands(invocation);
}

void invocation_deinit(struct invocation *invocation)
{
	FOR_EACH_GROUP(group, invocation->command) {
		FOR_EACH_OPTION(option, group)
			option_release(option, (char *)invocation->settings + group->offset);
	}
	free(invocation->settings);
	arrfree(invocation->operands);
	arrfree(invocation->given);
}

bool invocation_has(const struct invocation *invocation, const char *name)
{
	FOR_EACH(option, invocation->given) {
		if (strcmp((*option)->name, name) == 0)
			return true;
	}
	return false;
}
