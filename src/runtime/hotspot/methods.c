#include "runtime/hotspot/methods.h"

#include "base/memory.h"
#include "runtime/hotspot/java_names.h"
#include "runtime/hotspot/objects.h"
#include "runtime/hotspot/streams.h"
#include "unwind/machine.h"

enum {
	HAS_LINE_TABLE = 1,
	LINE_TABLE_LIMIT_BYTES = 1 << 17,
};

static void method_free(struct method *method)
{
	if (!method)
		return;
	free(method->name);
	free(method->long_name);
	free(method->file);
	arrfree(method->line_table);
	arrfree(method->frames);
	free(method);
}
DEFINE_CLEANUP(struct method *, method_free)

void methods_deinit(struct methods *methods)
{
	FOR_EACH(entry, methods->by_address)
		method_free(entry->value);
	map_free(methods->by_address);
}

static size_t method_bytes(const struct method *method)
{
	return sizeof(*method) + 3 * strlen(method->long_name) + arrlenu(method->line_table) +
	       frame_cache_memory_bytes(method->frames);
}

static size_t header_bytes(const struct vm *vm)
{
	return MIN(vm->layout.constant_part_size, METHOD_HEADER_LIMIT_BYTES);
}

static uint64_t header_field(const struct method *method, uint64_t offset, size_t size_bytes)
{
	return copied_field(method->header, sizeof(method->header), offset, size_bytes);
}

/* The classes of the JDK's three loaders stay, unless they are hidden. A lambda stays with the class that made it. */
static bool is_permanent_class(struct vm *vm, uint64_t class, const char *name)
{
	static const char BUILT_IN_LOADERS[] = "jdk/internal/loader/ClassLoaders$";
	if (java_class_is_hidden(name) && !strstr(name, "$$Lambda"))
		return false;
	uint64_t loader_data = runtime_read_word(vm->host, class + vm->layout.class_loader_data), handle;
	uint64_t boot_class = runtime_read_word(vm->host, vm->layout.string_class);
	if (!runtime_read(vm->host, loader_data + vm->layout.loader_object, &handle, sizeof(handle)))
		return false;
	if (!handle)
		return java_class_is_hidden(name) ||
		       loader_data == runtime_read_word(vm->host, boot_class + vm->layout.class_loader_data);
	AUTO_FREE char *loader = vm_read_class_name(vm, vm_read_object_class(vm, vm_read_root(vm, handle)));
	return loader && !strncmp(loader, BUILT_IN_LOADERS, strlen(BUILT_IN_LOADERS));
}

static enum vm_activity activity_of(const char *name)
{
	static const char *const ALLOCATING[] = { "java.lang.Runtime.gc", "java.lang.Object.clone",
		                                  "java.lang.reflect.Array.newArray",
		                                  "java.lang.reflect.Array.multiNewArray" };
	for (size_t i = 0; i < COUNT_OF(ALLOCATING); i++)
		if (!strcmp(name, ALLOCATING[i]))
			return ACTIVITY_ALLOCATING;
	return ACTIVITY_OTHER;
}

static bool read_names(struct method *method, struct vm *vm)
{
	const struct vm_layout *layout = &vm->layout;
	uint64_t pool = header_field(method, layout->constant_part_pool, 8);
	uint64_t class = runtime_read_word(vm->host, pool + layout->pool_class);
	AUTO_FREE char *internal_name = vm_read_class_name(vm, class);
	if (!internal_name)
		return false;
	AUTO_FREE char *name = vm_read_pool_symbol(vm, pool, header_field(method, layout->constant_part_name, 2));
	AUTO_FREE char *descriptor =
		vm_read_pool_symbol(vm, pool, header_field(method, layout->constant_part_signature, 2));
	AUTO_FREE char *parameters = descriptor ? java_parameters(descriptor) : NULL;
	if (!name || !parameters)
		return false;
	uint64_t file_field = layout->pool_source_file == ABSENT ? class + layout->class_source_file
	                                                         : pool + layout->pool_source_file;
	AUTO_FREE char *file_name = vm_read_pool_symbol(vm, pool, runtime_read_number(vm->host, file_field, 2));
	AUTO_FREE char *class_name = java_class_name(internal_name);
	method->name = format_string("%s.%s", class_name, name);
	method->long_name = format_string("%s%s", method->name, parameters);
	method->file = file_name ? java_source_path(internal_name, file_name) : NULL;
	method->is_permanent = is_permanent_class(vm, class, internal_name);
	method->activity = activity_of(method->name);
	return true;
}

/* The table follows the bytecodes. Its length is not stored, so the copy includes the tables after it. */
static void read_line_table(struct method *method, struct vm *vm)
{
	uint64_t start = method->code + method->code_size;
	uint64_t end = method->header_address + header_field(method, vm->layout.constant_part_words, 4) * WORD_BYTES;
	if (!(header_field(method, vm->layout.constant_part_flags, 2) & HAS_LINE_TABLE) || end <= start)
		return;
	arrsetlen(method->line_table, MIN(end - start, LINE_TABLE_LIMIT_BYTES));
	runtime_read(vm->host, start, method->line_table, arrlenu(method->line_table));
}

static bool is_unchanged(const struct method *method, struct vm *vm, uint64_t address)
{
	uint64_t header_address;
	uint8_t header[METHOD_HEADER_LIMIT_BYTES];
	struct memory_range ranges[] = {
		{ address + vm->layout.method_constant_part, &header_address, sizeof(header_address), false },
		{ method->header_address, header, header_bytes(vm), false },
	};
	runtime_read_ranges(vm->host, ranges, COUNT_OF(ranges));
	/* The first word is a fingerprint, which the JVM computes when it first needs it. */
	return header_address == method->header_address && header_bytes(vm) > WORD_BYTES &&
	       !memcmp(header + WORD_BYTES, method->header + WORD_BYTES, header_bytes(vm) - WORD_BYTES);
}

static struct method *read_method(struct vm *vm, uint64_t address)
{
	AUTO(method_free) struct method *method = NEW(struct method);
	method->checked_ns = vm_counters_time_ns(&vm->counters);
	method->alive_ns = vm->sample_ns;
	method->header_address = runtime_read_word(vm->host, address + vm->layout.method_constant_part);
	if (!method->header_address ||
	    !runtime_read(vm->host, method->header_address, method->header, header_bytes(vm)) ||
	    !read_names(method, vm))
		return NULL;
	method->code = method->header_address + vm->layout.constant_part_size;
	method->code_size = (uint32_t)header_field(method, vm->layout.constant_part_code_size, 2);
	read_line_table(method, vm);
	if (!is_unchanged(method, vm, address))
		return NULL;
	if (!method->is_permanent) {
		vm_counters_update(&vm->counters, vm->host, &vm->layout);
		method->since_ns = vm->counters.no_unloading_since_ns;
	}
	return TAKE(method);
}

static bool is_same_method(const struct method *left, const struct method *right)
{
	size_t table_bytes = arrlenu(left->line_table);
	return left->code == right->code && left->code_size == right->code_size &&
	       !strcmp(left->long_name, right->long_name) && table_bytes == arrlenu(right->line_table) &&
	       (!table_bytes || !memcmp(left->line_table, right->line_table, table_bytes));
}

/*
 * Whether another method may have had the address since `known` was last seen alive, although `method` has the same
 * names. That takes two collections: one to unload each of its predecessors.
 */
static bool may_have_alternated(const struct vm *vm, const struct method *known, const struct method *method)
{
	uint64_t growth[COUNTER_COUNT];
	if (method->is_permanent || known->alive_ns >= vm->counters.no_unloading_since_ns)
		return false;
	return !vm_counters_growth(&vm->counters, known->alive_ns, vm_counters_time_ns(&vm->counters), growth) ||
	       growth[COUNTER_OLD_COLLECTIONS] > 1;
}

/* `known` may be NULL. Returns what is at the address now, or NULL. */
static struct method *check_method(struct methods *methods, struct vm *vm, uint64_t address, struct method *known)
{
	/* A class that takes the place of an unloaded one of the same shape differs from it only in its names. */
	bool may_be_unloaded = known && !known->is_permanent && known->alive_ns < vm->counters.no_unloading_since_ns;
	if (known && !may_be_unloaded && is_unchanged(known, vm, address)) {
		known->checked_ns = vm_counters_time_ns(&vm->counters);
		known->alive_ns = vm->sample_ns;
		return known;
	}
	AUTO(method_free) struct method *method = read_method(vm, address);
	if (!method) {
		vm_counters_update(&vm->counters, vm->host, &vm->layout);
		return known && !may_be_unloaded && vm_has_just_ended(vm) ? known : NULL;
	}
	if (known && is_same_method(known, method) && !may_have_alternated(vm, known, method))
		method->since_ns = known->since_ns;
	/* Only the redefinition of a class frees methods without unloading it, and no counter tells when. */
	else if (known && !may_be_unloaded)
		method->since_ns = runtime_now_ns(vm->host);
	else if (known)
		method->since_ns = vm->counters.no_unloading_since_ns;
	vm->cached_bytes += method_bytes(method);
	vm->cached_bytes -= known ? method_bytes(known) : 0;
	map_put(methods->by_address, address, method);
	method_free(known);
	return TAKE(method);
}

struct method *methods_find(struct methods *methods, struct vm *vm, uint64_t address)
{
	if (!address || address % WORD_BYTES)
		return NULL;
	struct method *method = map_get(methods->by_address, address);
	if (!method || method->checked_ns < vm->sample_ns)
		method = check_method(methods, vm, address, method);
	return method && vm->sample_ns >= method->since_ns ? method : NULL;
}

named_frame method_name_frame(struct method *method, struct vm *vm, int32_t bytecode_index, named_frame inlined_into)
{
	named_frame named = inlined_into ? 0 : frame_cache_find(method->frames, bytecode_index);
	if (named)
		return named;
	struct vm_stream table = vm_stream_over(method->line_table, arrlenu(method->line_table), vm->layout.version);
	struct source_frame frame = { .function = method->name,
		                      .long_name = method->long_name,
		                      .function_file = method->file,
		                      .file = method->file };
	if (method->file)
		frame.line = vm_stream_find_line(table, (uint32_t)MAX(bytecode_index, 0));
	named = runtime_name_frame(vm->host, &frame, inlined_into);
	if (!inlined_into)
		vm->cached_bytes += frame_cache_add(&method->frames, bytecode_index, named);
	return named;
}
