/*
 * Reads the batches of span records that the markers' BPF program puts into their ring. It drains the ring on a thread
 * of its own, keeps the decoding state of each thread that sends batches, and answers threads that ask for a clock.
 */
#pragma once

#include "capture/sources/markers/mailbox.h"
#include "ingest/sink.h"
#include "process/processes.h"
#include "symbolize/elf_symbolizer.h"

/* The longest that a thread writes records without firing its probe: SPAN_LEASE_TICKS of the slowest clock. */
#define MARKER_LEASE_NS UINT64_C(10000000)

/* The most files with markers in one recording. */
#define MARKER_FILE_LIMIT 4096

/* The markers of one protocol version in one file. The cookie of their probes holds the index of this struct. */
struct marked_file {
	struct code_file *file;
	/* The ELF address of the state that spperf.h keeps for each module. */
	uint64_t state_address;
	bool is_version_2;
	/* The process that loaded the file during the recording, before the file had a probe. Otherwise 0. */
	uint32_t first_pid;
};

struct marker_reader_settings {
	/* These two decide the size of the ring, and are as in struct capture_options. */
	uint64_t buffer_bytes;
	bool is_low_memory;
	/* For symbolizing the functions of -finstrument-functions. */
	struct elf_symbolizer_settings symbols;
};

struct collector;
struct marker_reader;

/* Creates the ring, and starts the thread. The collector must be loaded. */
struct error *marker_reader_create(struct collector *collector, struct processes *processes, struct sink *sink,
                                   struct marker_reader_settings settings, struct marker_recorder recorder,
                                   struct marker_reader **out);
void marker_reader_free(struct marker_reader *reader);
DEFINE_CLEANUP(struct marker_reader *, marker_reader_free)

/*
 * Describes the file with this index. Call it before the file's probes are attached. The file must outlive the reader.
 */
void marker_reader_set_file(struct marker_reader *reader, size_t index, struct marked_file file);

/* Tells the user that the file's code ran before it had a probe, so that its first markers may be missing. */
void marked_file_notice_late(struct sink *sink, const struct code_file *file);

/*
 * Drains the ring, and then reads the records that threads still hold in their own buffers: those of all threads, or
 * only those of the threads that have gone idle.
 */
void marker_reader_collect(struct marker_reader *reader, bool from_all_threads);

/* Ends the draining thread, and collects from all threads for the last time. */
void marker_reader_stop(struct marker_reader *reader);

/*
 * Drops the state of the ended threads of a process, or of all processes if `pid` is 0. Tells the user if the last
 * batch of such a thread never arrived.
 */
void marker_reader_forget(struct marker_reader *reader, uint32_t pid);
