/*
 * Decodes the stack snapshots that BPF programs write (bpf/snapshot_format.h), and hands them to the ingest pipeline. A
 * decoder belongs to one draining thread.
 */
#pragma once

#include "bpf/snapshot_format.h"
#include "ingest/ingest.h"

struct stack_decoder;

/* `hints` has the programs' tables of stack hints. With `uses_frame_pointers`, snapshots hold only frame records. */
struct stack_decoder *stack_decoder_create(struct ingest *ingest, struct stack_hints *hints, bool uses_frame_pointers);

/* Accepts NULL. */
void stack_decoder_free(struct stack_decoder *decoder);

/*
 * Keeps a copy of a section that came in a record of its own. It is added to the snapshot whose record follows, and has
 * the time and the thread id of `header`.
 */
void stack_decoder_hold_section(struct stack_decoder *decoder, const struct record_header *header,
                                struct snapshot_section section);

/* Decodes the snapshot that follows a record of send_stack(). The result is valid until the decoder's next parse. */
struct raw_stack stack_decoder_parse(struct stack_decoder *decoder, const struct stack_record *record,
                                     size_t size_bytes);

/*
 * Calls ingest_add_stack() with the time and the thread of the record's header, and the snapshot's goroutine. `peer` is
 * the other thread that the event concerns, such as the waker of a wait, or NULL.
 */
void stack_decoder_add(struct stack_decoder *decoder, const struct record_header *header, const struct raw_stack *stack,
                       const struct thread_identity *peer, struct event event);
