#include "runtime/hotspot/objects.h"

#include "base/memory.h"
#include "runtime/hotspot/streams.h"
#include "unwind/machine.h"

enum {
	/* Nearly all symbols are shorter, and need only one read. */
	SHORT_SYMBOL_BYTES = 128,
	FIELD_LIMIT = 128,
	FIELD_TABLE_LIMIT_BYTES = 4096,
	/* HotSpot's Array<T> begins with its length. */
	ARRAY_DATA_OFFSET = 4,
	MARK_BYTES = 8,
	COMPACT_CLASS_SHIFT = 42,
};

char *vm_read_symbol(struct vm *vm, uint64_t symbol)
{
	const struct vm_layout *layout = &vm->layout;
	char start[SHORT_SYMBOL_BYTES];
	if (!symbol || layout->symbol_body >= sizeof(start))
		return NULL;
	bool has_start = runtime_read(vm->host, symbol, start, sizeof(start));
	size_t length = has_start ? copied_field(start, sizeof(start), layout->symbol_length, 2)
	                          : runtime_read_number(vm->host, symbol + layout->symbol_length, 2);
	AUTO_FREE char *text = NEW_ARRAY(char, length + 1);
	if (has_start && layout->symbol_body + length <= sizeof(start))
		memcpy(text, start + layout->symbol_body, length);
	else
		runtime_read(vm->host, symbol + layout->symbol_body, text, length);
	/* Freed memory nearly always has control characters, and real names have none. */
	for (size_t i = 0; i < length; i++)
		if ((uint8_t)text[i] < ' ')
			return NULL;
	return length ? TAKE(text) : NULL;
}

char *vm_read_pool_symbol(struct vm *vm, uint64_t pool, uint64_t index)
{
	uint64_t slot = pool + vm->layout.pool_size + index * WORD_BYTES;
	return index ? vm_read_symbol(vm, runtime_read_word(vm->host, slot)) : NULL;
}

char *vm_read_class_name(struct vm *vm, uint64_t class)
{
	return class ? vm_read_symbol(vm, runtime_read_word(vm->host, class + vm->layout.class_name)) : NULL;
}

/* Before version 21, a field is six 16-bit numbers. The last two hold its offset, above a tag of two bits. */
static size_t read_field_records(const uint8_t *table, size_t size_bytes, struct vm_field *fields)
{
	enum {
		RECORD_BYTES = 12,
		NAME = 2,
		TAGGED_OFFSET = 8,
		TAG_BITS = 2
	};
	size_t count = MIN(size_bytes / RECORD_BYTES, FIELD_LIMIT);
	for (size_t i = 0; i < count; i++) {
		const uint8_t *record = table + i * RECORD_BYTES;
		fields[i].name_index = (uint32_t)copied_field(record, RECORD_BYTES, NAME, 2);
		fields[i].offset = (uint32_t)copied_field(record, RECORD_BYTES, TAGGED_OFFSET, 4) >> TAG_BITS;
	}
	return count;
}

uint32_t vm_find_field(struct vm *vm, uint64_t class, const char *name)
{
	const struct vm_layout *layout = &vm->layout;
	bool is_stream = layout->version >= 21;
	uint64_t array = runtime_read_word(vm->host, class + layout->class_fields);
	uint8_t table[FIELD_TABLE_LIMIT_BYTES];
	size_t size_bytes = runtime_read_number(vm->host, array, 4) * (is_stream ? 1 : 2);
	size_bytes = MIN(size_bytes, sizeof(table));
	if (!runtime_read(vm->host, array + ARRAY_DATA_OFFSET, table, size_bytes))
		return 0;
	struct vm_field fields[FIELD_LIMIT];
	struct vm_stream stream = vm_stream_over(table, size_bytes, layout->version);
	size_t count = is_stream ? vm_stream_read_fields(stream, fields, FIELD_LIMIT)
	                         : read_field_records(table, size_bytes, fields);
	uint64_t pool = runtime_read_word(vm->host, class + layout->class_pool);
	for (size_t i = 0; i < count; i++) {
		AUTO_FREE char *found = vm_read_pool_symbol(vm, pool, fields[i].name_index);
		if (found && !strcmp(found, name))
			return fields[i].offset;
	}
	return 0;
}

uint64_t vm_read_root(struct vm *vm, uint64_t address)
{
	uint64_t reference = runtime_read_word(vm->host, address);
	if (!vm->flags.has_shifted_oops)
		return reference;
	/* On x86-64, the address begins just above the one bit that is set among bits 12 to 15. */
	unsigned remapped_bits = reference >> 12 & 0xf;
	return reference >> (HAS_LINK_REGISTER || !remapped_bits ? 16 : 13 + __builtin_ctz(remapped_bits));
}

static uint64_t expand(struct vm *vm, uint64_t narrow, uint64_t base_variable, uint64_t shift_variable)
{
	if (!narrow)
		return 0;
	return runtime_read_word(vm->host, base_variable) +
	       (narrow << (runtime_read_number(vm->host, shift_variable, 4) & 31));
}

uint64_t vm_read_reference(struct vm *vm, uint64_t address)
{
	if (!vm->flags.has_compressed_oops)
		return vm_read_root(vm, address);
	return expand(vm, runtime_read_number(vm->host, address, 4), vm->layout.oop_base, vm->layout.oop_shift);
}

uint64_t vm_read_object_class(struct vm *vm, uint64_t object)
{
	if (!object)
		return 0;
	if (!vm->flags.has_compressed_classes)
		return runtime_read_word(vm->host, object + MARK_BYTES);
	uint64_t narrow = vm->flags.has_compact_headers ? runtime_read_word(vm->host, object) >> COMPACT_CLASS_SHIFT
	                                                : runtime_read_number(vm->host, object + MARK_BYTES, 4);
	return expand(vm, narrow, vm->layout.class_base, vm->layout.class_shift);
}

ptrdiff_t vm_read_byte_array(struct vm *vm, uint64_t array, uint8_t *bytes, size_t limit_bytes)
{
	AUTO_FREE char *class_name = vm_read_class_name(vm, vm_read_object_class(vm, array));
	if (!class_name || strcmp(class_name, "[B") != 0)
		return -1;
	size_t class_bytes = vm->flags.has_compact_headers ? 0 : vm->flags.has_compressed_classes ? 4 : 8;
	size_t length_offset = MARK_BYTES + class_bytes, data_offset = length_offset + 4;
	if (vm->layout.version < 23)
		data_offset += data_offset % WORD_BYTES;
	size_t size_bytes = runtime_read_number(vm->host, array + length_offset, 4);
	size_bytes = MIN(size_bytes, limit_bytes);
	return !size_bytes || runtime_read(vm->host, array + data_offset, bytes, size_bytes) ? (ptrdiff_t)size_bytes
	                                                                                     : -1;
}
