/* Takes probes out of processes on a thread of its own, since the kernel needs tenths of a second for that. */
#pragma once

#include "base/array.h"
#include "capture/uprobes/attach.h"

struct probe_remover;

struct probe_remover *probe_remover_create(void);

/* Does all that is left to do first. */
void probe_remover_free(struct probe_remover *remover);

/* Takes over an array of links. */
void probe_remover_add_links(struct probe_remover *remover, ARRAY(struct probe_link) links);

/* Asks for uprobes_remove_inherited(). What the batch points to must outlive the remover. */
void probe_remover_add_inherited(struct probe_remover *remover, struct probe_batch batch);

/* Starts on what was added, unless the thread is still busy. Returns the first failure of the thread's earlier work. */
struct error *probe_remover_tick(struct probe_remover *remover);
