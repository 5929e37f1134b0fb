#include "query/goroutines/park_reason.h"

#include <string.h>

#include "base/array.h"
#include "base/memory.h"

/* The function that gives the reason is among this many of the innermost. */
#define SEARCHED_FRAME_COUNT 8

/* By the start of a function's name. Where several match, the earlier row is the more exact. */
static const struct {
	const char *function;
	struct park_reason reason;
} REASONS[] = {
	{ "runtime.gcParkAssist", { WAIT_OTHER, "the garbage collector (assist)", false } },
	{ "runtime.gcWaitOnMark", { WAIT_OTHER, "the garbage collector", false } },
	{ "runtime.netpollblock", { WAIT_IO, NETWORK_WAIT_OBJECT, false } },
	{ "runtime.selectgo", { WAIT_LOCK, "a select", false } },
	{ "runtime.block", { WAIT_LOCK, "a select", false } },
	{ "runtime.chanrecv", { WAIT_LOCK, "a channel receive", false } },
	{ "runtime.chansend", { WAIT_LOCK, "a channel send", false } },
	{ "time.Sleep", { WAIT_SLEEP, NULL, false } },
	{ "sync.(*Cond).", { WAIT_LOCK, "a sync.Cond", false } },
	{ "sync.(*WaitGroup).Wait", { WAIT_LOCK, "a sync.WaitGroup", true } },
	{ "sync.(*RWMutex).", { WAIT_LOCK, "a sync.RWMutex", true } },
	{ "sync.(*Mutex).", { WAIT_LOCK, "a sync.Mutex", true } },
	{ "runtime.gcStart", { WAIT_LOCK, "the garbage collector", true } },
	{ "runtime.semacquire", { WAIT_LOCK, "a semaphore", true } },
};

struct park_reason park_reason_of(const struct catalog *catalog, stack_id stack)
{
	AUTO_ARRAY(frame_id) frames = NULL;
	catalog_stack_frames(catalog, stack, &frames);
	for (size_t row = 0; row < COUNT_OF(REASONS); row++) {
		for (ptrdiff_t i = MAX(arrlen(frames) - SEARCHED_FRAME_COUNT, 0); i < arrlen(frames); i++) {
			function_id function = catalog_frame(catalog, frames[i])->function;
			const char *name = catalog_string(catalog, catalog_function(catalog, function)->name);
			if (!strncmp(name, REASONS[row].function, strlen(REASONS[row].function)))
				return REASONS[row].reason;
		}
	}
	return (struct park_reason){ .kind = WAIT_OTHER };
}
