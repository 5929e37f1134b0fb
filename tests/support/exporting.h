/*
 * Helpers for testing exports: they export to memory, build recordings to export, and parse and validate each format.
 */
#pragma once

#include "pprof.pb-c.h"
#include "query/query.h"
#include "tests/support/builder.h"
#include "tests/support/json.h"

/* The result of an export. Its memory lasts until the program ends. */
struct exported {
	const char *bytes;
	size_t size_bytes;
	/* The query's notices, one on each line. */
	const char *notices;
};

struct exported export_as(struct recording *recording, const char *format, struct selection selection);
struct exported export_in_full(struct recording *recording, const char *format);

/* Parses a speedscope file, and fails the test on anything that would make speedscope reject it. */
yajl_val parse_speedscope(const char *text);

/* Parse the JSON data of an HTML report, and sum the weights in one of its lists of (node, weight) pairs. */
yajl_val parse_report(const char *page);
double sum_of_weights(yajl_val pairs);

/* Parses a pprof file, and fails the test on anything that pprof, Pyroscope or Parca rejects regardless of size. */
const Pprof__Profile *parse_pprof(const void *gzipped, size_t size_bytes);

/* Describes why parse_pprof() would reject the profile, or returns NULL if the profile is valid. */
const char *pprof_problem(const Pprof__Profile *profile);

/*
 * Returns NULL unless the bytes are a pprof profile in one gzip member. Free it with pprof__profile__free_unpacked().
 */
Pprof__Profile *unpack_pprof(const void *gzipped, size_t size_bytes);

/* The value of the sample's label `key`, or NULL if the sample has no such label. */
const char *pprof_label(const Pprof__Profile *profile, const Pprof__Sample *sample, const char *key);

/* A name that would break every format if it were not escaped, and the text that a reader of the export should see. */
#define HOSTILE_NAME "</script><!--<img src=x onerror=alert(1)>]]>\"';\\ é\n\x1b[2J\xff"
#define HOSTILE_TEXT "</script><!--<img src=x onerror=alert(1)>]]>\"';\\ é\\n\\x1b[2J\\xff"

/*
 * Adds events that use HOSTILE_NAME for the target, a thread, a function, a span, a tag, an async span, a mark and a
 * counter.
 */
void add_hostile_names(struct builder *builder);

/* Adds `count` random markers, samples, waits and losses, in no meaningful order and with many equal timestamps. */
void add_random_events(struct builder *builder, unsigned seed, size_t count);

/*
 * Adds 100 spans "request" on the thread "worker" (tid 11), which start 50 ms apart from time 0. Each has 4 samples in
 * "main;handle;parse". Every 25th also has 30 samples in "main;handle;rehash".
 */
void add_requests(struct builder *builder);

/*
 * Adds data for every kind of profile on the thread "t": 1 ms of CPU time in "run", 2 ms on a lock in "lock", 3 ms
 * asleep in "nap", two allocations of 4096 bytes in "grow" of which one is freed, and 9 "cpu-migrations" in "move".
 */
void add_every_profile(struct builder *builder);
