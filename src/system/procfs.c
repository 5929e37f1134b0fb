#include "system/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/shortage.h"

DEFINE_CLEANUP(DIR *, closedir)

char *read_kernel_file(const char *path_format, ...)
{
	AUTO_FREE char *path = FORMAT_ARGUMENTS(path_format);
	AUTO(fclose) FILE *file = fopen_with_spares(path);
	AUTO_FREE char *text = NULL;
	size_t capacity = 0;
	if (!file || getdelim(&text, &capacity, '\0', file) < 0)
		return NULL;
	return TAKE(text);
}

struct error *procfs_check(void)
{
	char self[32] = "";
	if (readlink("/proc/self", self, sizeof(self) - 1) < 0 || strtol(self, NULL, 10) != getpid())
		return error_new(
			"/proc is missing, or belongs to another pid namespace (mount it: unshare --mount-proc)");
	return NULL;
}

/* The last number on the line of /proc/PID/status that `label` starts. */
static uint32_t last_number(const char *status, const char *label)
{
	const char *at = strstr(status, label);
	uint32_t number = 0;
	for (at = at ? at + strlen(label) : ""; *at == '\t';) {
		char *end;
		number = (uint32_t)strtoul(at + 1, &end, 10);
		at = end;
	}
	return number;
}

bool procfs_status(uint32_t id, struct process_status *status)
{
	AUTO_FREE char *text = read_kernel_file("/proc/%u/status", id);
	if (!text)
		return false;
	*status = (struct process_status){
		.pid = last_number(text, "\nTgid:"),
		.parent_pid = last_number(text, "\nPPid:"),
		.inner_pid = last_number(text, "\nNStgid:"),
		.is_zombie = strstr(text, "\nState:\tZ") && last_number(text, "\nThreads:") <= 1,
	};
	const char *name = text + strlen("Name:\t");
	snprintf(status->name, sizeof(status->name), "%.*s", (int)strcspn(name, "\n"), name);
	return true;
}

/* Numbers of fields of /proc/PID/stat, as proc(5) gives them. */
enum stat_field {
	NAME_FIELD = 2,
	FLAGS_FIELD = 9,
	START_TIME_FIELD = 22,
	STACK_START_FIELD = 28
};

/* The kernel's PF_FORKNOEXEC. */
#define FLAG_FORKED_WITHOUT_EXEC 0x40

/* Returns 0 if the process is gone. */
static uint64_t read_stat_field(uint32_t pid, enum stat_field wanted)
{
	AUTO_FREE char *text = read_kernel_file("/proc/%u/stat", pid);
	const char *at = text ? strrchr(text, ')') : NULL;
	for (unsigned field = NAME_FIELD; at && field < wanted; field++)
		at = strchr(at + 1, ' ');
	return at ? strtoull(at, NULL, 10) : 0;
}

uint64_t procfs_started_unix_ns(uint32_t pid)
{
	uint64_t since_boot_ns =
		read_stat_field(pid, START_TIME_FIELD) * (NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
	return since_boot_ns ? clock_read_ns(CLOCK_REALTIME) - clock_read_ns(CLOCK_BOOTTIME) + since_boot_ns : 0;
}

bool procfs_is_fork_of(uint32_t child, uint32_t parent)
{
	if (!(read_stat_field(child, FLAGS_FIELD) & FLAG_FORKED_WITHOUT_EXEC))
		return false;
	/* The start of the stack is random, so it differs for a process that has only adopted the child. */
	uint64_t stack_start = read_stat_field(child, STACK_START_FIELD);
	return stack_start && stack_start == read_stat_field(parent, STACK_START_FIELD);
}

static ARRAY(uint32_t) numbered_entries(const char *path)
{
	ARRAY(uint32_t) numbers = NULL;
	int fd = OPEN_WITH_SPARES(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	AUTO(closedir) DIR *directory = fd < 0 ? NULL : memory_or_exit(fdopendir(fd));
	for (const struct dirent *entry; directory && (entry = readdir(directory));) {
		uint32_t number = (uint32_t)strtoul(entry->d_name, NULL, 10);
		if (number)
			arrput(numbers, number);
	}
	return numbers;
}

ARRAY(uint32_t) procfs_processes(void)
{
	return numbered_entries("/proc");
}

ARRAY(uint32_t) procfs_threads(uint32_t pid)
{
	AUTO_FREE char *path = format_string("/proc/%u/task", pid);
	return numbered_entries(path);
}

static bool has_memory(uint32_t tid)
{
	AUTO_FREE char *pages = read_kernel_file("/proc/%u/statm", tid);
	return pages && pages[0] != '0';
}

uint32_t procfs_live_thread(uint32_t pid)
{
	if (has_memory(pid))
		return pid;
	AUTO_ARRAY(uint32_t) threads = procfs_threads(pid);
	FOR_EACH(tid, threads)
		if (has_memory(*tid))
			return *tid;
	return 0;
}

static bool has_prefix(const char *path, const char *prefix)
{
	return strncmp(path, prefix, strlen(prefix)) == 0;
}

bool mapping_is_memory(const struct kernel_mapping *mapping)
{
	const char *path = mapping->path;
	return !mapping->inode || has_prefix(path, "/memfd:") || has_prefix(path, "/dev/zero") ||
	       has_prefix(path, "/anon_hugepage") || has_prefix(path, "/SYSV");
}

bool mapping_may_be_memory(const struct kernel_mapping *mapping)
{
	return mapping_is_memory(mapping) || strstr(mapping->path, " (deleted)") ||
	       has_prefix(mapping->path, "/dev/hugepages") || has_prefix(mapping->path, "/dev/shm/");
}

/*
 * Parses a line "START-END rwxp OFFSET MAJOR:MINOR INODE PATH". Returns false if the mapping lacks `permission`. Every
 * mapping has the permission ' '.
 */
static bool parse_mapping(char *line, char permission, struct kernel_mapping *mapping)
{
	char *at;
	mapping->start = strtoull(line, &at, 16);
	mapping->end = strtoull(at + 1, &at, 16);
	if (!memchr(at, permission, strlen(" rwx")))
		return false;
	mapping->file_offset = strtoull(at + strlen(" rwxp"), &at, 16);
	mapping->inode = strtoull(strchrnul(at + 1, ' '), &at, 10);
	at[strcspn(at, "\n")] = '\0';
	mapping->path = at + strspn(at, " ");
	return true;
}

static bool visit_mappings_with(char permission, uint32_t tid,
                                void (*visit)(void *context, const struct kernel_mapping *mapping), void *context)
{
	AUTO_FREE char *path = format_string("/proc/%u/maps", tid);
	AUTO(fclose) FILE *file = fopen_with_spares(path);
	if (!file)
		return false;
	AUTO_FREE char *line = NULL;
	struct kernel_mapping mapping;
	for (size_t capacity = 0; getline(&line, &capacity, file) > 0;)
		if (parse_mapping(line, permission, &mapping))
			visit(context, &mapping);
	return true;
}

bool procfs_visit_mappings(uint32_t tid, void (*visit)(void *context, const struct kernel_mapping *mapping),
                           void *context)
{
	return visit_mappings_with('x', tid, visit, context);
}

bool procfs_visit_all_mappings(uint32_t tid, void (*visit)(void *context, const struct kernel_mapping *mapping),
                               void *context)
{
	return visit_mappings_with(' ', tid, visit, context);
}

struct inode_search {
	uint64_t address;
	uint64_t inode;
};

static void take_inode(void *context, const struct kernel_mapping *mapping)
{
	struct inode_search *search = context;
	if (search->address >= mapping->start && search->address < mapping->end)
		search->inode = mapping->inode;
}

uint64_t procfs_inode_at(uint32_t tid, uint64_t address, char permission)
{
	struct inode_search search = { .address = address };
	visit_mappings_with(permission, tid, take_inode, &search);
	return search.inode;
}

int procfs_open_memory(uint32_t tid, int mode)
{
	AUTO_FREE char *path = format_string("/proc/%u/mem", tid);
	int fd = open(path, mode | O_CLOEXEC);
	struct stat status;
	/* Without CAP_DAC_OVERRIDE only the file's owner may open it, so try again with the owner's uid. */
	if (fd < 0 && errno == EACCES && stat(path, &status) == 0) {
		uid_t own = (uid_t)setfsuid(status.st_uid);
		fd = open(path, mode | O_CLOEXEC);
		setfsuid(own);
	}
	return fd;
}
