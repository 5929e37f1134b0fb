/* The record in which command_lines.bpf.c sends a command line. It is compiled both for BPF and for user space. */
#pragma once

#include "bpf/records.h"
#include "src/model/command_line_limits.h"

/* A target has started a program, by fork or by exec. The header names the main thread of that program. */
#define RECORD_COMMAND_LINE RECORD_TYPE(SOURCE_THREADS, 16)

struct command_line_record {
	struct record_header header;
	/* The size of `arguments`, or 0 if they were not in memory. */
	__u32 size_bytes;
	/* The arguments were too long, so bytes are missing after the first ARGUMENTS_HEAD_BYTES. */
	__u32 has_gap;
	/* Each argument ends in NUL, unless the process has overwritten it. */
	char arguments[];
};
