/* The workload marked.c, built with the first released version of spperf.h. Every later spperf must record it. */
#include "../data/header-1/spperf.h"

#include "marked.c" /* NOLINT(bugprone-suspicious-include) */
