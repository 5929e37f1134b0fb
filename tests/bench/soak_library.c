/* The library that soak_target.c keeps copying and loading. Each copy has a different path and build id. */
#include "tests/workloads/workload.h"

void work_in_library(uint64_t duration_us);

void work_in_library(uint64_t duration_us)
{
	spin_us(duration_us);
}
