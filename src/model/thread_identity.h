/* How the kernel identifies a thread. BPF programs write this struct, so it has fixed sizes and no padding. */
#pragma once

#include <stdint.h>

struct thread_identity {
	/* Tells apart threads that had the same tid, and one thread before and after exec. */
	uint64_t start_time;
	uint32_t pid;
	uint32_t tid;
	/* The kernel's name for the thread, ending in NUL. */
	char name[16];
};
