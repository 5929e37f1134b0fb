/*
 * From the addresses in a span record to a site: a name, a file and a line. The strings are read from the module's
 * file, since the target may never have touched their pages, and may be gone.
 */
#pragma once

#include "base/array.h"
#include "binary/binary.h"
#include "model/event.h"

#define MARKER_NAME_LIMIT 512

/* Past about this much memory, the sites are to be replaced by a new set. */
#define MARKER_SITES_LIMIT_BYTES (8u << 20)

/* What decoding needs of the recorder. Every call is about the thread whose batch is being decoded. */
struct marker_host {
	void *context;
	/* A new string: the name of the function that starts at an address. */
	char *(*name_function)(void *context, uint32_t pid, uint64_t address, uint64_t time_ns);
	/* Returns how many of the bytes could be read. */
	size_t (*read_memory)(void *context, uint64_t address, void *to, size_t size_bytes);
	void (*name_thread)(void *context, const char *name, size_t length);
	/* The event has no thread. */
	void (*emit)(void *context, const struct event *event);
};

/* A file with markers, where one thread has it. */
struct marker_module {
	const struct binary *binary;
	/* From an ELF address to one in the process. */
	uint64_t bias;
};

/* What the addresses of one thread's records refer to. */
struct marker_space {
	uint32_t pid;
	/* An array. A later one may have replaced an earlier at the same addresses. */
	ARRAY(struct marker_module) modules;
};

struct marker_sites;

/* `host` must outlive the result, and so must every binary that it is shown. */
struct marker_sites *marker_sites_create(const struct marker_host *host);
void marker_sites_free(struct marker_sites *sites);

/* The ids of the sites belong to this catalog, which outlasts the segments of a recording. */
const struct catalog *marker_sites_catalog(const struct marker_sites *sites);

/* Makes `module` the newest of the space. */
void marker_space_announce(struct marker_space *space, struct marker_module module);

/* The look-ups that follow are in this space, which must not change meanwhile. */
void marker_sites_enter(struct marker_sites *sites, const struct marker_space *space);

/* `place` is the address of "FILE:LINE", or 0. */
site_id marker_sites_of_literal(struct marker_sites *sites, uint64_t place, uint64_t name_address);
site_id marker_sites_of_text(struct marker_sites *sites, uint64_t place, const char *name, size_t length);
site_id marker_sites_of_function(struct marker_sites *sites, uint64_t address, uint64_t time_ns);

/* Adds a site to another catalog, and returns its id there. */
site_id marker_sites_export(const struct marker_sites *sites, site_id id, struct catalog *to);

/* The id in `sites` for a site of another set. */
site_id marker_sites_copy(struct marker_sites *sites, const struct marker_sites *from, site_id id);

/* Whether MARKER_SITES_LIMIT_BYTES was passed. */
bool marker_sites_are_full(const struct marker_sites *sites);
