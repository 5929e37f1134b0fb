/*
 * Fuzzes the reader of perf maps. The input is written to the map file in pieces, which the bytes 1 and 2 separate, and
 * an address is looked up after each piece. The byte 2 also empties the file, as a runtime does when it rewrites its
 * map.
 */
#include <fcntl.h>
#include <string.h>

#include "base/memory.h"
#include "runtime/perf_map/map_file.h"
#include "tests/fuzz/fuzz.h"

static void look_up(struct perf_map *map, uint64_t address)
{
	uint32_t generation = perf_map_generation(map, address, UINT64_MAX);
	perf_map_update(map);
	AUTO_FREE char *name = perf_map_name(map, address, generation);
	FUZZ_CHECK(!name || (*name && !strchr(name, '\n')));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size_bytes)
{
	AUTO_FREE char *path = format_string("/tmp/perf-%d.map", getpid());
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
	FUZZ_CHECK(fd >= 0);
	AUTO(perf_map_free) struct perf_map *map = perf_map_create(NULL, getpid(), 0);
	perf_map_update(map);
	unlink(path);

	for (size_t start = 0, end = 0; start < size_bytes; start = ++end) {
		while (end < size_bytes && bytes[end] != 1 && bytes[end] != 2)
			end++;
		FUZZ_CHECK(write(fd, bytes + start, end - start) >= 0);
		AUTO_FREE char *piece = format_string("%.*s", (int)(end - start), (const char *)bytes + start);
		look_up(map, strtoull(piece, NULL, 16));
		if (end < size_bytes && bytes[end] == 2)
			FUZZ_CHECK(ftruncate(fd, 0) == 0);
	}
	return 0;
}
