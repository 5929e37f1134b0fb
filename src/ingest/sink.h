/*
 * The sink is where every event source puts its events. It holds them in segments, each with a catalog of its own, and
 * starts a new segment when the catalog reaches its share of memory. Other threads symbolize the segments
 * (symbolization.h) and write them out (flusher.h), so that neither job delays the draining of a ring.
 */
#pragma once

#include "base/notices.h"
#include "ingest/memory_plan.h"
#include "ingest/sink_output.h"
#include "ingest/totals.h"
#include "model/thread_identity.h"
#include "process/code_file.h"

struct program_table;
struct sink;

/* Any thread may call the following functions, without holding the sink's lock. */

void sink_count_loss(struct sink *sink, enum loss_kind kind, enum loss_cause cause, uint64_t count);

/* Shows a message to the user, and stores it in the recording. A repeated message is dropped. */
PRINTF_LIKE(2) void sink_notice(struct sink *sink, const char *format, ...);

/* Passes each line of `notices` to sink_notice(), and empties the list. */
void sink_take_notices(struct sink *sink, struct notices *notices);

/*
 * Like sink_notice(), for events that are missing and cannot be counted. It also counts a LOSS_UNCOUNTED, so that no
 * report claims that nothing was lost.
 */
PRINTF_LIKE(2) void sink_notice_loss(struct sink *sink, const char *format, ...);

/*
 * Stores a warning about the samples (see model/sampling_notice.h) in the current segment only. The user sees the first
 * few of a run at once. Those that come after sink_end() go into the totals instead, for the summary.
 */
PRINTF_LIKE(2) void sink_warn(struct sink *sink, const char *format, ...);

/* Notes that the kernel multiplexed the perf event with that index in the session, so that its counts are scaled. */
void sink_note_multiplexing(struct sink *sink, uint32_t source);

/* When the recording started, or UINT64_MAX before sink_start(). */
uint64_t sink_start_ns(struct sink *sink);

/* The totals of the whole run so far. Call totals_deinit() on them. */
void sink_totals(struct sink *sink, struct totals *totals);

/* Call the following functions between sink_lock() and sink_unlock(). Hold the lock briefly, for a batch of events. */

/*
 * Returns the catalog of the current segment. If the unwritten segments have used up their memory, it first waits up to
 * 0.5 s for the output to free some.
 */
struct catalog *sink_lock(struct sink *sink);

/* Like sink_lock(), but never waits for memory. It is for callers that add no event. */
struct catalog *sink_lock_at_once(struct sink *sink);

/* Starts a new segment if the current catalog has grown too large. */
void sink_unlock(struct sink *sink);

/* The number of the current segment, never 0. Ids from the catalog stay valid until this number changes. */
uint64_t sink_segment_number(const struct sink *sink);

/* Returns the thread's id in the current catalog, and updates its name. */
thread_id sink_thread(struct sink *sink, const struct thread_identity *identity);

/*
 * Like sink_thread(), but names the thread only if it has no name yet. It is for identities whose name may be older
 * than one that the sink already has.
 */
thread_id sink_find_thread(struct sink *sink, const struct thread_identity *identity);

/* Like sink_thread(), for a thread that exits. Its earlier records, which may still come, do not change its name. */
thread_id sink_exiting_thread(struct sink *sink, const struct thread_identity *identity);

/* Like sink_thread(), but for the rest of the segment the thread has `name`, unless the user has chosen another. */
thread_id sink_runtime_thread(struct sink *sink, const struct thread_identity *identity, const char *name);

/* Replaces the kernel's name for a thread, in this segment and in all later ones until the name is forgotten. */
void sink_name_thread(struct sink *sink, const struct thread_identity *identity, const char *name, size_t length);
void sink_forget_thread_name(struct sink *sink, const struct thread_identity *identity);

/*
 * Returns the id of a location, and queues it for symbolization if it is new. `address` is an ELF address, or the
 * process's own address for JIT code and the kernel.
 */
location_id sink_location(struct sink *sink, struct code_file *file, uint64_t address, uint32_t generation);

/* Whether sink_add() would keep an event of that time. If not, the caller need not intern its stack or thread. */
bool sink_would_keep(const struct sink *sink, uint64_t time_ns);

/*
 * Adds an event to the current segment. An event from before the recording's start or after its end is dropped. If the
 * unwritten segments have used up their memory, the event is dropped and counted as lost.
 */
void sink_add(struct sink *sink, const struct event *event);

/* The following functions are for the owner of the sink, on the main thread. */

struct sink *sink_create(struct memory_plan memory, const struct sink_output *output);

/*
 * From now on, each thread gets its command line from the returned table. The sink owns the table, which may be used
 * only between sink_lock() and sink_unlock().
 */
struct program_table *sink_keep_command_lines(struct sink *sink);

/* Starts the recording with a copy of `session`. Events are kept from its `start_ns` on. */
void sink_start(struct sink *sink, const struct session *session);

/* Ends the current segment and starts the next. With `ends_file`, the old one is marked as having ended cleanly. */
void sink_rotate(struct sink *sink, bool ends_file);

/* Ends the recording now. Events from before this moment may still be added. */
void sink_end(struct sink *sink);

/* Closes the last segment, after the last event has been added. Calling it again does nothing. */
void sink_close(struct sink *sink);

/* The threads that symbolize and write must have ended. */
void sink_free(struct sink *sink);
