/*
 * A span rule says which two USDT probes begin and end a span, and how the span's tag is made from the arguments of the
 * begin probe. Rules come from --span-usdt, or are built in for the runtimes that --runtime-spans knows.
 */
#pragma once

#include "base/array.h"
#include "capture/sources/probed/tag_rules.h"

/* Why a probe that has `is_wide` set (binary/elf/usdt.h) is refused. */
#define WIDE_PROBE_PROBLEM                                                                                             \
	"it is a five-byte no-op, where a probe can damage the target's stack (build it with a one-byte nop)"

struct span_rule {
	/* The name of the spans. */
	char name[256];
	/* Each probe is "PROVIDER:NAME". `end` may hold several, separated by `|`, and any of them ends the span. */
	char begin[256];
	char end[256];
	struct tag_rule tag;
};

/*
 * Parses an argument of --span-usdt. That is "NAME=PROVIDER:BEGIN,PROVIDER:END", optionally followed by ",tag=" and one
 * of "argN", "argN:int", "argN:int32", "argN:argM" and "none". Further end probes follow the first as "|PROVIDER:END".
 */
struct error *span_rule_parse(const char *text, struct span_rule *rule);

/* Appends the built-in rules for CPython, HotSpot and V8. */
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
