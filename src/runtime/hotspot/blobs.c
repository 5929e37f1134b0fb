#include "runtime/hotspot/blobs.h"

#include "base/memory.h"

enum {
	HEAP_LIMIT = 8,
	/* Enough for the HeapBlock and an nmethod after it. */
	HEADER_LIMIT_BYTES = 512,
	/* In the segment map, any other value says how many segments to go back towards the start of the block. */
	FREE_SEGMENT = 0xff,
	MAP_WINDOW_BYTES = 1024,
	MAP_WINDOW_LIMIT = 256,
	TABLE_LIMIT_BYTES = 16 << 20,
	FRAME_LIMIT_WORDS = 1 << 17,
};

struct header {
	uint8_t bytes[HEADER_LIMIT_BYTES];
	/* The offset of the blob, after its HeapBlock. */
	size_t start;
};

struct address_range {
	uint64_t start, end;
};

bool blobs_init(struct blobs *blobs, struct vm *vm)
{
	const struct vm_layout *layout = &vm->layout;
	struct runtime_host *host = vm->host;
	uint64_t list = runtime_read_word(host, layout->code_heaps);
	uint64_t count = runtime_read_number(host, list + layout->list_length, 4);
	uint64_t items = runtime_read_word(host, list + layout->list_data);
	for (size_t i = 0; i < MIN(count, HEAP_LIMIT); i++) {
		uint64_t address = runtime_read_word(host, items + i * WORD_BYTES);
		struct code_heap heap = {
			.start = runtime_read_word(host, address + layout->heap_memory + layout->space_start),
			.end = runtime_read_word(host, address + layout->heap_memory + layout->space_end),
			.segment_map =
				runtime_read_word(host, address + layout->heap_segment_map + layout->space_start),
			.segment_shift = runtime_read_number(host, address + layout->heap_segment_shift, 4) & 31,
		};
		if (heap.start)
			arrput(blobs->heaps, heap);
	}
	return arrlen(blobs->heaps);
}

static void blob_free(struct blob *blob)
{
	if (!blob)
		return;
	arrfree(blob->pcs);
	arrfree(blob->scopes);
	arrfree(blob->metadata);
	map_free(blob->sites);
	free(blob);
}
DEFINE_CLEANUP(struct blob *, blob_free)

void blobs_deinit(struct blobs *blobs)
{
	FOR_EACH(blob, blobs->known)
		blob_free(*blob);
	FOR_EACH(blob, blobs->retired)
		blob_free(*blob);
	arrfree(blobs->known);
	arrfree(blobs->retired);
	arrfree(blobs->heaps);
}

void blobs_start_stack(struct blobs *blobs, const struct vm *vm)
{
	FOR_EACH(blob, blobs->retired)
		blob_free(*blob);
	ARRAY_CLEAR(blobs->retired);
	if (!vm_may_have_freed_since(vm, vm->sample_ns))
		blobs->settled_id = blobs->newest_id;
}

const struct code_heap *blobs_find_heap(const struct blobs *blobs, uint64_t address)
{
	FOR_EACH(heap, blobs->heaps)
		if (address >= heap->start && address < heap->end)
			return heap;
	return NULL;
}

/* The address of the HeapBlock that holds the address, or 0. */
static uint64_t find_block(const struct code_heap *heap, struct vm *vm, uint64_t address)
{
	uint64_t segment = (address - heap->start) >> heap->segment_shift;
	for (size_t i = 0; i < MAP_WINDOW_LIMIT; i++) {
		uint8_t window[MAP_WINDOW_BYTES];
		uint64_t first = segment - MIN(segment, sizeof(window) - 1);
		if (!runtime_read(vm->host, heap->segment_map + first, window, segment - first + 1))
			return 0;
		while (segment >= first) {
			uint8_t distance = window[segment - first];
			if (distance == FREE_SEGMENT || distance > segment)
				return 0;
			if (!distance)
				return heap->start + (segment << heap->segment_shift);
			segment -= distance;
		}
	}
	return 0;
}

static uint64_t field(const struct header *header, uint64_t offset, size_t size_bytes)
{
	return copied_field(header->bytes + header->start, sizeof(header->bytes) - header->start, offset, size_bytes);
}

/* Returns false unless the blob's block is in use. */
static bool read_header(struct vm *vm, uint64_t address, struct header *header)
{
	const struct vm_layout *layout = &vm->layout;
	*header = (struct header){ .start = MIN(layout->block_size, sizeof(header->bytes)) };
	size_t size_bytes = MIN(header->start + layout->nmethod_size, sizeof(header->bytes));
	return runtime_read(vm->host, address - header->start, header->bytes, size_bytes) &&
	       copied_field(header->bytes, header->start, layout->block_is_used, 1);
}

static struct blob_identity identity_of(const struct blob *blob, const struct vm *vm, const struct header *header)
{
	const struct vm_layout *layout = &vm->layout;
	return (struct blob_identity){
		.name_address = field(header, layout->blob_name, 8),
		.size_bytes = (uint32_t)field(header, layout->blob_size, 4),
		.compile_id = blob_is_method(blob) ? (uint32_t)field(header, layout->nmethod_compile_id, 4) : 0,
	};
}

static bool is_unchanged(const struct blob *blob, struct vm *vm)
{
	struct header header;
	if (!read_header(vm, blob->address, &header))
		return false;
	struct blob_identity identity = identity_of(blob, vm, &header);
	return !memcmp(&identity, &blob->identity, sizeof(identity));
}

static size_t table_bytes(struct address_range range)
{
	return range.end - range.start <= TABLE_LIMIT_BYTES ? range.end - range.start : 0;
}

static bool copy_tables(struct blob *blob, struct vm *vm, struct address_range pcs, struct address_range scopes,
                        struct address_range metadata)
{
	const struct vm_layout *layout = &vm->layout;
	AUTO_FREE uint8_t *records = NEW_ARRAY(uint8_t, table_bytes(pcs) + 1);
	arrsetlen(blob->scopes, table_bytes(scopes));
	arrsetlen(blob->metadata, table_bytes(metadata) / WORD_BYTES);
	struct memory_range ranges[] = {
		{ pcs.start, records, table_bytes(pcs), false },
		{ scopes.start, blob->scopes, arrlenu(blob->scopes), false },
		{ metadata.start, blob->metadata, arrlenu(blob->metadata) * WORD_BYTES, false },
	};
	runtime_read_ranges(vm->host, ranges, COUNT_OF(ranges));
	for (size_t i = 0; i < COUNT_OF(ranges); i++)
		if (ranges[i].size_bytes && !ranges[i].is_read)
			return false;
	for (size_t i = 0; layout->pc_size >= WORD_BYTES && i < table_bytes(pcs) / layout->pc_size; i++) {
		const uint8_t *record = records + i * layout->pc_size;
		struct described_pc described = {
			blob->code + copied_field(record, layout->pc_size, layout->pc_offset, 4),
			(uint32_t)copied_field(record, layout->pc_size, layout->pc_scope, 4)
		};
		if (described.scope_offset)
			arrput(blob->pcs, described);
	}
	return true;
}

/* Version 23 moved the pcs and the scopes out of the code cache, and version 25 the metadata. */
static bool read_tables(struct blob *blob, struct vm *vm, const struct header *header)
{
	const struct vm_layout *layout = &vm->layout;
	struct address_range pcs, scopes, metadata;
	if (layout->version < 23) {
		pcs.start = scopes.end = blob->address + field(header, layout->nmethod_pcs, 4);
		pcs.end = blob->address + field(header, layout->nmethod_dependencies, 4);
		metadata.start = blob->address + field(header, layout->nmethod_metadata, 4);
		scopes.start = metadata.end = field(header, layout->nmethod_scopes, 8);
		return copy_tables(blob, vm, pcs, scopes, metadata);
	}
	uint64_t immutable = field(header, layout->nmethod_immutable_data, 8);
	pcs.start = immutable + field(header, layout->nmethod_pcs, 4);
	scopes.start = pcs.end = immutable + field(header, layout->nmethod_scopes, 4);
	scopes.end = immutable + field(header, layout->nmethod_immutable_size, 4);
	if (layout->version < 25) {
		metadata.start = blob->address + field(header, layout->blob_data_offset, 4) +
		                 field(header, layout->nmethod_metadata, 2);
		metadata.end = blob->address + blob->identity.size_bytes;
	} else {
		uint64_t mutable = field(header, layout->blob_mutable_data, 8);
		metadata.start = mutable + field(header, layout->blob_relocation_size, 4);
		metadata.end = mutable + field(header, layout->blob_mutable_size, 4);
	}
	return copy_tables(blob, vm, pcs, scopes, metadata);
}

static bool read_method_part(struct blob *blob, struct vm *vm, const struct header *header)
{
	const struct vm_layout *layout = &vm->layout;
	bool has_offsets = layout->version >= 23;
	blob->method = field(header, layout->nmethod_method, 8);
	blob->entry = has_offsets ? blob->code + field(header, layout->nmethod_entry_offset, 2)
	                          : field(header, layout->nmethod_entry, 8);
	blob->stubs = blob->address + field(header, layout->nmethod_stub_offset, 4);
	if (blob->kind == BLOB_NATIVE_WRAPPER)
		return true;
	const uint64_t handlers[] = { layout->nmethod_deopt, layout->nmethod_handle_deopt };
	for (size_t i = 0; i < COUNT_OF(handlers); i++)
		blob->deoptimization_handlers[i] =
			has_offsets ? blob->address + field(header, handlers[i], 4) : field(header, handlers[i], 8);
	blob->original_pc_offset = (uint32_t)field(header, layout->nmethod_original_pc, 4);
	return read_tables(blob, vm, header);
}

static enum blob_kind kind_named(const char *name)
{
	if (!strcmp(name, "nmethod"))
		return BLOB_COMPILED;
	if (!strcmp(name, "native nmethod"))
		return BLOB_NATIVE_WRAPPER;
	if (!strcmp(name, "Interpreter"))
		return BLOB_INTERPRETER;
	bool dispatches =
		strstr(name, "adapters") || !strcmp(name, "vtable chunks") || !strcmp(name, "InlineCacheBuffer");
	return dispatches ? BLOB_DISPATCH : BLOB_STUBS;
}

static bool blob_holds(const struct blob *blob, uint64_t address)
{
	return address - blob->address < blob->identity.size_bytes;
}

static struct blob *read_blob(const struct code_heap *heap, struct vm *vm, uint64_t address)
{
	const struct vm_layout *layout = &vm->layout;
	AUTO(blob_free) struct blob *blob = NEW(struct blob);
	blob->checked_ns = runtime_now_ns(vm->host);
	blob->alive_ns = vm->sample_ns;
	uint64_t block = find_block(heap, vm, address);
	blob->address = block + layout->block_size;
	struct header header;
	if (!block || !read_header(vm, blob->address, &header))
		return NULL;
	vm_read_text(vm->host, field(&header, layout->blob_name, 8), blob->name, sizeof(blob->name));
	blob->kind = kind_named(blob->name);
	blob->identity = identity_of(blob, vm, &header);
	blob->code = layout->version >= 23 ? blob->address + field(&header, layout->blob_code_offset, 4)
	                                   : field(&header, layout->blob_code_begin, 8);
	uint32_t frame_words = (uint32_t)field(&header, layout->blob_frame_words, 4);
	blob->frame_bytes = frame_words >= 2 && frame_words <= FRAME_LIMIT_WORDS ? frame_words * WORD_BYTES : 0;
	if (!*blob->name || !blob_holds(blob, address) || !blob_holds(blob, blob->code) ||
	    (blob_is_method(blob) && !read_method_part(blob, vm, &header)) || !is_unchanged(blob, vm))
		return NULL;
	blob->since_ns = runtime_now_ns(vm->host);
	vm_counters_update(&vm->counters, vm->host, layout);
	blob->nothing_freed_since_ns = vm->counters.nothing_freed_since_ns;
	return TAKE(blob);
}

/* The position of the first known blob that ends above the address. */
static size_t position_of(const struct blobs *blobs, uint64_t address)
{
	size_t low = 0, high = arrlenu(blobs->known);
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (blobs->known[middle]->address + blobs->known[middle]->identity.size_bytes <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void add_blob(struct blobs *blobs, struct vm *vm, struct blob *blob)
{
	size_t position = position_of(blobs, blob->address);
	while (position < arrlenu(blobs->known) &&
	       blobs->known[position]->address < blob->address + blob->identity.size_bytes) {
		/* A blob that was last seen long ago says nothing about the time of this sample. */
		blob->is_successor |= blobs->known[position]->checked_ns + RECENT_NS > vm->sample_ns;
		arrput(blobs->retired, blobs->known[position]);
		arrdel(blobs->known, position);
	}
	arrins(blobs->known, position, blob);
	blobs->newest_id = MAX(blobs->newest_id, blob->identity.compile_id);
	vm->cached_bytes += sizeof(*blob) + arrcap(blob->pcs) * sizeof(*blob->pcs) + arrlenu(blob->scopes) +
	                    arrlenu(blob->metadata) * WORD_BYTES;
}

/* Whether a known blob was still there at the time of the sample. */
static bool check_blob(struct blob *blob, struct vm *vm)
{
	if (blob->checked_ns >= vm->sample_ns || blob->kind == BLOB_INTERPRETER)
		return true;
	if (is_unchanged(blob, vm)) {
		blob->checked_ns = vm_counters_time_ns(&vm->counters);
		blob->alive_ns = vm->sample_ns;
		return true;
	}
	vm_counters_update(&vm->counters, vm->host, &vm->layout);
	return vm_has_just_ended(vm) && (!blob_is_method(blob) || !vm_may_have_freed_since(vm, blob->alive_ns));
}

/*
 * Whether a known blob whose place is free now must be the code that ran. From version 20 on only collections free
 * code, and a successor that has come and gone would have needed a second one.
 */
static bool was_last_at_its_address(const struct blob *blob, const struct vm *vm)
{
	uint64_t growth[COUNTER_COUNT];
	return vm->layout.version >= 20 && !vm->counters.is_unreadable && blob_is_method(blob) &&
	       vm_counters_growth(&vm->counters, blob->alive_ns, vm_counters_time_ns(&vm->counters), growth) &&
	       growth[COUNTER_OLD_COLLECTIONS] == 1 && !growth[COUNTER_UNLOADED_CLASSES];
}

struct blob *blobs_find(struct blobs *blobs, struct vm *vm, uint64_t address)
{
	const struct code_heap *heap = blobs_find_heap(blobs, address);
	if (!heap)
		return NULL;
	size_t position = position_of(blobs, address);
	struct blob *blob = position < arrlenu(blobs->known) ? blobs->known[position] : NULL;
	if (blob && !blob_holds(blob, address))
		blob = NULL;
	if (!blob || !check_blob(blob, vm)) {
		struct blob *current = read_blob(heap, vm, address);
		if (current)
			add_blob(blobs, vm, blob = current);
		else if (!blob || !was_last_at_its_address(blob, vm))
			return NULL;
	}
	return blob->is_successor && vm->sample_ns < blob->since_ns ? NULL : blob;
}

const struct described_pc *blob_find_described_pc(const struct blob *blob, uint64_t pc)
{
	size_t low = 0, high = arrlenu(blob->pcs);
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (blob->pcs[middle].pc < pc)
			low = middle + 1;
		else
			high = middle;
	}
	return low < arrlenu(blob->pcs) ? &blob->pcs[low] : NULL;
}
