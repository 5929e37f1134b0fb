#include "runtime/hotspot/threads.h"

#include <stdio.h>

#include "base/memory.h"
#include "runtime/hotspot/java_names.h"
#include "runtime/hotspot/objects.h"
#include "unwind/machine.h"

enum {
	THREAD_LIMIT = 1 << 15,
	NAME_LIMIT_BYTES = 512
};

/* A name is read again after this time. The interval doubles while a thread has none. */
#define CHECK_INTERVAL_NS UINT64_C(50000000)
#define CHECK_INTERVAL_LIMIT_NS UINT64_C(4000000000)

void java_threads_deinit(struct java_threads *threads)
{
	FOR_EACH(thread, threads->by_id)
		free(thread->name);
	map_free(threads->by_id);
	map_free(threads->addresses);
}

/* The thread's id in its own pid namespace, or 0 if it has ended. */
static uint32_t read_inner_id(uint32_t pid, uint32_t tid)
{
	AUTO_FREE char *path = format_string("/proc/%u/task/%u/status", pid, tid);
	FILE *file = fopen(path, "re");
	if (!file)
		return 0;
	uint32_t id = tid;
	for (char line[512]; fgets(line, sizeof(line), file);)
		if (!strncmp(line, "NSpid:\t", strlen("NSpid:\t")))
			id = (uint32_t)strtoul(strrchr(line, '\t'), NULL, 10);
	fclose(file);
	return id;
}

static void read_thread_list(struct vm *vm, ARRAY(uint64_t) *addresses)
{
	const struct vm_layout *layout = &vm->layout;
	if (layout->thread_list == ABSENT) {
		for (uint64_t thread = runtime_read_word(vm->host, layout->first_thread);
		     thread && arrlen(*addresses) < THREAD_LIMIT;
		     thread = runtime_read_word(vm->host, thread + layout->thread_next))
			arrput(*addresses, thread);
		return;
	}
	uint64_t list = runtime_read_word(vm->host, layout->thread_list);
	size_t count = runtime_read_number(vm->host, list + layout->thread_list_length, 4);
	arrsetlen(*addresses, MIN(count, THREAD_LIMIT));
	runtime_read(vm->host, runtime_read_word(vm->host, list + layout->thread_list_data), *addresses,
	             arrlenu(*addresses) * WORD_BYTES);
}

/* Replaces each of the addresses with the field at `offset` from it. */
static void follow_all(struct vm *vm, uint64_t *addresses, size_t count, uint64_t offset, size_t size_bytes)
{
	AUTO_FREE struct memory_range *ranges = NEW_ARRAY(struct memory_range, count);
	for (size_t i = 0; i < count; i++) {
		ranges[i] = (struct memory_range){ addresses[i] + offset, &addresses[i], size_bytes, false };
		addresses[i] = 0;
	}
	runtime_read_ranges(vm->host, ranges, count);
}

static void list_threads(struct java_threads *threads, struct vm *vm)
{
	threads->listed_ns = runtime_now_ns(vm->host);
	AUTO_ARRAY(uint64_t) addresses = NULL;
	read_thread_list(vm, &addresses);
	size_t count = arrlenu(addresses);
	if (!count)
		return;
	AUTO_FREE uint64_t *ids = memcpy(NEW_ARRAY(uint64_t, count), addresses, count * sizeof(*ids));
	follow_all(vm, ids, count, vm->layout.thread_os_thread, WORD_BYTES);
	follow_all(vm, ids, count, vm->layout.os_thread_id, sizeof(uint32_t));
	map_free(threads->addresses);
	for (size_t i = 0; i < count; i++)
		map_put(threads->addresses, (uint32_t)ids[i], addresses[i]);
}

static bool has_id(struct vm *vm, uint64_t thread, uint32_t inner_id)
{
	uint64_t os_thread = thread ? runtime_read_word(vm->host, thread + vm->layout.thread_os_thread) : 0;
	return os_thread && runtime_read_number(vm->host, os_thread + vm->layout.os_thread_id, 4) == inner_id;
}

static bool find_fields(struct java_threads *threads, struct vm *vm)
{
	if (threads->name_offset && threads->value_offset && threads->coder_offset)
		return true;
	uint64_t string_class = runtime_read_word(vm->host, vm->layout.string_class);
	threads->name_offset = vm_find_field(vm, runtime_read_word(vm->host, vm->layout.thread_class), "name");
	threads->value_offset = vm_find_field(vm, string_class, "value");
	threads->coder_offset = vm_find_field(vm, string_class, "coder");
	return threads->name_offset && threads->value_offset && threads->coder_offset;
}

static uint64_t read_name_object(const struct java_threads *threads, struct vm *vm, uint64_t thread)
{
	uint64_t root = thread + vm->layout.thread_object;
	if (vm->layout.version >= 16)
		root = runtime_read_word(vm->host, root);
	uint64_t object = vm_read_root(vm, root);
	return object ? vm_read_reference(vm, object + threads->name_offset) : 0;
}

static char *read_name(struct java_threads *threads, struct vm *vm, uint32_t inner_id)
{
	if (!has_id(vm, map_get(threads->addresses, inner_id), inner_id) && threads->listed_ns <= vm->sample_ns)
		list_threads(threads, vm);
	uint64_t thread = map_get(threads->addresses, inner_id);
	if (!thread || !find_fields(threads, vm))
		return NULL;
	uint64_t string = read_name_object(threads, vm, thread);
	if (!string || vm_read_object_class(vm, string) != runtime_read_word(vm->host, vm->layout.string_class))
		return NULL;
	uint8_t bytes[NAME_LIMIT_BYTES];
	uint64_t array = vm_read_reference(vm, string + threads->value_offset);
	ptrdiff_t size_bytes = vm_read_byte_array(vm, array, bytes, sizeof(bytes));
	bool is_utf16 = runtime_read_number(vm->host, string + threads->coder_offset, 1);
	bool is_unmoved = vm_read_reference(vm, string + threads->value_offset) == array &&
	                  read_name_object(threads, vm, thread) == string && has_id(vm, thread, inner_id);
	return size_bytes > 0 && is_unmoved ? java_string_text(bytes, (size_t)size_bytes, is_utf16) : NULL;
}

const char *java_threads_name(struct java_threads *threads, struct vm *vm, const struct thread_identity *identity)
{
	struct java_thread *thread = map_find_or_add(threads->by_id, identity->tid);
	if (!thread->check_interval_ns || thread->identity.start_time != identity->start_time) {
		free(thread->name);
		*thread = (struct java_thread){ .key = identity->tid,
			                        .inner_id = read_inner_id(identity->pid, identity->tid) };
		vm->cached_bytes += 4 * sizeof(*thread);
	}
	/* A thread that renames itself changes its name in the kernel too. */
	bool is_renamed = strncmp(thread->identity.name, identity->name, sizeof(identity->name)) != 0;
	thread->identity = *identity;
	if (!is_renamed && thread->checked_ns && vm->sample_ns < thread->checked_ns + thread->check_interval_ns)
		return thread->name;
	thread->checked_ns = vm->sample_ns;
	AUTO_FREE char *name = thread->inner_id ? read_name(threads, vm, thread->inner_id) : NULL;
	/* The launcher attaches the main thread again under this name, only to wait for the other threads. */
	if (name && (!thread->name || strcmp(name, "DestroyJavaVM") != 0)) {
		free(thread->name);
		thread->name = TAKE(name);
	}
	uint64_t longer_ns = MIN(2 * thread->check_interval_ns + CHECK_INTERVAL_NS / 8, CHECK_INTERVAL_LIMIT_NS);
	thread->check_interval_ns = thread->name ? CHECK_INTERVAL_NS : longer_ns;
	return thread->name;
}
