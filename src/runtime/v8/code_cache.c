#include "runtime/v8/code_cache.h"

#include "runtime/v8/optimized.h"

enum {
	INSTRUCTIONS_ALIGNMENT_BYTES = 32,
	SMALLEST_PAGE_BYTES = 4096,
	CODE_LIMIT_BYTES = 2 << 20,
	/* A search that does not yet know the map tries no more than this many words that could be one. */
	CANDIDATE_LIMIT = 256,
	CODE_WORDS = 8,
	/* The word of a Code object that points to its InstructionStream. */
	CODE_INSTRUCTIONS = 4,
	CODE_KIND_MASK = 0xf,
	BASELINE_PROLOGUE_LIMIT_BYTES = 64,
};

void v8_code_cache_deinit(struct v8_code_cache *cache)
{
	FOR_EACH(code, cache->codes)
		v8_code_free(*code);
	arrfree(cache->codes);
}

/* The index of the first code that ends after the address. */
static size_t find_index(const struct v8_code_cache *cache, uint64_t address)
{
	size_t low = 0, high = arrlenu(cache->codes);
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (cache->codes[middle]->end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct v8_code *v8_code_find(const struct v8_code_cache *cache, uint64_t address)
{
	size_t index = find_index(cache, address);
	return index < arrlenu(cache->codes) && cache->codes[index]->start <= address ? cache->codes[index] : NULL;
}

/* Searches backwards for the header of the instructions at an address. Returns that object, or 0. */
static uint64_t find_instructions(struct v8_code_cache *cache, uint64_t address)
{
	struct v8_heap *heap = cache->checker->heap;
	uint64_t words[SMALLEST_PAGE_BYTES / sizeof(uint64_t)], page = 0;
	uint64_t header = (address & -(uint64_t)INSTRUCTIONS_ALIGNMENT_BYTES) - heap->layout.instructions_header_bytes;
	for (size_t tried = 0; address - header < CODE_LIMIT_BYTES && tried < CANDIDATE_LIMIT;
	     header -= INSTRUCTIONS_ALIGNMENT_BYTES) {
		if (!page || header < page) {
			page = header & -(uint64_t)SMALLEST_PAGE_BYTES;
			if (!page || !runtime_read(heap->host, page, words, sizeof(words)))
				return 0;
		}
		uint64_t map = words[(header - page) / sizeof(uint64_t)];
		if (map && map == cache->instructions_map)
			return header + 1;
		/* Isolates need not share their maps, so another one may be right too. */
		if (!v8_is_pointer(map))
			continue;
		tried++;
		if (v8_map_type(heap, map) == heap->layout.instructions_type) {
			cache->instructions_map = map;
			return header + 1;
		}
	}
	return 0;
}

static uint32_t number_at(const uint64_t words[CODE_WORDS], size_t offset)
{
	return (uint32_t)(words[offset / sizeof(uint64_t)] >> 8 * (offset % sizeof(uint64_t)));
}

static enum v8_code_kind classify(const struct v8_layout *layout, int32_t kind)
{
	if (kind == layout->version->regexp_kind)
		return V8_CODE_REGEXP;
	return kind < layout->baseline_kind    ? V8_CODE_STUB
	       : kind == layout->baseline_kind ? V8_CODE_BASELINE
	                                       : V8_CODE_OPTIMIZED;
}

/* On x86-64, baseline code begins by calling a builtin that builds its frame. */
static uint64_t find_frameless_end(struct v8_heap *heap, uint64_t start)
{
	uint8_t bytes[BASELINE_PROLOGUE_LIMIT_BYTES];
	if (HAS_LINK_REGISTER || !runtime_read(heap->host, start, bytes, sizeof(bytes)))
		return 0;
	struct instruction instruction = { 0 };
	size_t offset = 0;
	for (; instruction.flow == FLOW_NEXT; offset += instruction.size_bytes)
		instruction = instruction_decode_at((struct code){ bytes, 0, sizeof(bytes) }, (int64_t)offset);
	return instruction.flow == FLOW_CALL ? start + offset : 0;
}

static bool read_baseline_code(struct v8_code_cache *cache, uint64_t data, uint64_t table, struct v8_code *code)
{
	struct v8_heap *heap = cache->checker->heap;
	code->bytecode = v8_find_bytecode(heap, data);
	code->frameless_end = find_frameless_end(heap, code->start);
	code->evidence.identity = code->bytecode ^ code->start;
	/* The bytecode may get its positions later. */
	uint64_t field = v8_field_address(code->bytecode, heap->layout.version->bytecode_positions);
	uint64_t positions = runtime_read_word(heap->host, field);
	v8_evidence_add_guard(&code->evidence, field, &positions, sizeof(positions));

	AUTO_ARRAY(struct v8_position_row) rows = v8_read_positions(heap, positions);
	AUTO_ARRAY(uint8_t) sizes = NULL;
	AUTO_ARRAY(uint8_t) bytecode = NULL;
	if (rows && v8_read_bytes(heap, table, &sizes) && v8_read_bytes(heap, code->bytecode, &bytecode))
		code->positions = v8_positions_of_baseline(cursor_over(sizes, arrlenu(sizes)),
		                                           cursor_over(bytecode, arrlenu(bytecode)),
		                                           v8_image_bytecode_sizes(cache->image), rows);
	return code->bytecode;
}

static bool read_code(struct v8_code_cache *cache, uint64_t address, struct v8_code *code)
{
	struct v8_heap *heap = cache->checker->heap;
	const struct v8_layout *layout = &heap->layout;
	const struct v8_version *version = layout->version;
	uint64_t instructions = find_instructions(cache, address), header[2], words[CODE_WORDS];
	if (v8_read_object(heap, instructions, header, COUNT_OF(header)) != layout->instructions_type)
		return false;
	uint64_t object = version->has_code_in_one_object ? instructions : header[1];
	if (v8_read_object(heap, object, words, COUNT_OF(words)) != layout->code_type ||
	    (object != instructions && words[CODE_INSTRUCTIONS] != instructions))
		return false;
	code->start = v8_field_address(instructions, layout->instructions_header_bytes);
	code->end = code->start + MIN(number_at(words, version->code_size), CODE_LIMIT_BYTES);
	if (address >= code->end)
		return false;

	/* In all versions the position table follows the deoptimization data. */
	const uint64_t *tables = &words[version->code_deoptimization_data / sizeof(uint64_t)];
	v8_evidence_add_guard(&code->evidence, v8_field_address(instructions, 0), header, sizeof(header));
	v8_evidence_add_guard(&code->evidence, v8_field_address(object, version->code_deoptimization_data), tables,
	                      2 * sizeof(*tables));
	code->kind = classify(layout, (int32_t)(number_at(words, version->code_flags) & CODE_KIND_MASK));
	code->evidence.identity = code->start ^ code->kind;
	if (code->kind == V8_CODE_BASELINE)
		return read_baseline_code(cache, tables[0], tables[1], code);
	return code->kind != V8_CODE_OPTIMIZED || v8_read_optimized_code(cache->scripts, tables[0], tables[1], code);
}

static size_t code_memory_bytes(const struct v8_code *code)
{
	size_t size_bytes = sizeof(*code) + arrcap(code->positions) * sizeof(*code->positions) +
	                    arrcap(code->inlinings) * sizeof(*code->inlinings) +
	                    arrlenu(code->frames) * 2 * sizeof(*code->frames);
	if (code->kind == V8_CODE_OPTIMIZED)
		size_bytes += SMALLEST_MAP_BYTES;
	FOR_EACH(function, code->functions)
		size_bytes += 2 * sizeof(*function) + strlen(function->name);
	return size_bytes;
}

struct v8_code *v8_code_read(struct v8_code_cache *cache, uint64_t address)
{
	struct v8_heap *heap = cache->checker->heap;
	struct v8_code *code = NEW(struct v8_code);
	if (!read_code(cache, address, code) || !v8_evidence_seal(cache->checker, &code->evidence)) {
		v8_code_free(code);
		return NULL;
	}
	size_t index = find_index(cache, code->start);
	while (index < arrlenu(cache->codes) && cache->codes[index]->start < code->end) {
		struct v8_code *old = cache->codes[index];
		v8_evidence_replace(cache->checker, &code->evidence, &old->evidence);
		heap->cached_bytes -= code_memory_bytes(old);
		v8_code_free(old);
		arrdel(cache->codes, index);
	}
	arrins(cache->codes, index, code);
	heap->cached_bytes += code_memory_bytes(code);
	return code;
}
