#include "runtime/hotspot/routines.h"

#include "base/memory.h"

enum {
	INTERPRETER_LIMIT_BYTES = 4 << 20,
	ROUTINE_LIMIT = 2048,
	/* How far from the variables of StubRoutines the list of stubs is looked for, in each direction. */
	SEARCH_WORDS = 1024,
};

/* HotSpot's StubCodeDesc. */
struct stub_record {
	uint64_t next, group, name, start, end;
};

void routines_deinit(struct routines *routines)
{
	arrfree(routines->codelets);
	arrfree(routines->stubs);
}

static const struct routine *find_routine(ARRAY(struct routine) routines, uint64_t address)
{
	FOR_EACH(routine, routines)
		if (address >= routine->start && address < routine->end)
			return routine;
	return NULL;
}

static void read_codelets(struct routines *routines, struct vm *vm)
{
	static const char METHOD_ENTRY[] = "method entry point";
	const struct vm_layout *layout = &vm->layout;
	uint64_t queue = runtime_read_word(vm->host, layout->interpreter_queue);
	uint64_t start = runtime_read_word(vm->host, queue + layout->queue_buffer);
	size_t size_bytes = runtime_read_number(vm->host, queue + layout->queue_end, 4);
	if (!size_bytes || size_bytes > INTERPRETER_LIMIT_BYTES)
		return;
	AUTO_FREE uint8_t *code = NEW_ARRAY(uint8_t, size_bytes);
	runtime_read(vm->host, start, code, size_bytes);
	for (size_t offset = 0, length; arrlen(routines->codelets) < ROUTINE_LIMIT; offset += length) {
		length = copied_field(code + offset, size_bytes - offset, layout->codelet_size, 4);
		if (!length || length > size_bytes - offset)
			break;
		struct routine codelet = { .start = start + offset, .end = start + offset + length };
		vm_read_text(vm->host, copied_field(code + offset, length, layout->codelet_description, 8),
		             codelet.name, sizeof(codelet.name));
		codelet.is_method_entry = !strncmp(codelet.name, METHOD_ENTRY, strlen(METHOD_ENTRY));
		size_t frame_offset = codelet.is_method_entry ? find_interpreted_frame_start(code + offset, length) : 0;
		codelet.frame_start = frame_offset ? codelet.start + frame_offset : 0;
		arrput(routines->codelets, codelet);
	}
}

const struct routine *routines_find_codelet(struct routines *routines, struct vm *vm, uint64_t address)
{
	if (!arrlen(routines->codelets))
		read_codelets(routines, vm);
	return find_routine(routines->codelets, address);
}

static bool is_stub_record(const struct stub_record *record, const struct vm *vm, const struct blobs *blobs)
{
	return vm_library_holds(vm, record->group) && vm_library_holds(vm, record->name) &&
	       blobs_find_heap(blobs, record->start) && (!record->end || blobs_find_heap(blobs, record->end - 1));
}

/*
 * The tables do not say where StubCodeDesc::_list is. The linker puts it near the variables of the next source file,
 * stubRoutines.cpp, and it is the only word there that points to such a record.
 */
static struct stub_record find_first_stub(struct vm *vm, const struct blobs *blobs)
{
	for (int side = -1; side <= 0; side++) {
		uint64_t words[SEARCH_WORDS];
		runtime_read(vm->host, vm->layout.call_stub_return + (uint64_t)side * sizeof(words), words,
		             sizeof(words));
		for (size_t i = 0; i < SEARCH_WORDS; i++) {
			uint64_t word = words[side ? SEARCH_WORDS - 1 - i : i];
			struct stub_record record;
			if (word > UINT16_MAX && word % WORD_BYTES == 0 && !blobs_find_heap(blobs, word) &&
			    runtime_read(vm->host, word, &record, sizeof(record)) && is_stub_record(&record, vm, blobs))
				return record;
		}
	}
	return (struct stub_record){ 0 };
}

static void read_stubs(struct routines *routines, struct vm *vm, const struct blobs *blobs)
{
	routines->stubs_read_ns = runtime_now_ns(vm->host);
	struct stub_record record = find_first_stub(vm, blobs);
	if (record.start)
		ARRAY_CLEAR(routines->stubs);
	while (is_stub_record(&record, vm, blobs) && arrlen(routines->stubs) < ROUTINE_LIMIT) {
		struct routine stub = { .start = record.start, .end = record.end };
		vm_read_text(vm->host, record.name, stub.name, sizeof(stub.name));
		arrput(routines->stubs, stub);
		runtime_read(vm->host, record.next, &record, sizeof(record));
	}
}

const struct routine *routines_find_stub(struct routines *routines, struct vm *vm, const struct blobs *blobs,
                                         uint64_t address)
{
	/* The JVM generates some stubs only when its compilers start. */
	if (!find_routine(routines->stubs, address) && routines->stubs_read_ns <= vm->sample_ns)
		read_stubs(routines, vm, blobs);
	return find_routine(routines->stubs, address);
}

bool routines_is_call_stub_return(struct routines *routines, struct vm *vm, uint64_t pc)
{
	if (!routines->call_stub_return)
		routines->call_stub_return = runtime_read_word(vm->host, vm->layout.call_stub_return);
	return pc == routines->call_stub_return;
}

enum vm_activity routine_activity(const char *name)
{
	static const struct {
		const char *part;
		enum vm_activity activity;
	} PARTS[] = {
		{ "monitorenter", ACTIVITY_LOCKING },        { "monitor_locking", ACTIVITY_LOCKING },
		{ "_synchronized", ACTIVITY_MAYBE_LOCKING }, { "SafepointBlob", ACTIVITY_SAFEPOINT },
		{ "safepoint entry", ACTIVITY_SAFEPOINT },   { "new", ACTIVITY_ALLOCATING },
	};
	for (size_t i = 0; i < COUNT_OF(PARTS); i++)
		if (strstr(name, PARTS[i].part))
			return PARTS[i].activity;
	return ACTIVITY_OTHER;
}

char *routine_frame_name(const char *name)
{
	/* Versions decorate the names of the same stubs in different ways. */
	static const char *const PREFIXES[] = { "C1 Runtime ", "C2 Runtime ", "Shared Runtime ", "_" };
	static const char *const SUFFIXES[] = { " Runtime1 stub", " (C1 runtime)", " (C2 runtime)", "_blob", "_Java" };
	if (!strcmp(name, "vtable chunks"))
		return copy_string("[vtable or itable stub]");
	for (size_t i = 0; i < COUNT_OF(PREFIXES); i++)
		if (!strncmp(name, PREFIXES[i], strlen(PREFIXES[i])))
			name += strlen(PREFIXES[i]);
	size_t length = strlen(name);
	for (size_t i = 0; i < COUNT_OF(SUFFIXES); i++) {
		size_t suffix_length = strlen(SUFFIXES[i]);
		if (length > suffix_length && !strncmp(name + length - suffix_length, SUFFIXES[i], suffix_length))
			length -= suffix_length;
	}
	return format_string("[stub: %.*s]", (int)length, name);
}
