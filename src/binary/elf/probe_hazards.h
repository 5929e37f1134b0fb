/*
 * Guesses, from a native binary's imports and code, whether the program does things that restrict where and when
 * uprobes can safely be set in it.
 */
#pragma once

#include "binary/binary.h"

/*
 * To get huge pages, some programs copy their code (their text) to anonymous memory at the same address. The copy keeps
 * the breakpoints of any uprobes, but the kernel no longer recognizes them, so the first hit kills the process with
 * SIGTRAP.
 */
enum text_mover {
	MOVES_NO_TEXT,
	/* The file has code that puts executable memory at a fixed address. */
	MAY_MOVE_TEXT,
	/* The file is Node.js, which moves its text only when it is run with --use-largepages. */
	MOVES_TEXT_ON_REQUEST,
};

/* This may read all of the file's code. */
enum text_mover classify_text_mover(const struct binary *binary);

/* Whether the file is a dynamically linked program that imports nothing to start a process or end its main thread. */
bool is_single_process_program(const struct binary *binary);

/* Whether the file imports symbols and names no program interpreter. So the C library, which names one, is excluded. */
bool is_shared_library(const struct binary *binary);

/* Whether the file's read-only data contains the text. This may read all of that data. */
bool binary_has_text(const struct binary *binary, const char *text);
