/* Helpers that build the programs in tests/workloads/symbols, and get expected values for them from binutils. */
#pragma once

#include "binary/functions.h"
#include "binary/symbols.h"
#include "tests/support/process.h"

/*
 * Runs a shell command in the scratch directory `name`, which is created if need be, and returns that directory's path.
 * In the command, $S is the path of tests/workloads/symbols.
 */
PRINTF_LIKE(2) const char *build_in(const char *name, const char *format, ...);

/* Fails the test if the file cannot be opened. The caller frees the result. */
struct binary *open_binary(const char *path);

/* The address and size of a symbol, according to nm. */
struct function_symbol nm_symbol(const char *path, const char *name);

/* A file's build id in hexadecimal, according to readelf. */
const char *readelf_build_id(const char *path);

/* The function names at an address, outermost first, joined by semicolons. */
const char *names_at(struct symbols *symbols, uint64_t address);

/* The search's notices since the last call, each on its own line. */
const char *notices_of(struct debug_search *search);

/*
 * Returns a socket that listens on the loopback interface, and sets the environment so that this program and its
 * children use it as their debuginfod server. Their cache is the scratch directory `cache_name`. Until the caller
 * accepts a connection, clients can connect but get no answer.
 */
int listen_as_debug_server(const char *cache_name);
