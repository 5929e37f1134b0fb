/* The ring of span batches, the thread that drains it, and the streams of the threads that write to it. */
#pragma once

#include "capture/source.h"
#include "capture/sources/markers/mailbox.h"
#include "process/code_file.h"

/* The longest that a thread writes records without firing its probe: SPAN_LEASE_TICKS of the slowest clock. */
#define MARKER_LEASE_NS UINT64_C(10000000)

/* The most files with markers in one recording. */
#define MARKER_FILE_LIMIT 4096

/* The markers of one version in one file. Its index is in the cookie of its probe. */
struct marked_file {
	struct code_file *file;
	/* Of the module's state, in the file's terms. */
	uint64_t state_address;
	bool is_version_2;
	/* The process that loaded it during the recording, before it had a probe; or 0. */
	uint32_t first_pid;
};

struct marker_reader;

struct error *marker_reader_create(const struct capture_parts *parts, struct marker_recorder recorder,
                                   struct marker_reader **out);
void marker_reader_free(struct marker_reader *reader);
DEFINE_CLEANUP(struct marker_reader *, marker_reader_free)

/* Describes the file with this index, before its probes are attached. The code file must outlive the reader. */
void marker_reader_set_file(struct marker_reader *reader, size_t index, struct marked_file file);

/* Tells the user that the file ran before it had a probe. */
void marked_file_notice_late(const struct capture_parts *parts, const struct code_file *file);

/* Takes what is in the ring, and the records that idle threads, or else all, have not handed over. */
void marker_reader_collect(struct marker_reader *reader, bool from_all_threads);

/* Ends the draining thread, and collects for the last time. */
void marker_reader_stop(struct marker_reader *reader);

/* Drops what is left of the ended threads of a process, or with 0 of all, and says if their last batches never came. */
void marker_reader_forget(struct marker_reader *reader, uint32_t pid);
