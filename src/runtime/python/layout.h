/* Tells from the ELF file of a CPython interpreter which version it is, and how its structures are laid out. */
#pragma once

#include "binary/exports.h"
#include "model/python_frames.h"

struct python_build {
	struct python_layout layout;
	/* The ELF address of _PyRuntime. */
	uint64_t runtime;
	/* The ELF addresses of the interpreter loop, without the cold part that the compiler may have split off. */
	uint64_t loop_start;
	uint64_t loop_end;
};

/* Whether the file contains CPython, of whatever version. */
bool python_is_interpreter(const struct exports *exports);

/* Fails, with a message for the user, if the version or the kind of build is not supported. */
struct error *python_build_read(const struct binary *binary, struct python_build *build);
