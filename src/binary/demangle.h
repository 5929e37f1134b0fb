/* Turns the names in symbol tables into the names that the source code uses. Thread-safe. */
#pragma once

#include <stdbool.h>

/*
 * Installs the process's SIGVTALRM handler, which lets demangling give up on a name that takes too much CPU time. Call
 * it at start-up. While that handler is not the current one, names are demangled with no time limit and no signal is
 * sent, so a crafted name can keep the calling thread busy for ever.
 */
void demangle_install_handler(void);

/* Whether the name starts like a mangled C++ or Rust name. */
bool is_mangled(const char *symbol);

/*
 * The name as a profile shows it. C++ and Rust names are demangled, without parameters and without Rust's hash. All
 * names lose the suffixes that compilers and linkers add (`.cold`, `.isra.0`, `.llvm.123`, `@GLIBC_2.2.5`). A name that
 * is invalid, too long or too slow to demangle stays mangled. The result is truncated to 8 KiB; the caller frees it.
 */
char *demangle(const char *symbol);

/* Like demangle(), but keeps the parameters of a C++ function: `ns::f(int, char const*)`. */
char *demangle_with_parameters(const char *symbol);
