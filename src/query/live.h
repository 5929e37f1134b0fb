/* The sampled allocations that had not been freed at some moment. A process's exit frees nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "recording/reader.h"

struct live_set;

/* `time_ns` counts from the start of the recording. */
struct live_set *live_set_at(struct recording *recording, uint64_t time_ns);
void live_set_free(struct live_set *set);

/* `ordinal` counts the recording's allocations from 0, and tells apart those that had the same address. */
bool live_set_has(struct live_set *set, uint32_t pid, uint64_t address, uint64_t ordinal);
