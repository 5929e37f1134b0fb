/* Writes the records of a jitdump file, as Linux's tools/perf/Documentation/jitdump-specification.txt lays them out. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <string.h>

struct dump_header {
	uint32_t magic, version, size_bytes, machine, padding, pid;
	uint64_t timestamp, flags;
};

struct dump_record {
	uint32_t type, size_bytes;
	uint64_t timestamp;
};

struct dump_code {
	uint32_t pid;
	uint64_t address;
	uint64_t size_bytes;
	uint64_t index;
};

struct dump_line {
	uint64_t address;
	uint32_t line, column;
	const char *file;
};

static inline struct dump_header dump_header_of(uint32_t pid)
{
	return (struct dump_header){ 0x4a695444, 1, sizeof(struct dump_header), .pid = pid };
}

static inline void dump_start_record(FILE *out, uint32_t type, size_t body_bytes, uint64_t timestamp)
{
	struct dump_record record = { type, sizeof(record) + body_bytes, timestamp };
	fwrite(&record, sizeof(record), 1, out);
}

/* The record has zeros in place of the code. */
static inline void dump_load(FILE *out, uint64_t timestamp, struct dump_code code, const char *name)
{
	uint64_t body[] = { code.pid, code.address, code.address, code.size_bytes, code.index };
	dump_start_record(out, 0, sizeof(body) + strlen(name) + 1 + code.size_bytes, timestamp);
	fwrite(body, sizeof(body), 1, out);
	fputs(name, out);
	for (uint64_t i = 0; i <= code.size_bytes; i++)
		fputc(0, out);
	fflush(out);
}

static inline void dump_move(FILE *out, uint64_t timestamp, struct dump_code code, uint64_t to)
{
	uint64_t body[] = { code.pid, to, code.address, to, code.size_bytes, code.index };
	dump_start_record(out, 1, sizeof(body), timestamp);
	fwrite(body, sizeof(body), 1, out);
	fflush(out);
}

static inline void dump_lines(FILE *out, uint64_t address, const struct dump_line *lines, size_t count)
{
	uint64_t body[] = { address, count };
	size_t body_bytes = sizeof(body);
	for (size_t i = 0; i < count; i++)
		body_bytes += 16 + strlen(lines[i].file) + 1;
	dump_start_record(out, 2, body_bytes, 0);
	fwrite(body, sizeof(body), 1, out);
	for (size_t i = 0; i < count; i++) {
		fwrite(&lines[i], 16, 1, out);
		fwrite(lines[i].file, strlen(lines[i].file) + 1, 1, out);
	}
}
