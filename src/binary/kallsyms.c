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

/* With CONFIG_KALLSYMS_ALL, up to two thirds of the file are data symbols, which follow the built-in code. */
enum coverage {
	BUILT_IN_CODE,
	WHOLE_FILE
};

/* The result of one read of the file. After the read, only `unread` and `user_count` change. */
struct kallsyms_table {
	char *path;
	/* Sorted by address. The last element is a sentinel, which only marks the end of the last symbol. */
	ARRAY(struct kernel_symbol) entries;
	ARRAY(char) names;
	/* The address range of the kernel's built-in code, whose symbols never change. */
	uint64_t text_start, text_end;
	/* The read stopped at the end of the built-in code. */
	bool is_partial;
	/* The file at the point where a partial read stopped, or NULL. */
	FILE *unread;
	/* The result of hash_loaded_code() before the read. */
	uint64_t loaded_code;
	unsigned user_count;
};

struct kallsyms {
	char *path;
	/* NULL until the file has been read. */
	struct kallsyms_table *table;
	uint64_t read_at_ns;
	/* 0 while the table is partial or was read by another instance, so that it is replaced as soon as necessary. */
	uint64_t reread_delay_ns;
};

/* Guards `latest_table`, and `unread` and `user_count` of every table. */
static pthread_mutex_t sharing_lock = PTHREAD_MUTEX_INITIALIZER;
/* The table that was read last, for as long as it has a user. */
static struct kallsyms_table *latest_table;

/* Returns the table that another instance has read from `path`, or NULL. */
static struct kallsyms_table *share_table(const char *path)
{
	LOCK_SCOPE(&sharing_lock);
	if (!latest_table || strcmp(latest_table->path, path) != 0)
		return NULL;
	latest_table->user_count++;
	return latest_table;
}

static void release_table(struct kallsyms_table *table)
{
	LOCK_SCOPE(&sharing_lock);
	if (!table || --table->user_count)
		return;
	if (latest_table == table)
		latest_table = NULL;
	if (table->unread)
		fclose(table->unread);
	arrfree(table->entries);
	arrfree(table->names);
	free(table->path);
	free(table);
}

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
	release_table(kallsyms->table);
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
	if ((type != 't' && type != 'T' && type != 'w' && type != 'W') || is_section_boundary(name))
		return 0;
	size_t underscore_count = name[0] == '_' ? strspn(name, "_") : 0;
	return 2 * (16 - MIN(underscore_count, 15)) + (type == 'T');
}

/* Parses lower-case hexadecimal digits. strtoull() would take as long as all the rest of the parsing. */
static uint64_t parse_address(char *text, char **rest)
{
	uint64_t address = 0;
	for (; (*text >= '0' && *text <= '9') || (*text >= 'a' && *text <= 'f'); text++)
		address = address << 4 | (*text <= '9' ? *text - '0' : *text - 'a' + 10);
	*rest = text;
	return address;
}

/* A line is "ADDRESS TYPE NAME". For a module's symbol, a tab and "[MODULE]" follow. */
static void parse_line(struct kallsyms_table *table, char *line)
{
	char *rest;
	struct kernel_symbol entry = { .address = parse_address(line, &rest), .name = arrlenu(table->names) };
	if (!entry.address || strnlen(rest, 4) < 4)
		return;
	char *name = rest + 3;
	/* These symbols name the padding before each function. It never runs, and they make up half of the file. */
	if (strncmp(name, "__pfx_", 6) == 0)
		return;
	size_t size_bytes = strcspn(name, "\t\n") + 1;
	name[size_bytes - 1] = '\0';
	entry.rank = rank_of(rest[1], name);
	if (name[0] == '_' && strcmp(name, "_stext") == 0)
		table->text_start = entry.address;
	else if (name[0] == '_' && strcmp(name, "_etext") == 0)
		table->text_end = entry.address;
	if (entry.rank || is_section_boundary(name))
		memcpy(arraddnptr(table->names, size_bytes), name, size_bytes);
	else
		entry.name = NO_NAME;
	arrput(table->entries, entry);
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

/* The built-in symbols come first and in the order of their addresses, so only the others need a full sort. */
static void sort_entries(ARRAY(struct kernel_symbol) entries)
{
	size_t count = arrlenu(entries), sorted_count = 1;
	for (; sorted_count < count && entries[sorted_count - 1].address <= entries[sorted_count].address;
	     sorted_count++) {
		struct kernel_symbol entry = entries[sorted_count];
		size_t position = sorted_count;
		for (; position && compare_best_last(&entries[position - 1], &entry) > 0; position--)
			entries[position] = entries[position - 1];
		entries[position] = entry;
	}
	if (sorted_count >= count)
		return;
	AUTO_ARRAY(struct kernel_symbol) others = NULL;
	size_t other_count = count - sorted_count;
	memcpy(arraddnptr(others, other_count), entries + sorted_count, other_count * sizeof(*entries));
	ARRAY_SORT(others, compare_best_last);
	while (other_count) {
		bool takes_sorted =
			sorted_count && compare_best_last(&entries[sorted_count - 1], &others[other_count - 1]) > 0;
		entries[--count] = takes_sorted ? entries[--sorted_count] : others[--other_count];
	}
}

/* Returns the file that was left open after a partial read, or NULL. Only one caller gets it. */
static FILE *take_unread(struct kallsyms_table *table)
{
	LOCK_SCOPE(&sharing_lock);
	return table ? TAKE(table->unread) : NULL;
}

static void copy_symbols(struct kallsyms_table *table, const struct kallsyms_table *partial)
{
	size_t count = arrlenu(partial->entries) - 1, name_bytes = arrlenu(partial->names);
	memcpy(arraddnptr(table->entries, count), partial->entries, count * sizeof(*partial->entries));
	memcpy(arraddnptr(table->names, name_bytes), partial->names, name_bytes);
	table->text_start = partial->text_start;
	table->text_end = partial->text_end;
}

/* Adds the symbols from the file's current position on. Closes the file, or stores it in the table. */
static void fill_table(struct kallsyms_table *table, FILE *file, enum coverage coverage)
{
	AUTO_FREE char *line = NULL;
	for (size_t capacity = 0; !table->is_partial && getline(&line, &capacity, file) > 0;) {
		parse_line(table, line);
		table->is_partial = coverage == BUILT_IN_CODE && table->text_end &&
		                    arrlast(table->entries).address > table->text_end;
	}
	sort_entries(table->entries);
	arrput(table->entries, ((struct kernel_symbol){ .address = UINT64_MAX }));
	/* A descriptor above the limit is one of the few spares, which must not stay in use. */
	if (table->is_partial && fileno(file) < getdtablesize())
		table->unread = file;
	else
		fclose(file);
}

static void read_symbols(struct kallsyms *kallsyms, enum coverage coverage)
{
	kallsyms->reread_delay_ns =
		MIN(2 * kallsyms->reread_delay_ns, LONGEST_REREAD_DELAY_NS) ?: FIRST_REREAD_DELAY_NS;
	kallsyms->read_at_ns = monotonic_ns();
	uint64_t loaded_code = hash_loaded_code(kallsyms);
	struct kallsyms_table *old = kallsyms->table;
	if (loaded_code && old && !old->is_partial && loaded_code == old->loaded_code)
		return;
	FILE *unread = take_unread(old), *file = unread ?: fopen_with_spares(kallsyms->path);
	if (!file)
		return;
	struct kallsyms_table *table = kallsyms->table = NEW(struct kallsyms_table);
	*table = (struct kallsyms_table){ .path = copy_string(kallsyms->path),
		                          .loaded_code = loaded_code,
		                          .user_count = 1 };
	if (unread)
		copy_symbols(table, old);
	release_table(old);
	fill_table(table, file, coverage);
	if (table->is_partial)
		kallsyms->reread_delay_ns = 0;
	LOCK_SCOPE(&sharing_lock);
	latest_table = table;
}

static int compare_with_extent(const void *wanted, const void *candidate)
{
	uint64_t address = *(const uint64_t *)wanted;
	const struct kernel_symbol *entry = candidate;
	return address < entry[0].address ? -1 : address >= entry[1].address;
}

bool kallsyms_available(struct kallsyms *kallsyms)
{
	if (!kallsyms->table && !kallsyms->read_at_ns && !(kallsyms->table = share_table(kallsyms->path)))
		read_symbols(kallsyms, BUILT_IN_CODE);
	return kallsyms->table && arrlen(kallsyms->table->entries) > 1;
}

const char *kallsyms_find(struct kallsyms *kallsyms, uint64_t address)
{
	if (!kallsyms_available(kallsyms))
		return NULL;
	bool may_be_new = address < kallsyms->table->text_start || address >= kallsyms->table->text_end;
	if (may_be_new && monotonic_ns() - kallsyms->read_at_ns >= kallsyms->reread_delay_ns)
		read_symbols(kallsyms, WHOLE_FILE);
	const struct kallsyms_table *table = kallsyms->table;
	const struct kernel_symbol *entry =
		bsearch(&address, table->entries, arrlenu(table->entries) - 1, sizeof(*entry), compare_with_extent);
	return entry && entry->rank && address - entry->address < FUNCTION_LIMIT_BYTES ? table->names + entry->name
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
	for (const struct kernel_symbol *entry = kallsyms->table->entries; entry->address != UINT64_MAX; entry++) {
		if (entry->name == NO_NAME || !is_symbol_of(kallsyms->table->names + entry->name, name))
			continue;
		*start = entry->address;
		while (entry->address == *start)
			entry++;
		*end = *start + MIN(entry->address - *start, FUNCTION_LIMIT_BYTES);
		return true;
	}
	return false;
}
