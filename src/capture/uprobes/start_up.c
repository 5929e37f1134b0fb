#include "capture/uprobes/start_up.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/memory.h"
#include "system/procfs.h"

#define START_UP_NS NS_PER_SECOND
#define START_UP_CPU_NS (START_UP_NS / 2)

static void add_word(struct remap_requests *requests, const char *word)
{
	requests->node |= strstr(word, "largepages") || strstr(word, "--env-file") || strstr(word, "-config-file");
	requests->library |= strstr(word, "HUGETLB_ELFMAP=") || strstr(word, "liblppreload");
}

struct remap_requests remap_requests_of_command(const char *const *command)
{
	struct remap_requests requests = { 0 };
	for (const char *const *word = command; word && *word; word++)
		add_word(&requests, *word);
	for (char **variable = environ; *variable; variable++)
		add_word(&requests, *variable);
	return requests;
}

/* False if there are none. */
static bool add_words_of(struct remap_requests *requests, uint32_t pid, const char *name)
{
	AUTO_FREE char *path = format_string("/proc/%u/%s", pid, name), *word = NULL;
	AUTO(fclose) FILE *file = fopen(path, "re");
	bool has_words = false;
	for (size_t capacity = 0; file && getdelim(&word, &capacity, '\0', file) > 0; has_words = true)
		add_word(requests, word);
	return has_words;
}

struct remap_requests remap_requests_of_process(uint32_t pid)
{
	struct remap_requests requests = { 0 };
	if (!add_words_of(&requests, pid, "cmdline"))
		requests.node = true;
	add_words_of(&requests, pid, "environ");
	return requests;
}

bool is_past_start_up(uint32_t pid, uint64_t since_ns)
{
	if (since_ns ? monotonic_ns() < since_ns + START_UP_NS
	             : clock_read_ns(CLOCK_REALTIME) < procfs_started_unix_ns(pid) + START_UP_NS)
		return false;
	/* The state follows the name, which is in parentheses. S is a sleep that the process chose, and Z its end. */
	AUTO_FREE char *status = read_kernel_file("/proc/%u/stat", pid);
	const char *name_end = status ? strrchr(status, ')') : NULL;
	if (!name_end || !name_end[1] || name_end[2] == 'S' || name_end[2] == 'Z')
		return true;
	clockid_t clock;
	return clock_getcpuclockid((pid_t)pid, &clock) != 0 || clock_read_ns(clock) >= START_UP_CPU_NS;
}
