#include "binary/kallsyms.h"

#include <errno.h>
#include <linux/bpf.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/map.h"
#include "base/shortage.h"

/* The file gives no sizes, so a function is taken to end at the next symbol, and to be no larger than this. */
#define FUNCTION_LIMIT_BYTES (256 << 10)

/* The kernel needs tens of milliseconds to produce the file, so the delay before each further read doubles. */
#define FIRST_REREAD_DELAY_NS NS_PER_SECOND
#define LONGEST_REREAD_DELAY_NS (16 * NS_PER_SECOND)

#define NO_NAME UINT32_MAX

struct kernel_symbol {
	uint64_t address;
	/* The offset of the symbol's name in `names`, or NO_NAME for data. */
	uint32_t name;
	/* Among the symbols at one address, the highest rank gives the name. Rank 0 means that it is not a function. */
	uint32_t rank;
};

struct kallsyms {
	char *path;
	/* Sorted by address. The last element is a sentinel, which only marks the end of the last symbol. */
	ARRAY(struct kernel_symbol) entries;
	ARRAY(char) names;
	/* The address range of the kernel's built-in code, whose symbols never change. */
	uint64_t text_start, text_end;
	uint64_t read_at_ns, reread_delay_ns;
	/* The result of hash_loaded_code() at the last read. */
	uint64_t loaded_code;
};

struct kallsyms *kallsyms_create(const char *path)
{
	struct kallsyms *kallsyms = NEW(struct kallsyms);
	kallsyms->path = copy_string(path);
	return kallsyms;
}

void kallsyms_free(struct kallsyms *kallsyms)
{
	if (!kallsyms)
		return;
	arrfree(kallsyms->entries);
	arrfree(kallsyms->names);
	free(kallsyms->path);
	free(kallsyms);
}

/* Whether the symbol only marks the start or end of a section, as `__sched_text_start` does. */
static bool is_section_boundary(const char *name)
{
	if (name[0] != '_')
		return false;
	const char *last_word = strrchr(name, '_');
	return strcmp(name, "_etext") == 0 || strcmp(name, "_einittext") == 0 ||
	       (strncmp(name, "__", 2) == 0 && strstr(name, "_text_") &&
	        (strcmp(last_word, "_start") == 0 || strcmp(last_word, "_end") == 0));
}

/* Prefers names with fewer leading underscores, and then global symbols. */
static uint32_t rank_of(char type, const char *name)
{
	if (!strchr("tTwW", type) || is_section_boundary(name))
		return 0;
	return 2 * (16 - MIN(strspn(name, "_"), 15)) + (type == 'T');
}

/* A line is "ADDRESS TYPE NAME". For a module's symbol, a tab and "[MODULE]" follow. */
static void parse_line(struct kallsyms *kallsyms, char *line)
{
	char *rest;
	struct kernel_symbol entry = { .address = strtoull(line, &rest, 16), .name = arrlenu(kallsyms->names) };
	if (!entry.address || strnlen(rest, 4) < 4)
		return;
	char *name = rest + 3;
	name[strcspn(name, "\t\n")] = '\0';
	if (strcmp(name, "_stext") == 0)
		kallsyms->text_start = entry.address;
	else if (strcmp(name, "_etext") == 0)
		kallsyms->text_end = entry.address;
	/* These symbols name the padding before each function. It never runs, and they make up half of the file. */
	if (strncmp(name, "__pfx_", 6) == 0)
		return;
	entry.rank = rank_of(rest[1], name);
	size_t size_bytes = strlen(name) + 1;
	if (entry.rank || is_section_boundary(name))
		memcpy(arraddnptr(kallsyms->names, size_bytes), name, size_bytes);
	else
		entry.name = NO_NAME;
	arrput(kallsyms->entries, entry);
}

static int compare_best_last(const void *left_entry, const void *right_entry)
{
	const struct kernel_symbol *left = left_entry, *right = right_entry;
	if (left->address != right->address)
		return COMPARE(left->address, right->address);
	return left->rank != right->rank ? COMPARE(left->rank, right->rank) : COMPARE(left->name, right->name);
}

/*
 * A hash of the running kernel's modules and of the ids of its BPF programs, which changes when either is loaded. It is
 * 0 if they cannot be listed, or if the symbols are from another file. It takes a thousandth of the time of a read.
 */
static uint64_t hash_loaded_code(const struct kallsyms *kallsyms)
{
	/* A seccomp filter may kill the process for calling bpf(). */
	if (strcmp(kallsyms->path, "/proc/kallsyms") != 0 || prctl(PR_GET_SECCOMP) != 0)
		return 0;
	uint64_t hash = 1;
	union bpf_attr program;
	memset(&program, 0, sizeof(program));
	for (; syscall(SYS_bpf, BPF_PROG_GET_NEXT_ID, &program, sizeof(program)) == 0;
	     program.start_id = program.next_id)
		hash = hash_bytes(&program.next_id, sizeof(program.next_id), hash);
	if (errno != ENOENT)
		return 0;
	AUTO(fclose) FILE *modules = fopen_with_spares("/proc/modules");
	if (!modules && errno != ENOENT)
		return 0;
	/* A line has a module's name, its size, how often it is in use, and last its address. */
	AUTO_FREE char *line = NULL;
	for (size_t capacity = 0; modules && getline(&line, &capacity, modules) > 0;) {
		const char *address = strstr(line, " 0x") ?: "";
		hash = hash_bytes(address, strlen(address), hash_bytes(line, strcspn(line, " "), hash));
	}
	return hash;
}

static void read_symbols(struct kallsyms *kallsyms)
{
	kallsyms->reread_delay_ns = kallsyms->read_at_ns ? MIN(2 * kallsyms->reread_delay_ns, LONGEST_REREAD_DELAY_NS)
	                                                 : FIRST_REREAD_DELAY_NS;
	kallsyms->read_at_ns = monotonic_ns();
	uint64_t loaded_code = hash_loaded_code(kallsyms);
	if (loaded_code && loaded_code == kallsyms->loaded_code)
		return;
	AUTO(fclose) FILE *file = fopen_with_spares(kallsyms->path);
	if (!file)
		return;
	kallsyms->loaded_code = loaded_code;
	ARRAY_CLEAR(kallsyms->entries);
	ARRAY_CLEAR(kallsyms->names);
	AUTO_FREE char *line = NULL;
	for (size_t capacity = 0; getline(&line, &capacity, file) > 0;)
		parse_line(kallsyms, line);
	ARRAY_SORT(kallsyms->entries, compare_best_last);
	arrput(kallsyms->entries, ((struct kernel_symbol){ .address = UINT64_MAX }));
}

static int compare_with_extent(const void *wanted, const void *candidate)
{
	uint64_t address = *(const uint64_t *)wanted;
	const struct kernel_symbol *entry = candidate;
	return address < entry[0].address ? -1 : address >= entry[1].address;
}

bool kallsyms_available(struct kallsyms *kallsyms)
{
	if (!kallsyms->read_at_ns)
		read_symbols(kallsyms);
	return arrlen(kallsyms->entries) > 1;
}

const char *kallsyms_find(struct kallsyms *kallsyms, uint64_t address)
{
	if (!kallsyms_available(kallsyms))
		return NULL;
	bool may_be_new = address < kallsyms->text_start || address >= kallsyms->text_end;
	if (may_be_new && monotonic_ns() - kallsyms->read_at_ns > kallsyms->reread_delay_ns)
		read_symbols(kallsyms);
	const struct kernel_symbol *entry = bsearch(&address, kallsyms->entries, arrlenu(kallsyms->entries) - 1,
	                                            sizeof(*entry), compare_with_extent);
	return entry && entry->rank && address - entry->address < FUNCTION_LIMIT_BYTES ? kallsyms->names + entry->name
	                                                                               : NULL;
}

/* In a kernel that was built with ThinLTO, a static function may be named "NAME.llvm.HASH". */
static bool is_symbol_of(const char *symbol, const char *name)
{
	static const char suffix[] = ".llvm.";
	size_t length = strlen(name);
	return strncmp(symbol, name, length) == 0 &&
	       (!symbol[length] || strncmp(symbol + length, suffix, strlen(suffix)) == 0);
}

bool kallsyms_find_extent(struct kallsyms *kallsyms, const char *name, uint64_t *start, uint64_t *end)
{
	if (!kallsyms_available(kallsyms))
		return false;
	for (const struct kernel_symbol *entry = kallsyms->entries; entry->address != UINT64_MAX; entry++) {
		if (entry->name == NO_NAME || !is_symbol_of(kallsyms->names + entry->name, name))
			continue;
		*start = entry->address;
		while (entry->address == *start)
			entry++;
		*end = *start + MIN(entry->address - *start, FUNCTION_LIMIT_BYTES);
		return true;
	}
	return false;
}
