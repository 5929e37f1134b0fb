/* A tag rule says how the tag of a span is made from the arguments of a USDT probe or of a function. */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "bpf/probe_records.h"

/* How an argument becomes a tag. */
enum tag_form {
	TAG_NONE,
	/*
	 * The default of --span-usdt: the first argument is the tag if it points at text, and otherwise there is no
	 * tag.
	 */
	TAG_TEXT_IF_ANY,
	/* A pointer to text that ends in NUL. */
	TAG_TEXT,
	/* A pointer to text whose length is in another argument. */
	TAG_COUNTED_TEXT,
	TAG_INTEGER,
	/* The low 32 bits of the argument, as a signed number. */
	TAG_INTEGER_32,
	/* The number of the generation that a garbage collection covers. */
	TAG_GENERATION,
	/* A flag that says whether a garbage collection covers the whole heap. The tag is "full" or "partial". */
	TAG_FULL_OR_PARTIAL,
	/* A value of V8's enum GarbageCollector. */
	TAG_V8_COLLECTOR,
	/* As TAG_COUNTED_TEXT, for the name of a Java class. Its slashes become dots. */
	TAG_JAVA_CLASS,
	/* As TAG_JAVA_CLASS, followed by a method's name, whose text and length are in the next two arguments. */
	TAG_JAVA_METHOD,
};

struct tag_rule {
	enum tag_form form;
	/* Which arguments hold the tag and its length, counted from 0. */
	unsigned argument;
	unsigned length_argument;
};

/* What an error tells the user about the syntax of a tag. */
#define TAG_SYNTAX                                                                                                     \
	"write tag=argN for text, tag=argN:argM for text and its length, tag=argN:int or tag=none; arg0 to arg11"

/* Returns the next field of `*rest`, without surrounding spaces, or NULL if there is none. It changes the text. */
char *take_rule_field(char **rest, const char *separator);

/* Parses "argN". */
bool parse_argument_number(const char *text, unsigned *number);

/* Parses "tag=" and one of "argN", "argN:int", "argN:int32", "argN:argM" and "none". It changes the text. */
bool tag_rule_parse(char *text, struct tag_rule *rule);

/* `arguments` says where all arguments are, in the syntax of a USDT note (binary/elf/usdt_argument.h). */
struct error *locate_argument(const char *arguments, unsigned number, struct probe_operand *operand);

/* Fills in where the BPF program finds the tag. `parts` needs two elements for TAG_JAVA_METHOD, and otherwise one. */
struct error *tag_rule_locate(const struct tag_rule *rule, const char *arguments, struct tag_location *parts);

/* The tag of a span whose text could not be read from the target's memory. */
#define UNREADABLE_TAG "[unreadable]"

/*
 * Makes the tag from a record of `size_bytes`. Returns a string of at most EVENT_TEXT_LIMIT bytes, which the caller
 * frees, or NULL if the span has no tag. A longer text is truncated, and ends in an ellipsis.
 */
char *tag_rule_make_tag(const struct tag_rule *rule, const struct tagged_span_record *record, size_t size_bytes);
