/* From the records of bpf/span_edges.h to events. Thread-safe. */
#pragma once

#include "bpf/probe_records.h"
#include "ingest/sink.h"

struct span_edges;

struct span_edges *span_edges_create(struct sink *sink);
void span_edges_free(struct span_edges *edges);

/* `tag` may be NULL. */
void span_edges_add(struct span_edges *edges, const struct span_record *record, const char *name, const char *tag);

/*
 * Between these two calls the probes of a process, or with a pid of 0 of all, are being replaced, and fire only in
 * part. The edges from that time are dropped, and no span that began before it is paired with an end after it.
 */
void span_edges_pause(struct span_edges *edges, uint32_t pid);
void span_edges_resume(struct span_edges *edges);
