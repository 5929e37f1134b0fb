/* What a file's code may do that decides where and when it can be probed. Both are guesses from a native binary. */
#pragma once

#include "binary/binary.h"

/*
 * Some programs copy their code to anonymous memory at the same address, to get huge pages. The copy has the probes'
 * breakpoints, which the kernel no longer recognizes, so the first one that is hit kills the process with SIGTRAP.
 */
enum text_mover {
	MOVES_NO_TEXT,
	/* It has code that puts executable memory at a fixed address. */
	MAY_MOVE_TEXT,
	/* It is Node.js, which moves its text only with --use-largepages. */
	MOVES_TEXT_ON_REQUEST,
};

/* It may read all of the file's code. */
enum text_mover classify_text_mover(const struct binary *binary);

/* Whether it is a dynamically linked program that imports no function to start a process or end its main thread. */
bool is_lone_program(const struct binary *binary);

bool is_shared_library(const struct binary *binary);
