/*
 * A span rule says which two USDT probes begin and end a span, and how the span's tag is made from the arguments of the
 * begin probe. Rules come from --span-usdt, or are built in for the runtimes that --runtime-spans knows.
 */
#pragma once

#include <stddef.h>

#include "base/array.h"
#include "base/error.h"
#include "bpf/probe_records.h"

/* How the begin probe's argument becomes a tag. */
enum tag_form {
	TAG_NONE,
	/* The default: the first argument is the tag if it points at text, and otherwise there is no tag. */
	TAG_TEXT_IF_ANY,
	/* A pointer to text that ends in NUL. */
	TAG_TEXT,
	/* A pointer to text whose length is in another argument. */
	TAG_COUNTED_TEXT,
	TAG_INTEGER,
	/* The number of the generation that a garbage collection covers. */
	TAG_GENERATION,
	/* A flag that says whether a garbage collection covers the whole heap. The tag is "full" or "partial". */
	TAG_FULL_OR_PARTIAL,
	/* As TAG_COUNTED_TEXT, for the name of a Java class. Its slashes become dots. */
	TAG_JAVA_CLASS,
	/* As TAG_JAVA_CLASS, followed by a method's name, whose text and length are in the next two arguments. */
	TAG_JAVA_METHOD,
};

struct span_rule {
	/* The name of the spans. */
	char name[256];
	/* Each probe is "PROVIDER:NAME". `end` may hold several, separated by `|`, and any of them ends the span. */
	char begin[256];
	char end[256];
	enum tag_form tag;
	/* Which arguments of the begin probe hold the tag and its length, counted from 0. */
	unsigned argument;
	unsigned length_argument;
};

/*
 * Parses an argument of --span-usdt. That is "NAME=PROVIDER:BEGIN,PROVIDER:END", optionally followed by ",tag=" and one
 * of "argN", "argN:int", "argN:argM" and "none". Further end probes follow the first as "|PROVIDER:END".
 */
struct error *span_rule_parse(const char *text, struct span_rule *rule);

/* Appends the built-in rules for CPython and HotSpot. */
void span_rules_add_runtimes(ARRAY(struct span_rule) *rules);

/*
 * Whether `wanted`, which is a rule's `begin` or `end`, names this probe. As in DTrace, a dash also matches two
 * underscores, so "query-start" matches "query__start".
 */
bool span_rule_matches_probe(const char *wanted, const char *provider, const char *name);

/* The first probe in `wanted` that is not among `full_names`, as a new string, or NULL if all of them are. */
char *span_rule_missing_probe(const char *wanted, ARRAY(char *const) full_names);

/* A message for the user if the rule's begin probe is known to miss a part of the program's work, or else NULL. */
const char *span_rule_caveat(const struct span_rule *rule);

/*
 * Fills in `site->parts` with where the BPF program finds the tag. `arguments` is the argument string of a begin probe.
 */
struct error *span_rule_locate_tag(const struct span_rule *rule, const char *arguments, struct probe_site *site);

/* The tag of a span whose text could not be read from the target's memory. */
#define UNREADABLE_TAG "[unreadable]"

/*
 * Makes the tag from a record of `size_bytes`. Returns a string of at most EVENT_TEXT_LIMIT bytes, which the caller
 * frees, or NULL if the span has no tag. A longer text is truncated, and ends in an ellipsis.
 */
char *span_rule_make_tag(const struct span_rule *rule, const struct tagged_span_record *record, size_t size_bytes);
