/* The names that threads have in Java. */
#pragma once

#include "base/map.h"
#include "model/thread_identity.h"
#include "runtime/hotspot/vm.h"

struct java_thread {
	/* The thread's id in our pid namespace. */
	uint32_t key;
	/* Its id in the JVM's pid namespace. */
	uint32_t inner_id;
	struct thread_identity identity;
	/* NULL until it has been read. Threads of the JVM itself, such as the collector's, have none. */
	char *name;
	uint64_t checked_ns;
	uint64_t check_interval_ns;
};

/* Starts as zeros. */
struct java_threads {
	MAP(struct java_thread) by_id;
	/* The addresses of the JavaThread objects by their inner ids, as of `listed_ns`. */
	MAP(struct {
		uint32_t key;
		uint64_t value;
	}) addresses;
	uint64_t listed_ns;
	/* The offsets of Thread.name, String.value and String.coder. */
	uint32_t name_offset, value_offset, coder_offset;
};

void java_threads_deinit(struct java_threads *threads);

/* NULL if the thread has no known name in Java. The result is valid until the next call. */
const char *java_threads_name(struct java_threads *threads, struct vm *vm, const struct thread_identity *identity);
