/* The program `marked`, built with the first header that was released. It must record for good. */
#include "../data/header-1/spperf.h"

#include "marked.c" /* NOLINT(bugprone-suspicious-include) */
