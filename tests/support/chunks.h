/* A recording taken apart, so that a test can damage or forge its chunks, and look at what comes of it. */
#pragma once

#include "base/array.h"
#include "recording/layout.h"
#include "recording/reader.h"

struct loose_chunk {
	struct chunk_header header;
	/* Where it lay in the file. */
	size_t start;
	size_t end;
	/* An array. */
	ARRAY(uint8_t) plain;
};

/* From an array of bytes to an array of chunks, and back. */
ARRAY(struct loose_chunk) chunks_unpack(ARRAY(const uint8_t) bytes);
ARRAY(uint8_t) chunks_pack(ARRAY(const struct loose_chunk) chunks);
void chunks_free(ARRAY(struct loose_chunk) chunks);
DEFINE_CLEANUP(struct loose_chunk *, chunks_free)

/* Fails the test if there is none. */
struct loose_chunk *chunks_find(ARRAY(struct loose_chunk) chunks, enum chunk_type type, uint32_t sequence);

/* An array of the events, each as a line with names in place of ids. Free it with strings_free(). */
ARRAY(char *) describe_events(struct recording *recording);
char *describe_event(const struct catalog *catalog, const struct event *event);

/* One line for each event, in short: "TIME THREAD WHAT". It lives until the program ends. */
const char *list_events(struct recording *recording);

/* An array of lines as one text, which lives until the program ends. */
const char *join_lines(ARRAY(char *const) lines);
