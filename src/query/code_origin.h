/*
 * Tells the application's own functions from library code.
 *
 * The function's module decides first, and then its source file, since library code is in the application's module
 * when it is inlined or linked statically. A name counts only for a function that has no source file, and only if the
 * language of its module reserves that name for the standard library. Whatever is left is the application's.
 *
 * language_origin.h has the rules for Python, Java and JavaScript. If a program has no code outside the packages that
 * pip or npm installed, it is one of them, and so all but the well-known ones count as the application's.
 */
#pragma once

#include "model/catalog.h"

enum code_origin {
	/* The program, wherever it is installed, with its private libraries, its plug-ins and its JIT code. */
	ORIGIN_APPLICATION,
	/*
	 * A third-party library: a shared library in the system's library directories, a header under /usr/include, or
	 * a package that Cargo, Go, Conan, vcpkg, pip or npm downloaded, or a well-known library on the JVM.
	 */
	ORIGIN_DEPENDENCY,
	/* The kernel, the vDSO, the dynamic loader, the C library, or a language's standard library and runtime. */
	ORIGIN_SYSTEM,
};

/* Classifies the functions of one catalog, and remembers the results. */
struct code_origins;

/* The catalog must outlive the result. It is not read until the first call of code_origin_of(). */
struct code_origins *code_origins_create(const struct catalog *catalog);
void code_origins_free(struct code_origins *origins);
DEFINE_CLEANUP(struct code_origins *, code_origins_free)

enum code_origin code_origin_of(struct code_origins *origins, function_id function);

/* The innermost frame of the stack that is not in ORIGIN_SYSTEM code, or 0 if there is none. */
frame_id innermost_frame_outside_system(struct code_origins *origins, stack_id stack);
