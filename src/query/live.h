/*
 * The sampled allocations that had not been freed at a given time, for the live profile. What a process had not freed
 * when it exited still counts as live.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "recording/reader.h"

struct live_set;

/* Reads the recording up to `time_ns`, which counts from the start of the recording. */
struct live_set *live_set_at(struct recording *recording, uint64_t time_ns);
void live_set_free(struct live_set *set);

/* `ordinal` is the allocation's number among all in the recording, from 0. */
bool live_set_contains(const struct live_set *set, uint64_t ordinal);
