/*
 * Removes uprobes on a background thread. The kernel needs tenths of a second for each removal, and the recorder's
 * main thread must not wait that long.
 */
#pragma once

#include "base/array.h"
#include "capture/uprobes/attach.h"

struct probe_remover;

struct probe_remover *probe_remover_create(void);

/* First removes the links that are still queued, and waits for the background thread. */
void probe_remover_free(struct probe_remover *remover);

/* Queues links for removal, and takes over the array. */
void probe_remover_add_links(struct probe_remover *remover, ARRAY(struct probe_link) links);

/* Queues a call of uprobes_remove_inherited(). What the batch points to must outlive the remover. */
void probe_remover_add_inherited(struct probe_remover *remover, struct probe_batch batch);

/*
 * Starts the queued work, unless the background thread is still busy. Returns the first failure of the work that has
 * finished since the last call, or NULL.
 */
struct error *probe_remover_tick(struct probe_remover *remover);
