/* Building the programs in tests/workloads/symbols, and asking binutils about them. */
#pragma once

#include "binary/functions.h"
#include "binary/symbols.h"
#include "tests/support/process.h"

/* Runs a command in a scratch folder of that name, with the sources' folder in $S. Returns the folder. */
PRINTF_LIKE(2) const char *build_in(const char *name, const char *format, ...);

/* Fails the test if it cannot. The caller frees the result. */
struct binary *open_binary(const char *path);

/* According to nm. */
struct function_symbol nm_symbol(const char *path, const char *name);

/* According to readelf. */
const char *readelf_build_id(const char *path);

/* The function names at an address, outermost first, joined by semicolons. */
const char *names_at(struct symbols *symbols, uint64_t address);

/* The notices since the last call, one a line. */
const char *notices_of(struct debug_search *search);

/*
 * Listens on the loopback interface, and makes that the debuginfod server of this program and its children, with a
 * scratch cache of that name. Until the caller accepts on the socket, clients connect and hear nothing.
 */
int listen_as_debug_server(const char *cache_name);
