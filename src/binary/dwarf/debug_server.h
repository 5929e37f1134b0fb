/* Downloads debug files from the debuginfod servers in $DEBUGINFOD_URLS, through elfutils' client and its cache. */
#pragma once

#include "base/error.h"

/* How long a server may send nothing, and how long all downloads of this process may take together. */
#define DEBUG_SERVER_SILENCE_SECONDS 3
#define DEBUG_SERVER_TOTAL_SECONDS 30

struct debug_server;

struct debug_server *debug_server_create(void);
void debug_server_free(struct debug_server *server);

/*
 * Downloads the debug file with that build id, and sets `*path` to its path in the cache, which the caller frees.
 * Leaves `*path` unchanged, without an error, if no server is configured or none has the file. Fails if the servers
 * cannot be reached or take too long, or if SIGINT or SIGTERM is waiting for the calling thread, which is the main one.
 * After a failure the process makes no more requests: each debug_server returns that failure once, and from then on
 * does nothing and succeeds.
 */
struct error *debug_server_fetch(struct debug_server *server, const char *build_id, char **path);
