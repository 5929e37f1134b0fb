/* Describes the hops of a cause: the threads from the one that waited to the root. */
#pragma once

#include "analysis/explain/explanation.h"
#include "base/json.h"

/* What the thread of a hop was doing, such as "on CPU" or "waiting for thread io", as a new string. */
char *describe_hop_state(const struct catalog *catalog, const struct cause *cause, const struct cause_hop *hop);

/* A line that tells a part of a cause's path. */
struct path_line {
	char *text;
	/* The line begins a hop. Otherwise it adds a detail to the hop before it. */
	bool is_hop;
};

/* The lines that follow the statement of a cause. The caller frees them with path_lines_free(). */
ARRAY(struct path_line) describe_path(const struct catalog *catalog, const struct cause *cause);
void path_lines_free(ARRAY(struct path_line) lines);

/* Writes the hops as an array under `key`. */
void write_hops_json(struct json *json, const char *key, const struct catalog *catalog, const struct cause *cause);
