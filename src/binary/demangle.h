/* Turns the names in symbol tables into the names that the source code uses. Thread-safe. */
#pragma once

#include <stdbool.h>

/*
 * Installs the process's SIGVTALRM handler, which lets demangling give up on a name that takes too much CPU time. Call
 * it at start-up. While that handler is not the current one, names are demangled with no time limit and no signal is
 * sent, so a crafted name can keep the calling thread busy for ever.
 */
void demangle_install_handler(void);

/* Whether the name starts like a mangled C++, Rust or D name. */
bool is_mangled(const char *symbol);

/*
 * The name as a profile shows it. C++, Rust and D names are demangled, without parameters and without Rust's hash. All
 * names lose the suffixes that compilers and linkers add (`.cold`, `.isra.0`, `.llvm.123`, `@GLIBC_2.2.5`). A name that
 * is invalid, too long or too slow to demangle stays mangled. The result is truncated to 8 KiB; the caller frees it.
 */
char *demangle(const char *symbol);

/* Like demangle(), but keeps the parameters of a C++ or D function: `ns::f(int, char const*)`. */
char *demangle_with_parameters(const char *symbol);

/*
 * A name that tells the function from others for which demangle() gives the same: the name with its parameters, or that
 * of a Rust closure with its hash. NULL if the symbol holds no such name.
 */
char *demangle_long(const char *symbol);

/*
 * Turns GNAT's `shop__basket__weigh` into `shop.basket.weigh`, and its overload `shop__basket__weigh__2` into
 * `shop.basket.weigh#2`. A name in C can look the same, so demangle() does not do this, and the caller must know that
 * the function is in Ada. The caller frees the result.
 */
char *demangle_ada(const char *symbol);
