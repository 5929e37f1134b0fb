/*
 * Recordings made by hand, through the real writer and reader.
 *
 *	AUTO(builder_free) struct builder *builder = builder_create();
 *	thread_id worker = builder_thread(builder, 10, 11, "worker");
 *	builder_span(builder, worker, "request", MS(1), MS(7));
 *	builder_samples(builder, worker, "main;handle;parse", MS(1), 6);
 *	struct recording *recording = builder_open(builder);
 *
 * A stack is written root first. A leading "[truncated]" makes it so, a name that ends in "_[k]" is in the kernel,
 * "outer>inner" is one location with an inlined call, and "name:12" gives a line. Other functions lie in the module
 * "/bin/app" and the file "app.c".
 */
#pragma once

#include "base/array.h"
#include "base/clock.h"
#include "recording/reader.h"
#include "recording/writer.h"

/* Rounded to the nearest nanosecond, and still a constant. */
#define MS(count) (((uint64_t)((count) * (double)NS_PER_MS * 2) + 1) / 2)

struct builder {
	struct catalog *catalog;
	struct writer *writer;
	/* Starts at 0, with the source "cpu-clock" at 1000 Hz, and ends cleanly at the last event. Change it freely. */
	struct session session;
	/* The file so far, as an array. */
	ARRAY(uint8_t) bytes;
	struct recording *recording;
};

struct builder *builder_create(void);
void builder_free(struct builder *builder);
DEFINE_CLEANUP(struct builder *, builder_free)

/* These ids are the builder's own. Those of the opened recording may differ. */
thread_id builder_thread(struct builder *builder, uint32_t pid, uint32_t tid, const char *name);
stack_id builder_stack(struct builder *builder, const char *stack);
site_id builder_site(struct builder *builder, const char *name);

/* Any event. `text_length` may be left 0. Waits and allocations turn the session's feature on. */
void builder_add(struct builder *builder, struct event event);

/* One sample, which stands for the millisecond of CPU time that ends at `time_ns`. */
void builder_sample(struct builder *builder, thread_id thread, const char *stack, uint64_t time_ns);

/* `count` milliseconds of CPU time from `start_ns` on, with a sample in the middle of each. */
void builder_samples(struct builder *builder, thread_id thread, const char *stack, uint64_t start_ns, size_t count);

void builder_wait(struct builder *builder, thread_id thread, const char *stack, enum wait_kind kind, uint64_t start_ns,
                  uint64_t end_ns);

/* `tag` may be NULL. */
void builder_begin(struct builder *builder, thread_id thread, const char *name, const char *tag, uint64_t time_ns);
void builder_end(struct builder *builder, thread_id thread, uint64_t time_ns);

/* Events of equal time keep the order of the calls: for spans that share an edge, use the two functions above. */
void builder_span(struct builder *builder, thread_id thread, const char *name, uint64_t start_ns, uint64_t end_ns);

/* Appends what has been added to `bytes`, as the recorder does each second. */
void builder_flush(struct builder *builder);

/* Ends the segment and begins another, with a new catalog: ids from before are void. */
void builder_next_segment(struct builder *builder);

/* Each ends the recording. The result of builder_open() belongs to the builder, and builder_save() returns `path`. */
struct recording *builder_open(struct builder *builder);
const char *builder_save(struct builder *builder, const char *path);
