/*
 * The recorder's notices that say that the samples do not represent the target. Unlike other notices, every command
 * that reads the recording shows them. They are recognized by how they begin, so these texts must never change.
 */
#pragma once

#include <stdbool.h>
#include <string.h>

#define NO_SAMPLES_PREFIX "no samples: "
#define CPU_TIME_MISMATCH_PREFIX "CPU time is off: "

static inline bool is_sampling_notice(const char *notice)
{
	return strncmp(notice, NO_SAMPLES_PREFIX, strlen(NO_SAMPLES_PREFIX)) == 0 ||
	       strncmp(notice, CPU_TIME_MISMATCH_PREFIX, strlen(CPU_TIME_MISMATCH_PREFIX)) == 0;
}
