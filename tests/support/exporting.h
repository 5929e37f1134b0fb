/* Exports made in memory, recordings to make them from, and readers that hold them to their format's rules. */
#pragma once

#include "pprof.pb-c.h"
#include "query/query.h"
#include "tests/support/builder.h"
#include "tests/support/json.h"

/* It lives until the program ends. */
struct exported {
	const char *bytes;
	size_t size_bytes;
	/* One a line. */
	const char *notices;
};

struct exported export_as(struct recording *recording, const char *format, struct selection selection);
struct exported export_in_full(struct recording *recording, const char *format);

/* Fails on anything that makes speedscope reject a file. */
yajl_val parse_speedscope(const char *text);

/* The data in an HTML report, and the total of one of its lists of nodes and weights. */
yajl_val parse_report(const char *page);
double sum_of_weights(yajl_val pairs);

/* Fails on anything that pprof, Pyroscope or Parca would refuse in any profile, however small. */
const Pprof__Profile *parse_pprof(const void *gzipped, size_t size_bytes);

/* What is wrong with a profile, or NULL. */
const char *pprof_problem(const Pprof__Profile *profile);

/* NULL if it is not pprof in one gzip member. Free it with pprof__profile__free_unpacked(). */
Pprof__Profile *unpack_pprof(const void *gzipped, size_t size_bytes);

/* NULL if the sample has no such label. */
const char *pprof_label(const Pprof__Profile *profile, const Pprof__Sample *sample, const char *key);

/* A name that would break each format if it were not escaped, and the text that it should come out as. */
#define HOSTILE_NAME "</script><!--<img src=x onerror=alert(1)>]]>\"';\\ é\n\x1b[2J\xff"
#define HOSTILE_TEXT "</script><!--<img src=x onerror=alert(1)>]]>\"';\\ é\\n\\x1b[2J\\xff"

/* Uses it for the target, a thread, a function, a span, a tag, an async span, a mark and a counter. */
void add_hostile_names(struct builder *builder);

/* Markers, samples, waits and losses in no sensible order, with many ties. */
void add_random_events(struct builder *builder, unsigned seed, size_t count);

/*
 * On the thread "worker" (11), from 0 on and 50 ms apart: 100 spans "request" with 4 samples in "main;handle;parse".
 * Every 25th has 30 more in "main;handle;rehash".
 */
void add_requests(struct builder *builder);

/*
 * On the thread "t": 1 ms in "run", 2 ms on a lock in "lock", 3 ms asleep in "nap", two allocations of 4096 bytes in
 * "grow" of which one is freed, and 9 "cpu-migrations" in "move".
 */
void add_every_profile(struct builder *builder);
