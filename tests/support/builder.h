/*
 * Builds small recordings for tests, through the real writer and reader.
 *
 *	AUTO(builder_free) struct builder *builder = builder_create();
 *	thread_id worker = builder_thread(builder, 10, 11, "worker");
 *	builder_span(builder, worker, "request", MS(1), MS(7));
 *	builder_samples(builder, worker, "main;handle;parse", MS(1), 6);
 *	struct recording *recording = builder_open(builder);
 *
 * A stack is written outermost frame first. A leading "[truncated]" makes it a truncated stack, "outer>inner" is one
 * location with an inlined call, and "name:12" gives a line number. A name that ends in "_[k]" is in the kernel, and
 * all other functions are in the module "/bin/app" and the source file "app.c", except that a name of the C or
 * C++ library, such as "pthread_mutex_lock" or "std::copy", has no source file. tests/support/language_stacks.h
 * has macros for frames in other modules.
 */
#pragma once

#include "base/array.h"
#include "base/clock.h"
#include "recording/reader.h"
#include "recording/writer.h"

/* Converts milliseconds to the nearest nanosecond. It can be used in a static initializer. */
#define MS(count) (((uint64_t)((count) * (double)NS_PER_MS * 2) + 1) / 2)

/* In a stack, this puts a location's module after its names, and optionally its source file after that. */
#define BUILDER_IN "\x1f"

struct builder {
	struct catalog *catalog;
	struct writer *writer;
	/*
	 * By default the session starts at 0, samples "cpu-clock" at 1000 Hz, and ends cleanly at the last event. Tests
	 * may change it.
	 */
	struct session session;
	/* The bytes of the file so far. */
	ARRAY(uint8_t) bytes;
	struct recording *recording;
};

struct builder *builder_create(void);
void builder_free(struct builder *builder);
DEFINE_CLEANUP(struct builder *, builder_free)

/* These return ids in the builder's catalog. The ids in the opened recording may differ. */
thread_id builder_thread(struct builder *builder, uint32_t pid, uint32_t tid, const char *name);
stack_id builder_stack(struct builder *builder, const char *stack);
site_id builder_site(struct builder *builder, const char *name);

/*
 * Adds any event. `text_length` may be left 0. A wait or an allocation also sets the matching feature in the session.
 */
void builder_add(struct builder *builder, struct event event);

/* Adds one sample, which stands for the millisecond of CPU time that ends at `time_ns`. */
void builder_sample(struct builder *builder, thread_id thread, const char *stack, uint64_t time_ns);

/* Adds `count` milliseconds of CPU time from `start_ns` on, with a sample in the middle of each. */
void builder_samples(struct builder *builder, thread_id thread, const char *stack, uint64_t start_ns, size_t count);

void builder_wait(struct builder *builder, thread_id thread, const char *stack, enum wait_kind kind, uint64_t start_ns,
                  uint64_t end_ns);

/* `tag` may be NULL. */
void builder_begin(struct builder *builder, thread_id thread, const char *name, const char *tag, uint64_t time_ns);
void builder_end(struct builder *builder, thread_id thread, uint64_t time_ns);

/*
 * Adds a begin and its end. Events with equal times keep the order of the calls, so use builder_begin() and
 * builder_end() for nested spans that begin or end at the same time.
 */
void builder_span(struct builder *builder, thread_id thread, const char *name, uint64_t start_ns, uint64_t end_ns);

/* Appends everything added so far to `bytes`, as the recorder's periodic flush does. */
void builder_flush(struct builder *builder);

/* Ends the segment and begins another with a new catalog, so earlier ids become invalid. */
void builder_next_segment(struct builder *builder);

/* Both of these end the recording. The builder owns the result of builder_open(), and builder_save() returns `path`. */
struct recording *builder_open(struct builder *builder);
const char *builder_save(struct builder *builder, const char *path);
