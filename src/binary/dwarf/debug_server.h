/* Debug files from the debuginfod servers in $DEBUGINFOD_URLS, through elfutils' client and its cache. */
#pragma once

#include "base/error.h"

/* The longest that a server may send nothing, and the longest that all downloads may take together. */
#define DEBUG_SERVER_SILENCE_SECONDS 3
#define DEBUG_SERVER_TOTAL_SECONDS 30

struct debug_server;

struct debug_server *debug_server_create(void);
void debug_server_free(struct debug_server *server);

/*
 * Sets `*path` to a new string, or leaves it alone if no server is set or has the file. Fails at most once, when the
 * servers cannot be reached or take too long; after that they are not asked again.
 */
struct error *debug_server_fetch(struct debug_server *server, const char *build_id, char **path);
