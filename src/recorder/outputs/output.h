/* One way of keeping a recording. Each has a file in this folder, and keeping.c drives those that are asked for. */
#pragma once

#include "ingest/totals.h"
#include "recorder/outputs/outputs.h"

/* A member with no comment is as its namesake in keeping.h or sink_output. The first three are required. */
struct keeper_type {
	/* It sets `*keeper` even if it fails. */
	struct error *(*create)(const struct keeping_settings *settings, const struct user *user, void **keeper);
	void (*free)(void *keeper);
	struct error *(*write)(void *keeper, const uint8_t *bytes, size_t size_bytes);
	/* Also for the cuts that another keeper asked for. */
	struct error *(*end_segment)(void *keeper, const struct session *session);
	void (*observe)(void *keeper, const struct catalog *catalog, const struct event *event);
	struct error *(*start)(void *keeper, uint64_t now_ns);
	/* A new string. */
	char *(*describe)(const void *keeper);
	void (*request)(void *keeper);
	/* The cut that it wants now, and gets. The last one was made at `last_cut_ns`. */
	enum rotation_kind (*step)(void *keeper, uint64_t now_ns, uint64_t last_cut_ns);
	struct error *(*finish)(void *keeper, const struct totals *totals);
	/* After every finish(): what may take long, and so ends early at a repeated signal to the recorder. */
	struct error *(*deliver)(void *keeper, struct recorder *recorder);
};

extern const struct keeper_type file_keeper, flight_keeper, rotating_keeper, pushing_keeper;

/* The first of `due_ns`, `due_ns + interval_ns` and so on that lies after `now_ns`. */
static inline uint64_t next_due_ns(uint64_t due_ns, uint64_t interval_ns, uint64_t now_ns)
{
	return due_ns > now_ns ? due_ns : now_ns + interval_ns - (now_ns - due_ns) % interval_ns;
}
