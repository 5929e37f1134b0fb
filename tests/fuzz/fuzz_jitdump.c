/*
 * Fuzzes the reader of jitdump files. The input is written to the file in three pieces. After each, the first words of
 * the piece are looked up as addresses, since some of them are the addresses in its records.
 */
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "runtime/perf_map/jitdump.h"
#include "tests/fuzz/fuzz.h"

#define LOOK_UP_LIMIT 256

static void look_up(struct jitdump *dump, uint64_t address)
{
	uint32_t observation = jitdump_observe(dump, address, monotonic_ns()).observation;
	struct jitdump_name name;
	if (!observation || jitdump_name(dump, observation, true, &name) != JITDUMP_NAMED)
		return;
	FUZZ_CHECK(*name.function && !name.file == !name.line);
	free(name.function);
	free(name.file);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size_bytes)
{
	AUTO_FREE char *path = format_string("/tmp/jit-%d.dump", getpid());
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	FUZZ_CHECK(fd >= 0);
	struct jit_code *jit = jit_code_create();
	jit_code_add_dump(jit, path, size_bytes % 2);
	jit->since_ns = 500;
	struct jitdump *dump = jitdump_create(jit, NULL, (struct process_identity){ .inner_pid = 42 }, SIZE_MAX);
	jitdump_update(dump);
	unlink(path);

	for (size_t piece = 0; piece < 3; piece++) {
		size_t start = size_bytes * piece / 3, end = size_bytes * (piece + 1) / 3;
		FUZZ_CHECK(write(fd, bytes + start, end - start) >= 0);
		jitdump_update(dump);
		for (size_t at = start; at + sizeof(uint64_t) <= end && at < start + LOOK_UP_LIMIT; at++) {
			uint64_t address;
			memcpy(&address, bytes + at, sizeof(address));
			look_up(dump, address);
		}
	}
	jitdump_free(dump);
	jit_code_free(jit);
	return 0;
}
