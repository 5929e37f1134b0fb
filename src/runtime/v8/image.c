#include "runtime/v8/image.h"

#include "binary/elf/unwind_ranges.h"

enum {
	/* The builtins take 1.4 MB or more. */
	GAP_STRIDE_BYTES = 512 << 10,
	/* The most padding around the builtins, which are aligned to pages of up to 64 KB. */
	PADDING_LIMIT_BYTES = 192 << 10,
	SMALL_FUNCTION_BYTES = 512,
	OPCODE_LIMIT = 256,
	SEARCH_CHUNK_BYTES = 4 << 20,
};

#define IMAGE_LIMIT_BYTES (UINT64_C(1) << 30)

/* The start of the first function after `function`, given an address in between. */
static uint64_t find_gap_end(struct unwind_ranges *ranges, struct range function, uint64_t inside, uint64_t beyond)
{
	while (beyond - inside > 1) {
		uint64_t middle = inside + (beyond - inside) / 2;
		if (unwind_ranges_find_before(ranges, middle).start == function.start)
			inside = middle;
		else
			beyond = middle;
	}
	return beyond;
}

static void find_builtins(struct v8_image *image, struct unwind_ranges *ranges)
{
	uint64_t last = image->code_end = MIN(unwind_ranges_find_before(ranges, UINT64_MAX).start, IMAGE_LIMIT_BYTES);
	for (uint64_t address = 0; address < last; address += GAP_STRIDE_BYTES) {
		struct range function = unwind_ranges_find_before(ranges, address);
		if (!function.end || function.end > address ||
		    unwind_ranges_find_before(ranges, address + GAP_STRIDE_BYTES).start != function.start)
			continue;
		address = find_gap_end(ranges, function, address, last);
		arrput(image->builtins, ((struct range){ .start = function.end, .end = address }));
	}
}

static struct code code_at(const struct binary *binary, uint64_t start, uint64_t end, uint64_t address)
{
	struct cursor bytes = binary_cursor_at(binary, start);
	size_t size_bytes = MIN(bytes.left, end - start), offset = address - start;
	return offset < size_bytes ? (struct code){ bytes.at + offset, offset, size_bytes - offset }
	                           : (struct code){ 0 };
}

/* The other functions that a small function ends by jumping to. The caller frees the array. */
static ARRAY(uint64_t) find_tail_calls(const struct binary *binary, struct range function)
{
	ARRAY(uint64_t) targets = NULL;
	uint64_t end = MIN(function.end, function.start + SMALL_FUNCTION_BYTES);
	for (uint64_t address = function.start; address < end;) {
		struct instruction instruction = instruction_decode_at(code_at(binary, address, end, address), 0);
		uint64_t target = address + (uint64_t)instruction.distance_bytes;
		if (instruction.flow == FLOW_JUMP && (target < function.start || target >= function.end))
			arrput(targets, target);
		address = instruction.size_bytes ? address + instruction.size_bytes : end;
	}
	return targets;
}

/*
 * Newer builds export only V8's API. There, Isolate::RequestGarbageCollectionForTesting() ends in one of two functions.
 * One is a small wrapper for full collections, and the other is the collector.
 */
static struct range find_collector(const struct binary *binary, struct unwind_ranges *ranges)
{
	struct exports exports = exports_of(binary);
	uint64_t address = exports_find(&exports, "_ZN2v88internal4Heap14CollectGarbageENS0_15AllocationSpaceENS0_"
	                                          "23GarbageCollectionReasonENS_15GCCallbackFlagsE");
	if (address)
		return unwind_ranges_find_before(ranges, address);
	address = exports_find(&exports,
	                       "_ZN2v87Isolate34RequestGarbageCollectionForTestingENS0_21GarbageCollectionTypeE");
	AUTO_ARRAY(uint64_t) targets = find_tail_calls(binary, unwind_ranges_find_before(ranges, address));
	if (!address || arrlen(targets) != 2)
		return (struct range){ 0 };
	for (size_t i = 0; i < 2; i++) {
		struct range collector = unwind_ranges_find_before(ranges, targets[i]);
		struct range wrapper = unwind_ranges_find_before(ranges, targets[1 - i]);
		if (collector.start == targets[i] && collector.end - collector.start > SMALL_FUNCTION_BYTES &&
		    wrapper.start == targets[1 - i] && wrapper.end - wrapper.start <= SMALL_FUNCTION_BYTES)
			return collector;
	}
	return (struct range){ 0 };
}

void v8_image_init(struct v8_image *image, const struct binary *binary)
{
	struct unwind_ranges *ranges = unwind_ranges_create(binary);
	*image = (struct v8_image){ .binary = binary, .collector = find_collector(binary, ranges) };
	find_builtins(image, ranges);
	unwind_ranges_free(ranges);
}

void v8_image_deinit(struct v8_image *image)
{
	arrfree(image->builtins);
}

struct code v8_image_builtin_at(const struct v8_image *image, uint64_t address)
{
	FOR_EACH(range, image->builtins)
		if (address >= range->start && address < range->end)
			return code_at(image->binary, range->start, range->end, address);
	return (struct code){ 0 };
}

bool v8_image_has_builtins_of_size(const struct v8_image *image, uint64_t size_bytes)
{
	FOR_EACH(range, image->builtins)
		if (size_bytes + PADDING_LIMIT_BYTES >= range->end - range->start)
			return true;
	return false;
}

uint64_t v8_image_find_first_builtin(const struct v8_image *image, const void *bytes, size_t size_bytes)
{
	FOR_EACH(range, image->builtins) {
		struct code code = v8_image_builtin_at(image, range->start);
		const uint8_t *found =
			code.at ? memmem(code.at, MIN(code.after_bytes, PADDING_LIMIT_BYTES), bytes, size_bytes) : NULL;
		if (found)
			return range->start + (uint64_t)(found - code.at);
	}
	return 0;
}

/*
 * The table has one row for each width of operands. Every row begins with four prefixes and the debugger's breakpoints,
 * which have no operand, one, two and so on.
 */
static struct v8_bytecode_sizes search_bytecode_sizes(struct cursor file)
{
	static const char single[] = "\1\1\1\1\1\2\3\4\5\5\6", twofold[] = "\1\1\1\1\1\3\5\7\11\7\11";
	const size_t pattern_bytes = sizeof(single) - 1, table_limit_bytes = (size_t)3 * OPCODE_LIMIT;
	const uint8_t *first;
	while (file.left && (first = memmem(file.at, file.left, single, pattern_bytes))) {
		cursor_bytes(&file, (uint64_t)(first - file.at) + 1);
		const uint8_t *second = file.left >= table_limit_bytes
		                                ? memmem(first, OPCODE_LIMIT + pattern_bytes, twofold, pattern_bytes)
		                                : NULL;
		if (second)
			return (struct v8_bytecode_sizes){ first, (size_t)(second - first) };
	}
	return (struct v8_bytecode_sizes){ 0 };
}

/* Constants follow the code in most files, so the search starts there. It keeps little of the file in memory. */
struct v8_bytecode_sizes v8_image_bytecode_sizes(struct v8_image *image)
{
	if (image->has_searched_sizes)
		return image->bytecode_sizes;
	image->has_searched_sizes = true;
	struct cursor file = binary_bytes(image->binary);
	uint64_t first = 0, chunk_count = MIN(file.left, IMAGE_LIMIT_BYTES) / SEARCH_CHUNK_BYTES + 1;
	binary_file_offset(image->binary, image->code_end, &first);
	for (uint64_t i = 0; i < chunk_count && !image->bytecode_sizes.opcode_count; i++) {
		size_t offset = (first / SEARCH_CHUNK_BYTES + i) % chunk_count * SEARCH_CHUNK_BYTES;
		size_t size_bytes = MIN(file.left - offset, SEARCH_CHUNK_BYTES + 4 * OPCODE_LIMIT);
		image->bytecode_sizes = search_bytecode_sizes(cursor_over(file.at + offset, size_bytes));
		binary_release_pages(image->binary);
	}
	return image->bytecode_sizes;
}
