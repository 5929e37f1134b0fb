#include "capture/uprobes/text_move_risk.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "system/procfs.h"

#define START_UP_NS NS_PER_SECOND
/* A process that is still runnable after START_UP_NS must have had this much CPU time, or it may have been starved. */
#define START_UP_CPU_NS (START_UP_NS / 2)
/* A library whose job is to move text is small. A larger one that replaces code is a compiler or a runtime. */
#define REMAPPING_LIBRARY_LIMIT_BYTES (1 << 20)

/* `word` is an argument, or an environment variable with its value. */
static void add_word(struct remap_requests *requests, const char *word)
{
	requests->node |= strstr(word, "largepages") || strstr(word, "--env-file") || strstr(word, "-config-file");
	requests->library |= strstr(word, "HUGETLB_ELFMAP=") || strstr(word, "liblppreload");
}

void text_move_risk_add_command(struct text_move_risk *risk, const char *const *command)
{
	for (const char *const *word = command; word && *word; word++)
		add_word(&risk->command_requests, *word);
	for (char **variable = environ; *variable; variable++)
		add_word(&risk->command_requests, *variable);
	risk->is_command_node = command && strncmp(path_basename(command[0]), "node", strlen("node")) == 0;
}

void text_move_risk_add_file(struct text_move_risk *risk, const struct binary *binary, uint64_t size_bytes)
{
	risk->has_remapping_library |= size_bytes < REMAPPING_LIBRARY_LIMIT_BYTES && is_shared_library(binary) &&
	                               classify_text_mover(binary) != MOVES_NO_TEXT;
}

/* Adds the NUL-separated words of /proc/PID/NAME. Returns false if that file is empty or cannot be read. */
static bool add_words_of(struct remap_requests *requests, uint32_t pid, const char *name)
{
	AUTO_FREE char *path = format_string("/proc/%u/%s", pid, name), *word = NULL;
	AUTO(fclose) FILE *file = fopen(path, "re");
	bool has_words = false;
	for (size_t capacity = 0; file && getdelim(&word, &capacity, '\0', file) > 0; has_words = true)
		add_word(requests, word);
	return has_words;
}

static struct remap_requests remap_requests_of_process(uint32_t pid)
{
	struct remap_requests requests = { 0 };
	/* The arguments cannot be read in the middle of an exec. The safe guess is that they have the option. */
	if (!add_words_of(&requests, pid, "cmdline"))
		requests.node = true;
	add_words_of(&requests, pid, "environ");
	return requests;
}

static bool library_may_move_text(const struct text_move_risk *risk)
{
	return risk->has_remapping_library || risk->command_requests.library;
}

/* Whether the file is Node.js, and nothing but its --use-largepages could move its text. */
static bool depends_on_node_option(const struct text_move_risk *risk, enum text_mover mover)
{
	return mover == MOVES_TEXT_ON_REQUEST && !library_may_move_text(risk);
}

bool text_may_move(const struct text_move_risk *risk, enum text_mover mover)
{
	return mover != MOVES_NO_TEXT || library_may_move_text(risk);
}

bool text_may_move_in_command(const struct text_move_risk *risk, enum text_mover mover)
{
	if (depends_on_node_option(risk, mover) && risk->is_command_node)
		return risk->command_requests.node;
	return text_may_move(risk, mover);
}

bool text_may_move_in_process(const struct text_move_risk *risk, enum text_mover mover, uint32_t pid)
{
	bool depends_on_option = depends_on_node_option(risk, mover);
	if (text_may_move(risk, mover) && !depends_on_option)
		return true;
	struct remap_requests requests = remap_requests_of_process(pid);
	return requests.library || (depends_on_option && requests.node);
}

bool is_past_start_up(uint32_t pid, uint64_t since_ns)
{
	if (since_ns ? monotonic_ns() < since_ns + START_UP_NS
	             : clock_read_ns(CLOCK_REALTIME) < procfs_started_unix_ns(pid) + START_UP_NS)
		return false;
	/* The state follows the name, which is in parentheses. S means a voluntary sleep, and Z a zombie. */
	AUTO_FREE char *status = read_kernel_file("/proc/%u/stat", pid);
	const char *name_end = status ? strrchr(status, ')') : NULL;
	if (!name_end || !name_end[1] || name_end[2] == 'S' || name_end[2] == 'Z')
		return true;
	clockid_t clock;
	return clock_getcpuclockid((pid_t)pid, &clock) != 0 || clock_read_ns(clock) >= START_UP_CPU_NS;
}
