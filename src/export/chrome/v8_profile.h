/*
 * Writes samples in the form of V8's CPU profiles, which is the only form in which Perfetto imports `P` events. Each
 * process has one profile. Its first event gives the start time. Each later event gives a sample as a call tree node
 * and the time since the previous sample, and defines the nodes that the process has not used before.
 */
#pragma once

#include "analysis/call_tree.h"
#include "base/json.h"

/* The `id` of every event of a profile. Perfetto tells the profiles apart by their pid. */
#define V8_PROFILE_ID "0x1"

struct v8_profiles;

/* The arguments must outlive the result. */
struct v8_profiles *v8_profiles_create(struct json *json, const struct call_tree *tree, const struct catalog *catalog);
void v8_profiles_free(struct v8_profiles *profiles);

bool v8_profile_has_started(const struct v8_profiles *profiles, uint32_t pid);

/* Each of these writes the member `data` of an event's `args`. `node` must not be the root of the tree. */
void v8_profile_write_start(struct v8_profiles *profiles, uint32_t pid);
void v8_profile_write_sample(struct v8_profiles *profiles, uint32_t pid, uint32_t node, uint64_t time_ns);
