#include "capture/sources/markers/signature.h"

#include <ctype.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/type_names.h"

/* Further template arguments are ignored. */
#define BINDING_LIMIT 64

/* A part of the signature. It does not end in NUL. */
struct signature_part {
	const char *start, *end;
};

/* One entry of the list at the end of a template's signature, such as `T = long`. */
struct template_binding {
	struct signature_part parameter, argument;
	/* The argument has been put in place of the parameter, so the long name need not list it. */
	bool is_used;
};

struct signature_parser {
	ARRAY(struct template_binding) bindings;
	bool is_from_gcc;
	/* The two results so far, without their NUL. */
	ARRAY(char) name;
	ARRAY(char) long_name;
};

static bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_word_letter(char letter)
{
	return isalnum((unsigned char)letter) || letter == '_' || letter == '$' || (unsigned char)letter >= 0x80;
}

static const char *skip_word(const char *at)
{
	while (is_word_letter(*at))
		at++;
	return at;
}

static bool is_word(const char *at, const char *word)
{
	return starts_with(at, word) && !is_word_letter(at[strlen(word)]);
}

/*
 * Returns the position after the bracket that closes the one at `at`, or the end of the text. Inside other brackets,
 * `<` and `>` may be operators, so they are not counted there.
 */
static const char *skip_group(const char *at)
{
	int depth = 0, angle_depth = 0;
	do {
		depth += (strchr("([{", *at) != NULL) - (strchr(")]}", *at) != NULL);
		if (!depth)
			angle_depth += (*at == '<') - (*at == '>' && at[-1] != '-');
	} while (*++at && (depth > 0 || angle_depth > 0));
	return at;
}

static const char *skip_letter_or_group(const char *at)
{
	return strchr("<([{", *at) ? skip_group(at) : at + 1;
}

/* Parses `with T = long; int N = 3` from gcc, or `T = long, N = 3` from clang. */
static void parse_bindings(struct signature_parser *parser, const char *at)
{
	parser->is_from_gcc = starts_with(at, "with ");
	char separator = parser->is_from_gcc ? ';' : ',';
	while (*at && arrlen(parser->bindings) < BINDING_LIMIT) {
		const char *start = at, *equals = NULL;
		for (; *at && *at != separator; at = skip_letter_or_group(at))
			equals = !equals && starts_with(at, " = ") ? at : equals;
		const char *word = equals;
		while (word && word > start && is_word_letter(word[-1]))
			word--;
		/* gcc also explains the signature's other types, as in `std::string = ...`. Those are no parameters. */
		if (word && word < equals && (word == start || word[-1] != ':' || isdigit((unsigned char)*word)))
			arrput(parser->bindings,
			       ((struct template_binding){ .parameter = { word, equals },
			                                   .argument = { MIN(equals + strlen(" = "), at), at } }));
		at += *at != '\0';
	}
}

static void put_text(ARRAY(char) *to, const char *text)
{
	while (*text && arrlen(*to) < SIGNATURE_LIMIT)
		arrput(*to, *text++);
}

/* Appends a part in the spelling that the compilers share, and without the source positions of clang's lambdas. */
static void put_part(ARRAY(char) *to, struct signature_part part)
{
	for (const char *at = part.start; at < part.end && arrlen(*to) < SIGNATURE_LIMIT;) {
		bool is_anonymous = starts_with(at, "{anonymous}");
		if (is_anonymous || starts_with(at, "(lambda at ")) {
			put_text(to, is_anonymous ? "(anonymous namespace)" : "{lambda}");
			at = skip_group(at);
			continue;
		}
		if (*at != ' ' || !strchr("*&>[.", at[1]))
			arrput(*to, *at);
		at++;
	}
}

static struct template_binding *find_binding(const struct signature_parser *parser, const char *word, size_t length)
{
	FOR_EACH(binding, parser->bindings)
		if ((size_t)(binding->parameter.end - binding->parameter.start) == length &&
		    !isdigit((unsigned char)*word) && memcmp(binding->parameter.start, word, length) == 0)
			return binding;
	return NULL;
}

/* Like put_part(), but replaces each template parameter with its argument. */
static void put_substituted(struct signature_parser *parser, ARRAY(char) *to, struct signature_part part)
{
	const char *pending = part.start;
	for (const char *at = part.start, *end; at < part.end; at = MAX(end, at + 1)) {
		end = skip_word(at);
		struct template_binding *binding = end > at ? find_binding(parser, at, (size_t)(end - at)) : NULL;
		if (!binding || (at > part.start && at[-1] == ':'))
			continue;
		put_part(to, (struct signature_part){ pending, at });
		struct signature_part argument = binding->argument;
		/* The argument of a parameter pack is a list in brackets. */
		if (starts_with(end + (*end == ' '), "...") && argument.end - argument.start >= 2) {
			argument = (struct signature_part){ argument.start + 1, argument.end - 1 };
			end = strstr(end, "...") + strlen("...");
		}
		put_part(to, argument);
		binding->is_used = true;
		pending = end;
	}
	put_part(to, (struct signature_part){ pending, part.end });
}

/*
 * clang writes a class's template arguments into the name, and lists them in the same order among the bindings. This
 * marks those bindings as used.
 */
static void mark_written_arguments(struct signature_parser *parser, struct signature_part written)
{
	FOR_EACH(binding, parser->bindings) {
		size_t length = (size_t)(binding->argument.end - binding->argument.start);
		const char *found =
			memmem(written.start, (size_t)(written.end - written.start), binding->argument.start, length);
		if (binding->is_used)
			continue;
		if (!found || is_word_letter(found[length]) || (found > written.start && is_word_letter(found[-1])))
			return;
		binding->is_used = true;
		written.start = found + length;
	}
}

static void put_in_both(struct signature_parser *parser, const char *text)
{
	put_text(&parser->name, text);
	put_text(&parser->long_name, text);
}

/* Returns the position after the name of an operator, which starts with the keyword at `at`. */
static const char *skip_operator(const char *at)
{
	at = skip_word(at);
	if (starts_with(at, "()"))
		return at + strlen("()");
	/* The type of a conversion operator may have parentheses in its template arguments. */
	bool is_type = *at == ' ';
	while (*at && *at != '(')
		at = is_type ? skip_letter_or_group(at) : at + 1;
	return at;
}

static const char *skip_qualifiers(const char *at)
{
	for (;;) {
		const char *word = at + (*at == ' ');
		if (*word == '&')
			at = word + 1;
		else if (is_word(word, "const") || is_word(word, "volatile") || is_word(word, "mutable"))
			at = skip_word(word);
		else
			return at;
	}
}

/* Appends a parameter list with its qualifiers to the long name, and returns the position after them. */
static const char *parse_parameters(struct signature_parser *parser, const char *at)
{
	const char *end = skip_qualifiers(skip_group(at));
	put_substituted(parser, &parser->long_name, (struct signature_part){ at, end });
	return end;
}

/*
 * Appends one component of a qualified name, which is the text between two `::`, and returns the position after it.
 * Sets `*is_function` to whether the component has parameters.
 */
static const char *parse_component(struct signature_parser *parser, const char *at, bool *is_function)
{
	*is_function = starts_with(at, "<lambda(");
	if (*is_function) {
		put_in_both(parser, "{lambda}::operator()");
		parse_parameters(parser, at + strlen("<lambda"));
		return skip_qualifiers(skip_group(at));
	}
	if (starts_with(at, "(anonymous namespace)") || starts_with(at, "{anonymous}")) {
		put_in_both(parser, "(anonymous namespace)");
		return skip_group(at);
	}
	if (starts_with(at, "(anonymous ") || starts_with(at, "(unnamed ") || starts_with(at, "(lambda") ||
	    starts_with(at, "<unnamed ")) {
		const char *end = skip_group(at);
		put_in_both(parser, starts_with(end, "::operator()") ? "{lambda}" : "{unnamed type}");
		return end;
	}

	const char *end = is_word(at, "operator") ? skip_operator(at) : skip_word(at + (*at == '~'));
	put_part(&parser->name, (struct signature_part){ at, end });
	put_part(&parser->long_name, (struct signature_part){ at, end });
	if (*end == '<') {
		struct signature_part arguments = { end, skip_group(end) };
		if (!parser->is_from_gcc)
			mark_written_arguments(parser, arguments);
		put_substituted(parser, &parser->name, arguments);
		put_substituted(parser, &parser->long_name, arguments);
		end = arguments.end;
	}
	*is_function = *end == '(' && end > at && !is_word(at, "decltype") && !is_word(at, "__attribute__");
	return *is_function ? parse_parameters(parser, end) : end;
}

/* Whether the parenthesis at `at` encloses the function's name, as in `void (*f(int))(double)`. */
static bool opens_declarator(const char *at)
{
	const char *inside = at + 1;
	while (is_word_letter(*inside) || *inside == ':')
		inside++;
	return *at == '(' && (*inside == '*' || *inside == '&') && (inside == at + 1 || inside[-1] == ':');
}

/* Tries each qualified name in turn, and stops at the first that has parameters. The earlier ones are the return type.
 */
static bool parse_declaration(struct signature_parser *parser, const char *at)
{
	while (*at) {
		bool is_function;
		at = parse_component(parser, at, &is_function);
		if (starts_with(at, "::")) {
			put_in_both(parser, "::");
			at += strlen("::");
			continue;
		}
		if (is_function)
			return true;
		ARRAY_CLEAR(parser->name);
		ARRAY_CLEAR(parser->long_name);
		FOR_EACH(binding, parser->bindings)
			binding->is_used = false;
		if (*at)
			at = opens_declarator(at) ? at + 1 : skip_letter_or_group(at);
	}
	return false;
}

/* Lists the template arguments that neither the name nor the parameters show, as in `f() [N = 3]`. */
static void put_unused_bindings(struct signature_parser *parser)
{
	bool is_first = true;
	FOR_EACH(binding, parser->bindings) {
		if (binding->is_used)
			continue;
		put_text(&parser->long_name, is_first ? " [" : ", ");
		/* gcc calls the parameters of a generic lambda `auto:1`, `auto:2` and so on. */
		put_text(&parser->long_name, isdigit((unsigned char)*binding->parameter.start) ? "auto:" : "");
		put_part(&parser->long_name,
		         (struct signature_part){ binding->parameter.start, binding->argument.end });
		is_first = false;
	}
	put_text(&parser->long_name, is_first ? "" : "]");
}

/* If the text ends in a list of bindings, ends the text before that list, and returns the list without brackets. */
static char *cut_bindings(char *text)
{
	char *last = text + strlen(text) - (*text != '\0');
	int depth = 0;
	for (char *at = last; *last == ']' && at > text; at--) {
		depth += (*at == ']') - (*at == '[');
		if (!depth && at[-1] == ' ' && strstr(at, " = ")) {
			at[-1] = *last = '\0';
			return at + 1;
		}
		if (!depth)
			break;
	}
	return NULL;
}

struct signature_names signature_parse(const char *signature)
{
	AUTO_FREE char *text = respell_integer_types(signature);
	struct signature_parser parser = { 0 };
	const char *bindings = cut_bindings(text);
	if (bindings)
		parse_bindings(&parser, bindings);
	struct signature_names names = { 0 };
	if (parse_declaration(&parser, text)) {
		put_unused_bindings(&parser);
		arrput(parser.name, '\0');
		arrput(parser.long_name, '\0');
		names = (struct signature_names){ copy_string(parser.name), copy_string(parser.long_name) };
	} else {
		names.name = copy_string(signature);
	}
	arrfree(parser.bindings);
	arrfree(parser.name);
	arrfree(parser.long_name);
	return names;
}

void signature_names_deinit(struct signature_names *names)
{
	free(names->name);
	free(names->long_name);
}
