/* Frames that stand for no code, such as "[not sampled]". Queries add them to the catalog of a recording. */
#pragma once

#include "model/catalog.h"

/* The stack of `caller`, which may be 0, with one more frame that has this name. */
stack_id add_placeholder(struct catalog *catalog, stack_id caller, const char *name);
