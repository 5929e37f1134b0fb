/*
 * Splits a recording into its chunks, so that a test can damage or forge them, and describes the events that a reader
 * gets.
 */
#pragma once

#include "base/array.h"
#include "recording/layout.h"
#include "recording/reader.h"

/* A decompressed chunk that a test may change. */
struct loose_chunk {
	struct chunk_header header;
	/* The offsets at which the chunk began and ended in the file. */
	size_t start;
	size_t end;
	ARRAY(uint8_t) plain;
};

/* These convert the bytes of a file to chunks and back. The caller frees the result. */
ARRAY(struct loose_chunk) chunks_unpack(ARRAY(const uint8_t) bytes);
ARRAY(uint8_t) chunks_pack(ARRAY(const struct loose_chunk) chunks);
void chunks_free(ARRAY(struct loose_chunk) chunks);
DEFINE_CLEANUP(struct loose_chunk *, chunks_free)

/* Fails the test if there is no chunk with this type and sequence number. */
struct loose_chunk *chunks_find(ARRAY(struct loose_chunk) chunks, enum chunk_type type, uint32_t sequence);

/* Describes each event in a line, with names in place of ids. The caller frees the lines with strings_free(). */
ARRAY(char *) describe_events(struct recording *recording);
char *describe_event(const struct catalog *catalog, const struct event *event);

/* One short line for each event: "TIME THREAD WHAT". The text lives until the program ends. */
const char *list_events(struct recording *recording);

/* Joins the lines into one text, which lives until the program ends. */
const char *join_lines(ARRAY(char *const) lines);
