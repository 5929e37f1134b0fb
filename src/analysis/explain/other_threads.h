/* Chooses the functions whose bursts (see bursts.h) coincide with slow periods more than chance explains. */
#pragma once

#include "analysis/explain/bursts.h"
#include "analysis/explain/coincidences.h"

/* Returns them, strongest first. The caller frees the array, and each element with other_thread_deinit(). */
ARRAY(struct other_thread) other_threads_find(const struct bursts *bursts);
