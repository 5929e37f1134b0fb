/*
 * Predicts whether a process is about to move a file's text to huge pages. The process would copy any breakpoints with
 * the text, and die at the first one that it hits (see binary/elf/probe_hazards.h). Programs do this only while they
 * start up, so the prediction goes by their files, their arguments and environment, and their age.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "binary/elf/probe_hazards.h"

/* The kinds of text move that the arguments and the environment of a process ask for. */
struct remap_requests {
	/* Node.js's --use-largepages, or a settings file that may contain that option. */
	bool node;
	/* libhugetlbfs, or the preloaded library of iodlr. Both move the text of other files. */
	bool library;
};

/* What is known about the targets as a whole. Starts as all zeros. */
struct text_move_risk {
	/* A target has a library that seems to move the text of other files. */
	bool has_remapping_library;
	/* What the launched command asks for, if there is one. */
	struct remap_requests command_requests;
	/* The launched command is Node.js itself, and not a wrapper that might add --use-largepages. */
	bool is_command_node;
};

/* `command` ends in NULL. It is about to be launched, and will inherit the recorder's environment. */
void text_move_risk_add_command(struct text_move_risk *risk, const char *const *command);

/* Checks whether a file that has nothing to probe is a library that moves the text of other files. */
void text_move_risk_add_file(struct text_move_risk *risk, const struct binary *binary, uint64_t size_bytes);

/* In the functions below, `mover` is what classify_text_mover() says of the file to be probed. */

/* Whether any process may move the file's text. If so, system-wide probes in the file are unsafe. */
bool text_may_move(const struct text_move_risk *risk, enum text_mover mover);

/* Whether the launched command may move the file's text. It is judged before the command has run. */
bool text_may_move_in_command(const struct text_move_risk *risk, enum text_mover mover);

/* Whether a process that has mapped the file itself, and not inherited it by fork, may move its text. */
bool text_may_move_in_process(const struct text_move_risk *risk, enum text_mover mover, uint32_t pid);

/*
 * Whether a process has finished starting up, and so will not move its text any more. That is assumed a second after
 * `since_ns`, or after the start of the process if that is 0, unless the process was kept from running meanwhile.
 */
bool is_past_start_up(uint32_t pid, uint64_t since_ns);
