/*
 * A goroutine has a stack, spans and waits of its own, and moves from thread to thread. So a query treats it as a
 * thread: the goroutine gets a row in the catalog's table of threads, and a scan moves its events there (router.h).
 * Nested spans, the wall profile and critical paths then work as they do for threads.
 *
 * In a process whose scheduler was probed, every goroutine that an event names gets a row. In other processes only
 * those do that have spans on their stacks, and requests stay with the threads that the recorder saw working for them.
 */
#pragma once

#include "recording/reader.h"

/* The only frame in the stack of a wait that was not recorded, but inferred from the lack of other events. */
#define NOT_RUNNING_FRAME_NAME "[goroutine not running]"

struct goroutines;

/* Reads the recording's events, and adds the rows to its catalog. Returns NULL at once if none can be needed. */
struct goroutines *goroutines_find(struct recording *recording);
void goroutines_free(struct goroutines *goroutines);

/* The row of the goroutine with that id in the process, or 0 if it has none. */
thread_id goroutines_row(const struct goroutines *goroutines, uint32_t pid, uint64_t id);

/* Whether the waits of the process's goroutines were recorded. */
bool goroutines_have_waits(const struct goroutines *goroutines, uint32_t pid);

/* Whether any goroutine's row is set in `threads`, which is indexed by thread id. */
bool goroutines_include_any(const struct goroutines *goroutines, const bool *threads);

/* Whether a row stands for a goroutine whose id is too large to be part of a tid. */
bool goroutines_have_wrapped_ids(const struct goroutines *goroutines);

/* The stack with NOT_RUNNING_FRAME_NAME. */
stack_id goroutines_not_running_stack(const struct goroutines *goroutines);

/* Whether any recorded program is written in Go. This works for recordings that name no goroutines too. */
bool catalog_has_go_code(const struct catalog *catalog);
