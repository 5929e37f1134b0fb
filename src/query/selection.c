#include "query/selection.h"

const char *const pick_names[PICK_END] = { "all", "slowest", "fastest", "median", "latest", "p95", "p99" };

bool pick_is_single(enum pick pick)
{
	return pick != PICK_ALL && pick != PICK_P95 && pick != PICK_P99;
}
