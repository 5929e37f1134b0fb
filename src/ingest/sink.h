/*
 * Where every source puts its events. Behind it, threads of its own symbolize and write, so that neither ever holds up
 * the draining of a ring.
 */
#pragma once

#include "bpf/records.h"
#include "capture/options.h"
#include "ingest/totals.h"
#include "process/code_file.h"

struct sink;

/* For sources, from any thread, without the lock. */

void sink_count_loss(struct sink *sink, enum loss_kind kind, enum loss_cause cause, uint64_t count);

/* Says a line to the user and keeps it in the recording; the same line only once. */
PRINTF_LIKE(2) void sink_notice(struct sink *sink, const char *format, ...);

/* The same for a line which says that events are missing and cannot be counted. It rules out "nothing lost". */
PRINTF_LIKE(2) void sink_notice_loss(struct sink *sink, const char *format, ...);

void sink_note_multiplexing(struct sink *sink, uint32_t source);

/* For sources, between sink_lock() and sink_unlock(). Hold the lock for a batch of events, and briefly. */

/* The catalog is that of the current segment. Unlocking begins a new segment if that catalog has grown too large. */
struct catalog *sink_lock(struct sink *sink);
void sink_unlock(struct sink *sink);

/* Ids may be kept from one lock to the next for as long as this stays the same. Never 0. */
uint64_t sink_segment_number(const struct sink *sink);

thread_id sink_thread(struct sink *sink, const struct thread_identity *identity);

/* Gives a thread a name in place of the kernel's. Later segments have it too, until it is forgotten. */
void sink_name_thread(struct sink *sink, const struct thread_identity *identity, const char *name, size_t length);
void sink_forget_thread_name(struct sink *sink, const struct thread_identity *identity);

/* `address` is an ELF address, or the true one for JIT code and the kernel. It is symbolized in the background. */
location_id sink_location(struct sink *sink, struct code_file *file, uint64_t address, uint32_t generation);

/* Whether sink_add() would keep an event of that time. If not, the event needs no stack and no thread. */
bool sink_would_keep(const struct sink *sink, uint64_t time_ns);

/* An event from before the start or after the end is dropped. */
void sink_add(struct sink *sink, const struct event *event);

/* For the capture, on the main thread. */

struct sink *sink_create(const struct capture_options *options, const struct sink_output *output);

/* `settle` adds the events that are held back elsewhere. sink_rotate() and sink_close() call it first. NULL for none.
 */
void sink_set_settler(struct sink *sink, void (*settle)(void *context, bool is_last), void *context);

/* Events count from the session's start on. */
void sink_start(struct sink *sink, const struct session *session);

/* That start, or UINT64_MAX before sink_start(). */
uint64_t sink_start_ns(struct sink *sink);

/* Lets the output have them. It does nothing the second time. */
struct error *sink_open_output(struct sink *sink);

void sink_rotate(struct sink *sink, bool ends_file);

/* Events from after this moment are dropped. */
void sink_end(struct sink *sink);

/* The last event has been added. */
void sink_close(struct sink *sink);

/* As capture_await_output(), capture_skip_names(), capture_output_error() and capture_totals(). */
double sink_await_output(struct sink *sink, uint64_t timeout_ns);
void sink_skip_names(struct sink *sink);
struct error *sink_output_error(struct sink *sink);
void sink_totals(struct sink *sink, struct totals *totals);

void sink_free(struct sink *sink);
