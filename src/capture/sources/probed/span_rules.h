/* Which pair of USDT probes makes a span, and how its tag is made: as --span-usdt says, or for a known runtime. */
#pragma once

#include <stddef.h>

#include "base/array.h"
#include "base/error.h"
#include "bpf/probe_records.h"

enum tag_form {
	TAG_NONE,
	/* The first argument, whenever it points at text. */
	TAG_TEXT_IF_ANY,
	/* Text that ends in NUL. */
	TAG_TEXT,
	/* Text whose length is in another argument. */
	TAG_COUNTED_TEXT,
	TAG_INTEGER,
	TAG_GENERATION,
	/* A flag: whether a collection is of the whole heap. */
	TAG_EXTENT,
	/* Counted text, with slashes between its packages. */
	TAG_JAVA_CLASS,
	/* The same, and the method's name in the next two arguments. */
	TAG_JAVA_METHOD,
};

struct span_rule {
	char name[256];
	/* "PROVIDER:NAME". */
	char begin[256];
	char end[256];
	enum tag_form tag;
	/* Of the begin probe, counted from 0. */
	unsigned argument;
	unsigned length_argument;
};

/* Takes "NAME=PROVIDER:BEGIN,PROVIDER:END", and then perhaps ",tag=" and "argN", "argN:int", "argN:argM" or "none". */
struct error *span_rule_parse(const char *text, struct span_rule *rule);

/* Appends those of the known runtimes to an array. */
void span_rules_add_runtimes(ARRAY(struct span_rule) *rules);

/* Whether a probe is the one that a rule names. As in DTrace, "query-start" is "query__start" too. */
bool span_rule_names(const char *wanted, const char *provider, const char *name);

/* Says where a begin probe with these arguments has the tag's parts. */
struct error *span_rule_locate_tag(const struct span_rule *rule, const char *arguments, struct probe_site *site);

/* What a tag is if its text could not be read. */
#define UNREADABLE_TAG "[unreadable]"

/* A new string of at most EVENT_TEXT_LIMIT bytes, or NULL for no tag. `size_bytes` is the record's. */
char *span_rule_make_tag(const struct span_rule *rule, const struct tagged_span_record *record, size_t size_bytes);
