#include "capture/uprobes/code_reader.h"

#include <inttypes.h>

#include "base/cursor.h"
#include "binary/elf/code_layout.h"
#include "binary/elf/unwind_ranges.h"
#include "binary/elf/usdt.h"
#include "binary/functions.h"
#include "unwind/frame_checker.h"

#define FUNCTION_BYTE_LIMIT (1 << 20)
#define INFERRED_BYTE_LIMIT 8192
/* The analysis of jemalloc, which takes the most of the known allocators, disassembles 0.5 MB. */
#define WORK_LIMIT_BYTES (8 << 20)

struct code_reader {
	const struct binary *binary;
	struct frame_checker *frame_checker;
	struct unwind_ranges *unwind_ranges;
	ARRAY(struct range) segments;
	ARRAY(struct range) symbol_ranges;
	ARRAY(struct range) plt_sections;
	/* The USDT probes. The value is 1 for one that has a semaphore. */
	ARRAY(struct range) usdt_sites;
	bool infers_bounds;
	/* How many more bytes may be disassembled, or NULL if there is no limit. */
	int64_t *budget_bytes;
};

struct code_reader *code_reader_create(const struct binary *binary, ARRAY(const struct function_symbol) functions)
{
	struct code_reader *reader = NEW(struct code_reader);
	reader->binary = binary;
	reader->frame_checker = frame_checker_create(binary);
	reader->unwind_ranges = unwind_ranges_create(binary);
	reader->segments = list_code_segments(binary);
	reader->plt_sections = list_plt_sections(binary);
	FOR_EACH(function, functions)
		ranges_add(&reader->symbol_ranges, function->address, function->address + function->size_bytes, 0);
	ranges_sort(reader->symbol_ranges);
	AUTO(usdt_free_probes) ARRAY(struct usdt_probe) probes = usdt_read_probes(binary);
	FOR_EACH(probe, probes)
		ranges_add(&reader->usdt_sites, probe->address, probe->address + 1, probe->semaphore_address != 0);
	ranges_sort(reader->usdt_sites);
	return reader;
}

void code_reader_free(struct code_reader *reader)
{
	if (!reader)
		return;
	frame_checker_free(reader->frame_checker);
	unwind_ranges_free(reader->unwind_ranges);
	arrfree(reader->segments);
	arrfree(reader->symbol_ranges);
	arrfree(reader->plt_sections);
	arrfree(reader->usdt_sites);
	free(reader->budget_bytes);
	free(reader);
}

void code_reader_infer_bounds(struct code_reader *reader)
{
	reader->infers_bounds = true;
}

void code_reader_limit_work(struct code_reader *reader)
{
	reader->budget_bytes = NEW(int64_t);
	*reader->budget_bytes = WORK_LIMIT_BYTES;
}

static bool spend(const struct code_reader *reader, size_t size_bytes)
{
	return !reader->budget_bytes || (*reader->budget_bytes -= (int64_t)size_bytes) >= 0;
}

/* `start` must be the start of an instruction. The result is all zeros if no end is found. */
static struct range infer_range(const struct code_reader *reader, uint64_t start)
{
	const struct range *segment = ranges_find(reader->segments, start);
	if (!segment || code_reader_find_plt(reader, start))
		return (struct range){ 0 };
	struct range rest = { .start = start, .end = MIN(segment->end, start + INFERRED_BYTE_LIMIT) };
	uint64_t furthest_target = start;
	for (struct code code = code_reader_bytes(reader, &rest); code.after_bytes;) {
		uint64_t address = start + code.before_bytes;
		struct probe_instruction instruction = probe_instruction_decode(code, NULL);
		if (!instruction.size_bytes || !spend(reader, instruction.size_bytes))
			break;
		if (instruction.flow == FLOW_BRANCH && address + instruction.distance_bytes < rest.end)
			furthest_target = MAX(furthest_target, address + instruction.distance_bytes);
		if ((instruction.flow == FLOW_JUMP || instruction.terminator) && address >= furthest_target)
			return (struct range){ .start = start, .end = address + instruction.size_bytes };
		code = code_advance(code, instruction.size_bytes);
	}
	return (struct range){ 0 };
}

struct range code_reader_function_range(const struct code_reader *reader, uint64_t address)
{
	struct range range = unwind_ranges_find_before(reader->unwind_ranges, address);
	const struct range *symbol = ranges_find(reader->symbol_ranges, address);
	if (address < range.end)
		return range;
	if (symbol)
		return *symbol;
	return reader->infers_bounds ? infer_range(reader, address) : (struct range){ 0 };
}

bool code_reader_in_same_function(const struct code_reader *reader, uint64_t address, uint64_t other_address)
{
	struct range range = code_reader_function_range(reader, address);
	return other_address >= range.start && other_address < range.end;
}

bool code_reader_in_same_symbol(const struct code_reader *reader, uint64_t address, uint64_t other_address)
{
	const struct range *symbol = ranges_find(reader->symbol_ranges, address);
	return symbol && ranges_find(reader->symbol_ranges, other_address) == symbol;
}

ARRAY(const struct range) code_reader_segments(const struct code_reader *reader)
{
	return reader->segments;
}

const struct range *code_reader_find_plt(const struct code_reader *reader, uint64_t address)
{
	return ranges_find(reader->plt_sections, address);
}

bool code_reader_is_usdt_site(const struct code_reader *reader, uint64_t address)
{
	return ranges_find(reader->usdt_sites, address);
}

bool code_reader_has_frame(const struct code_reader *reader, uint64_t address)
{
	return frame_checker_has_frame(reader->frame_checker, address);
}

struct code code_reader_bytes(const struct code_reader *reader, const struct range *range)
{
	const struct range *segment = ranges_find(reader->segments, range->start);
	size_t size_bytes = 0;
	/* binary_cursor_at() would not do: it rejects address 0, which is where the code segment begins on arm64. */
	const uint8_t *bytes = binary_bytes_at(reader->binary, range->start, &size_bytes);
	if (!segment || range->end > segment->end || size_bytes < range->end - range->start)
		return (struct code){ 0 };
	return (struct code){ .at = bytes, .after_bytes = range->end - range->start };
}

uint64_t code_reader_word_at(const struct code_reader *reader, uint64_t address)
{
	size_t size_bytes = 0;
	const uint8_t *bytes = binary_bytes_at(reader->binary, address, &size_bytes);
	struct cursor cursor = cursor_over(bytes, size_bytes);
	return cursor_fixed(&cursor, sizeof(uint64_t));
}

void disassembly_deinit(struct disassembly *disassembly)
{
	arrfree(disassembly->instructions);
	arrfree(disassembly->addresses);
	free(disassembly->is_jump_target);
}

bool disassembly_contains(const struct disassembly *disassembly, uint64_t address)
{
	return address >= disassembly->start && address < disassembly->end;
}

static int compare_addresses(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

ptrdiff_t disassembly_index_of(const struct disassembly *disassembly, uint64_t address)
{
	const uint64_t *found = bsearch(&address, disassembly->addresses, arrlenu(disassembly->addresses),
	                                sizeof(address), compare_addresses);
	return found ? found - disassembly->addresses : -1;
}

struct code disassembly_code_at(const struct disassembly *disassembly, ptrdiff_t index)
{
	return code_advance(disassembly->code, (ptrdiff_t)(disassembly->addresses[index] - disassembly->start));
}

uint64_t disassembly_jump_target(const struct disassembly *disassembly, ptrdiff_t index)
{
	const struct probe_instruction *instruction = &disassembly->instructions[index];
	bool is_direct_jump = instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH;
	return is_direct_jump ? disassembly->addresses[index] + instruction->distance_bytes : 0;
}

uint64_t disassembly_destination(const struct disassembly *disassembly, ptrdiff_t index)
{
	const struct probe_instruction *instruction = &disassembly->instructions[index];
	int64_t distance_bytes = instruction->callee_distance_bytes + instruction->slot_distance_bytes;
	return distance_bytes ? disassembly->addresses[index] + distance_bytes
	                      : disassembly_jump_target(disassembly, index);
}

static struct error *mark_jump_target(struct disassembly *disassembly, uint64_t address)
{
	ptrdiff_t index = disassembly_index_of(disassembly, address);
	if (index < 0)
		return error_new("%#" PRIx64 " is in the middle of an instruction", address);
	disassembly->is_jump_target[index] = true;
	return NULL;
}

struct error *disassembly_mark_jumps(const struct disassembly *from, struct disassembly *to)
{
	for (ptrdiff_t i = 0; i < arrlen(from->addresses); i++) {
		uint64_t jump_target = disassembly_jump_target(from, i);
		if (disassembly_contains(to, jump_target))
			TRY(mark_jump_target(to, jump_target));
	}
	return NULL;
}

struct error *code_reader_disassemble(const struct code_reader *reader, uint64_t address,
                                      struct disassembly *disassembly)
{
	struct range range = code_reader_function_range(reader, address);
	if (!spend(reader, MIN(range.end - range.start, FUNCTION_BYTE_LIMIT)))
		return error_new("the file's analysis has reached its limit of %d MiB of code", WORK_LIMIT_BYTES >> 20);
	if (!range.end)
		return error_new("neither its symbol nor unwind data say where it ends");
	struct code code = code_reader_bytes(reader, &range);
	if (!code.at)
		return error_new("it lies outside the file's code");
	if (code.after_bytes > FUNCTION_BYTE_LIMIT)
		return error_new("it has more than %d bytes of code", FUNCTION_BYTE_LIMIT);
	*disassembly = (struct disassembly){ .start = range.start, .end = range.end, .code = code };
	while (code.after_bytes) {
		uint64_t instruction_address = range.start + code.before_bytes;
		struct probe_instruction instruction = probe_instruction_decode(code, disassembly->instructions);
		if (!instruction.size_bytes)
			return error_new("its bytes at %#" PRIx64 " are no known instruction", instruction_address);
		/* The kernel refuses to have uprobes with and without a semaphore at one address. */
		const struct range *site = ranges_find(reader->usdt_sites, instruction_address);
		if (site && site->value)
			instruction.cost = PROBE_NEVER;
		arrput(disassembly->instructions, instruction);
		arrput(disassembly->addresses, instruction_address);
		code = code_advance(code, instruction.size_bytes);
	}
	disassembly->is_jump_target = NEW_ARRAY(bool, arrlenu(disassembly->addresses));
	TRY(disassembly_mark_jumps(disassembly, disassembly));
	return mark_jump_target(disassembly, address);
}

/*
 * Code that no direct jump reaches is usually a case of a switch statement or an exception handler. A function without
 * indirect jumps and calls can have neither. There, such bytes are padding, or data that an author of assembly has put
 * among the instructions.
 */
struct error *disassembly_check_for_data(const struct disassembly *disassembly)
{
	uint64_t suspect_address = 0;
	bool is_reached = true;
	for (ptrdiff_t i = 0; i < arrlen(disassembly->addresses); i++) {
		enum flow flow = disassembly->instructions[i].flow;
		enum terminator terminator = disassembly->instructions[i].terminator;
		is_reached |= disassembly->is_jump_target[i];
		if (is_reached && (flow == FLOW_CALL || terminator == TERMINATOR_INDIRECT_JUMP ||
		                   terminator == TERMINATOR_SWITCH_JUMP))
			return NULL;
		if (!is_reached && flow != FLOW_NEXT && terminator != TERMINATOR_TRAP)
			suspect_address = disassembly->addresses[i];
		is_reached &= flow == FLOW_NEXT || flow == FLOW_BRANCH;
	}
	return suspect_address ? error_new("its bytes at %#" PRIx64 " may be data", suspect_address) : NULL;
}
