#include "capture/sources/goroutines/go_targets.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/text.h"
#include "binary/binary.h"
#include "capture/uprobes/expected_files.h"

static bool is_go_program(const char *path)
{
	AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
	AUTO(binary_free) struct binary *binary = NULL;
	if (fd >= 0)
		error_free(binary_open(fd, &binary));
	return binary && binary_is_go(binary);
}

bool has_go_target(ARRAY(const uint32_t) pids, const char *const *command)
{
	FOR_EACH(pid, pids) {
		AUTO_FREE char *path = format_string("/proc/%" PRIu32 "/exe", *pid);
		if (is_go_program(path))
			return true;
	}
	AUTO_FREE char *program = command ? find_program(command[0]) : NULL;
	return is_go_program(program);
}
