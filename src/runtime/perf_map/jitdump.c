#include "runtime/perf_map/jitdump.h"

#include "runtime/perf_map/jitdump_file.h"

#define OBSERVATION_LIMIT ((1 << JITDUMP_OBSERVATION_BITS) - 1)
/* What an observation takes, with its entry in `by_address`. */
#define OBSERVATION_BYTES 80
/* In place of an entry's number: the files had not been read up to the time of the sample. */
#define ENTRY_UNREAD UINT32_MAX

struct observation {
	uint64_t address;
	uint64_t first_ns;
	uint64_t last_ns;
	/* The entry of the history that was known to cover the address at the samples, 0, or ENTRY_UNREAD. */
	uint32_t entry;
};

struct latest_observation {
	/* The address. */
	uint64_t key;
	uint32_t value;
};

struct jitdump {
	struct jit_code *jit;
	struct target_root *root;
	struct process_identity owner;

	/* Guards the members below. */
	pthread_mutex_t lock;
	/* One for each of the jitdumps in `jit`. */
	ARRAY(struct jitdump_file) files;
	struct code_history history;
	/* Numbered from 1. */
	ARRAY(struct observation) observations;
	MAP(struct latest_observation) by_address;
	struct name_memory memory;
	struct notices notices;
};

struct jitdump *jitdump_create(struct jit_code *jit, struct target_root *root, struct process_identity owner,
                               size_t limit_bytes)
{
	struct jitdump *dump = NEW(struct jitdump);
	pthread_mutex_init(&dump->lock, NULL);
	dump->jit = jit;
	dump->root = target_root_retain(root);
	dump->owner = owner;
	dump->memory.limit_bytes = limit_bytes;
	return dump;
}

void jitdump_free(struct jitdump *dump)
{
	if (!dump)
		return;
	FOR_EACH(file, dump->files)
		jitdump_file_deinit(file);
	arrfree(dump->files);
	code_history_deinit(&dump->history);
	arrfree(dump->observations);
	map_free(dump->by_address);
	name_memory_set(&dump->memory, 0);
	notices_clear(&dump->notices);
	target_root_release(dump->root);
	pthread_mutex_destroy(&dump->lock);
	free(dump);
}

static void add_new_files(struct jitdump *dump)
{
	while (arrlenu(dump->files) < dump->jit->dump_count) {
		const struct mapped_dump *mapped = &dump->jit->dumps[arrlenu(dump->files)];
		struct jitdump_file file = {
			.published =
				published_file_at("jitdump", dump->root, mapped->path, dump->owner.started_unix_ns),
			.clock = jitdump_clock_of_process(dump->jit->pid),
			.inner_pid = dump->owner.inner_pid,
			.is_inherited = mapped->is_inherited,
		};
		file.published.jit = dump->jit;
		arrput(dump->files, file);
	}
}

static void count_memory(struct jitdump *dump)
{
	size_t size_bytes = code_history_memory_bytes(&dump->history) + arrlenu(dump->observations) * OBSERVATION_BYTES;
	FOR_EACH(file, dump->files)
		size_bytes += jitdump_file_memory_bytes(file);
	name_memory_set(&dump->memory, size_bytes);
	if (!dump->memory.is_over_limit && arrlen(dump->observations) < OBSERVATION_LIMIT)
		return;
	FOR_EACH(file, dump->files)
		jitdump_file_stop(file,
		                  "is too large, so JIT code stays unnamed from some point on (raise --memory-limit)");
}

/* Reads a piece of each file that was last read before that time. Returns whether any of them may have more. */
static bool read_files(struct jitdump *dump, uint64_t time_ns)
{
	add_new_files(dump);
	bool has_more = false;
	FOR_EACH(file, dump->files) {
		if (time_ns < file->read_at_ns)
			continue;
		has_more |= jitdump_file_read(file, &dump->history);
		count_memory(dump);
	}
	return has_more;
}

/* Whether a file that is no longer read may have records for that time. A file without any records does not count. */
static bool is_after_stop(const struct jitdump *dump, uint64_t time_ns)
{
	FOR_EACH(file, dump->files)
		if (file->has_stopped && file->latest_ns && time_ns >= jitdump_file_known_until_ns(file))
			return true;
	return false;
}

static uint32_t add_sample(struct jitdump *dump, uint64_t address, uint64_t time_ns, uint32_t entry)
{
	uint32_t number = map_get(dump->by_address, address);
	struct observation *latest = number ? &dump->observations[number - 1] : NULL;
	if (latest && latest->entry == entry) {
		latest->first_ns = MIN(latest->first_ns, time_ns);
		latest->last_ns = MAX(latest->last_ns, time_ns);
		return number;
	}
	if (dump->memory.is_over_limit || arrlen(dump->observations) == OBSERVATION_LIMIT)
		return 0;
	arrput(dump->observations, ((struct observation){ address, time_ns, time_ns, entry }));
	map_put(dump->by_address, address, arrlenu(dump->observations));
	count_memory(dump);
	return arrlenu(dump->observations);
}

struct jitdump_sample jitdump_observe(struct jitdump *dump, uint64_t address, uint64_t time_ns)
{
	if (!dump->jit->dump_count)
		return (struct jitdump_sample){ .is_unlisted = true };
	LOCK_SCOPE(&dump->lock);
	bool has_more = read_files(dump, time_ns);
	if (is_after_stop(dump, time_ns))
		return (struct jitdump_sample){ .is_unlisted = true };
	uint32_t entry = has_more ? ENTRY_UNREAD : code_history_find(&dump->history, address, time_ns);
	return (struct jitdump_sample){ add_sample(dump, address, time_ns, entry), .is_unlisted = !entry };
}

size_t jitdump_update(struct jitdump *dump)
{
	uint64_t now_ns = monotonic_ns();
	pthread_mutex_lock(&dump->lock);
	while (read_files(dump, now_ns)) {
		/* This gives the threads that drain samples a chance to take the lock. */
		pthread_mutex_unlock(&dump->lock);
		sched_yield();
		pthread_mutex_lock(&dump->lock);
	}
	size_t count = arrlenu(dump->history.entries);
	pthread_mutex_unlock(&dump->lock);
	return count;
}

/* Whether the records up to that time have been read, as far as that can be known. */
static bool is_read_until(const struct jitdump *dump, uint64_t time_ns, bool is_last_chance)
{
	FOR_EACH(file, dump->files)
		if (!is_last_chance && (file->is_buffered || time_ns >= file->read_at_ns))
			return false;
	return !is_after_stop(dump, time_ns);
}

/*
 * Records that are still in the JIT's buffer may have replaced the code. That is assumed of a JIT that has replaced
 * code before. For any other, the names are used, with a notice.
 */
static bool may_be_replaced(struct jitdump *dump, uint64_t time_ns)
{
	FOR_EACH(file, dump->files) {
		if (!file->is_half_written || file->has_stopped || time_ns < jitdump_file_known_until_ns(file))
			continue;
		notices_add(&dump->notices, "a JIT had not written the last records of its jitdump file, so %s",
		            dump->history.has_reuse
		                    ? "the code in the later samples has no names (record until the process exits)"
		                    : "its newest code has no names, and is assumed to have replaced no other code");
		return dump->history.has_reuse;
	}
	return false;
}

enum jitdump_outcome jitdump_name(struct jitdump *dump, uint32_t observation, bool is_last_chance,
                                  struct jitdump_name *name)
{
	LOCK_SCOPE(&dump->lock);
	const struct observation *seen = &dump->observations[observation - 1];
	if (!is_read_until(dump, seen->last_ns, is_last_chance))
		return JITDUMP_UNCERTAIN;
	uint32_t entry = code_history_find(&dump->history, seen->address, seen->last_ns);
	if (may_be_replaced(dump, seen->last_ns) && entry)
		return JITDUMP_UNCERTAIN;
	if (!entry)
		return JITDUMP_UNLISTED;
	if (entry != code_history_find(&dump->history, seen->address, seen->first_ns)) {
		notices_add(&dump->notices, "some JIT code has no name, because its jitdump file told too late that "
		                            "other code had taken its address");
		return JITDUMP_UNCERTAIN;
	}
	struct source_frame frame = code_history_frame(&dump->history, entry, seen->address);
	if (!*frame.function)
		return JITDUMP_UNCERTAIN;
	*name = (struct jitdump_name){ copy_string(frame.function), copy_string(frame.file), frame.line };
	return JITDUMP_NAMED;
}

bool jitdump_is_half_written(struct jitdump *dump)
{
	LOCK_SCOPE(&dump->lock);
	FOR_EACH(file, dump->files)
		if (file->is_half_written)
			return true;
	return false;
}

bool jitdump_add_problems(struct jitdump *dump, struct notices *notices)
{
	LOCK_SCOPE(&dump->lock);
	bool has_problem = false;
	FOR_EACH(file, dump->files) {
		if (file->published.problem)
			notices_add(notices, "%s", file->published.problem);
		has_problem |= file->published.problem != NULL;
	}
	return has_problem;
}

void jitdump_take_notices(struct jitdump *dump, struct notices *notices)
{
	LOCK_SCOPE(&dump->lock);
	notices_move(notices, &dump->notices);
}
