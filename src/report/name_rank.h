/* Judges from a function's name how much it tells about a call path, so that a shortened path can keep the best. */
#pragma once

#include <stdbool.h>

/* From the least telling to the most. */
enum name_rank {
	/* An address without a symbol, such as `postgres+0x1234`, or a placeholder such as `[truncated]`. */
	RANK_UNNAMED,
	/* Waiting or dispatching that might serve any purpose, such as `WaitLatch` or `PyObject_Call`. */
	RANK_GENERIC,
	RANK_LIBRARY,
	RANK_OWN,
};

/* `is_library` says that the function is known not to be the application's own. */
enum name_rank name_rank_of(const char *name, bool is_library);
