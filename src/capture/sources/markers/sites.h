/*
 * Resolves the addresses in a marker's record to a site: the marker's name, source file and line.
 *
 * A record holds only the addresses of its strings. They are read from the module's ELF file where possible, and not
 * from the target's memory, because the target may never have faulted in their pages, and may already have exited.
 */
#pragma once

#include "base/array.h"
#include "binary/binary.h"
#include "binary/source_frame.h"
#include "model/event.h"

struct code_file;

/* A name with more bytes than this is truncated, and ends in an ellipsis. */
#define MARKER_NAME_LIMIT 512

/* Once a set of sites uses about this much memory, its owner should replace it with a new set. */
#define MARKER_SITES_LIMIT_BYTES (8u << 20)

/*
 * The callbacks through which the decoding of markers reaches the rest of the recorder. Each call concerns the thread
 * whose batch is being decoded.
 */
struct marker_host {
	void *context;
	/* Returns the function that was mapped at `address` at `time_ns`. Its strings are valid until the next call. */
	struct source_frame (*name_function)(void *context, uint32_t pid, uint64_t address, uint64_t time_ns);
	/* Reads the thread's memory, and returns how many of the bytes could be read. */
	size_t (*read_memory)(void *context, uint64_t address, void *to, size_t size_bytes);
	/* Receives the name that the thread has given itself. The name does not end in NUL. */
	void (*name_thread)(void *context, const char *name, size_t length);
	/* Receives a decoded event. Its thread is not set, and its site is an id in marker_sites_catalog(). */
	void (*emit)(void *context, const struct event *event);
};

/* A module: an executable or library with markers, as loaded in one process. */
struct marker_module {
	const struct binary *binary;
	/* The load bias: an address in the process is the ELF address plus this. */
	uint64_t bias;
	/* The module's file if its records do not say which scopes are SPPERF_FUNCTION(), as in version 1. Else NULL.
	 */
	struct code_file *version_1_file;
};

/* What a string literal in a record is. */
enum literal_kind {
	LITERAL_NAME,
	/* The name of a scope without a tag. In version 1 of the protocol, it may come from SPPERF_FUNCTION(). */
	LITERAL_SCOPE_NAME,
	LITERAL_SIGNATURE,
};

/* The ELF address of a marker's "FILE:LINE" string, and the file that has it. */
struct marker_place {
	struct code_file *file;
	uint64_t address;
};

/* The modules that the addresses in one thread's records can point into. */
struct marker_address_space {
	uint32_t pid;
	/*
	 * Oldest first. Look-ups prefer the newest, since it may have replaced an older module at the same addresses.
	 */
	ARRAY(struct marker_module) modules;
};

/* A set of sites, with caches from addresses to those sites. */
struct marker_sites;

/* `host` must outlive the result. So must the binary and the file of every module in which the result looks up an
 * address. */
struct marker_sites *marker_sites_create(const struct marker_host *host);
void marker_sites_free(struct marker_sites *sites);

/*
 * Returns the catalog that the site ids refer to. It is separate from the recording's catalogs, so the ids stay valid
 * when the recording rotates to a new segment.
 */
const struct catalog *marker_sites_catalog(const struct marker_sites *sites);

/* Adds `module` to the address space as its newest, or moves it there. If there are too many, the oldest is dropped. */
void marker_address_space_add(struct marker_address_space *space, struct marker_module module);

/*
 * Selects the address space for the marker_sites_of_*() calls that follow. After any change to the space, select it
 * again before the next look-up.
 */
void marker_sites_select_space(struct marker_sites *sites, const struct marker_address_space *space);

/*
 * These three return the id of a site, which they add if it is new. The site's name is, in turn: a string literal at
 * `name_address` in the target; the given text; or the name of the function at `address`. `location_address` is the
 * address of the string "FILE:LINE" in the target, or 0.
 */
site_id marker_sites_of_literal(struct marker_sites *sites, uint64_t location_address, uint64_t name_address,
                                enum literal_kind kind);
site_id marker_sites_of_text(struct marker_sites *sites, uint64_t location_address, const char *name, size_t length);
site_id marker_sites_of_function(struct marker_sites *sites, uint64_t address, uint64_t time_ns);

/*
 * For a site that may come from SPPERF_FUNCTION() although its record does not say so: the place by which the function
 * that contains the marker can be found. For any other site, `file` is NULL.
 */
struct marker_place marker_sites_place(const struct marker_sites *sites, site_id id);

/* Copies the site `id` into the catalog `to`, where `marker` is its place or 0, and returns its id there. */
site_id marker_sites_export(const struct marker_sites *sites, site_id id, struct catalog *to, location_id marker);

/* Copies the site `id` of the set `from` into `sites`, and returns its id there. */
site_id marker_sites_copy(struct marker_sites *sites, const struct marker_sites *from, site_id id);

/* Whether the set has grown beyond MARKER_SITES_LIMIT_BYTES. */
bool marker_sites_are_full(const struct marker_sites *sites);
