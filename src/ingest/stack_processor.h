/*
 * Processes one raw stack: unwinds it against the mappings that its process had at the event's time, merges in the
 * frames of language runtimes, and interns it in the sink. A processor holds caches, and so belongs to one thread.
 */
#pragma once

#include "ingest/sink.h"
#include "ingest/stack_event.h"
#include "ingest/table_loader.h"
#include "process/processes.h"

struct stack_processor;

struct stack_processor *stack_processor_create(struct processes *processes, struct table_loader *loader,
                                               struct runtime_settings runtimes, struct sink *sink);

/* Accepts NULL. */
void stack_processor_free(struct stack_processor *processor);

/*
 * Adds the event to the sink and returns NULL. But if the stack passes through a file that is not ready, it adds
 * nothing, and returns a new reference to that file. With `is_last_try` it truncates the stack at such a file instead,
 * and tells the user. Call it with no lock held.
 */
struct code_file *stack_processor_try(struct stack_processor *processor, const struct stack_event *event,
                                      bool is_last_try);
