/*
 * Tells what a native function is to a language runtime. The runtime's ELF file may hold more than the interpreter:
 * Node's has OpenSSL, zlib and libuv, and a program that links a runtime statically has its own functions there.
 */
#pragma once

#include "model/catalog.h"

enum runtime_role {
	/* This includes the functions of a program that embeds a runtime. */
	RUNTIME_UNRELATED,
	/* The interpreter or the virtual machine itself. */
	RUNTIME_INTERPRETER,
	/* It shares its file with the interpreter, and has no name or a generic one. Its caller shows whose it is. */
	RUNTIME_UNDECIDED,
	/* It is part of the runtime, and not of its interpreter: the launcher, or Node's bindings and libraries. */
	RUNTIME_SUPPORT,
};

struct runtime_code {
	enum runtime_role role;
	enum language language;
	/* The file is the runtime's alone, and not that of a program that embeds it. */
	bool is_in_own_file;
};

struct runtime_code runtime_code_of(const struct catalog *catalog, const struct function *function);

/* Whether the path is that of glibc or musl. */
bool is_c_library(const char *path);
