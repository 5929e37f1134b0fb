/* Whether a process may be about to move its text (see binary/elf/probe_hazards.h), judged by its settings and its age.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What the arguments and the environment of a process ask for. */
struct remap_requests {
	/* Node.js's --use-largepages, or a file of settings that may have it. */
	bool node;
	/* libhugetlbfs or iodlr's preloaded library, which move the text of other files. */
	bool library;
};

/* For a command, ending in NULL, that will inherit our environment. */
struct remap_requests remap_requests_of_command(const char *const *command);

/* `node` is also true if they cannot be read, as in the middle of an exec. */
struct remap_requests remap_requests_of_process(uint32_t pid);

/*
 * Programs move their text before they begin their work. A process is taken to be past that when a second has gone by
 * since `since_ns`, or with 0 since its start, and it was not kept from running meanwhile.
 */
bool is_past_start_up(uint32_t pid, uint64_t since_ns);
