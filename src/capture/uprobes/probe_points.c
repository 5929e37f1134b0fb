#include "capture/uprobes/probe_points.h"

#include <inttypes.h>

#include "base/array.h"
#include "binary/elf/eh_frame.h"
#include "binary/elf/unwind_ranges.h"
#include "binary/elf/usdt.h"
#include "capture/uprobes/probe_instruction.h"
#include "unwind/cfi.h"

#define FUNCTION_BYTE_LIMIT (1 << 20)
/* The most functions and cold parts that are followed from one. A jump to a further one counts as a departure. */
#define PART_LIMIT 32
#define ENTRY_INSTRUCTION_LIMIT 24
#define RETURN_SITE_LIMIT 32

struct code_reader {
	const struct binary *binary;
	struct eh_frame *eh_frame;
	struct unwind_ranges *unwind_ranges;
	/* Arrays. */
	ARRAY(struct range) segments;
	ARRAY(struct range) symbol_ranges;
	ARRAY(struct range) stubs;
	/* The USDT probes that have a semaphore. The kernel refuses to have a probe there both with and without it. */
	ARRAY(struct range) usdt_sites;
};

/* A function or a part of one, read from its start to its end. */
struct part {
	uint64_t start;
	uint64_t end;
	/* Arrays of the same length. */
	ARRAY(struct probe_instruction) instructions;
	ARRAY(uint64_t) addresses;
	/* By instruction: a jump leads to it. */
	bool *is_target;
};

struct code_reader *code_reader_create(const struct binary *binary, ARRAY(const struct function_symbol) functions)
{
	static const char *const stub_sections[] = { ".plt", ".plt.got", ".plt.sec", ".iplt" };
	struct code_reader *reader = NEW(struct code_reader);
	reader->binary = binary;
	reader->eh_frame = eh_frame_open(binary);
	reader->unwind_ranges = unwind_ranges_create(binary);
	AUTO(elf_end) Elf *elf = binary_elf(binary);
	GElf_Phdr segment;
	for (int i = 0; i < PN_XNUM && gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
			ranges_add(&reader->segments, segment.p_vaddr, segment.p_vaddr + segment.p_filesz, 0);
	ranges_sort(reader->segments);
	FOR_EACH(function, functions)
		ranges_add(&reader->symbol_ranges, function->address, function->address + function->size_bytes, 0);
	ranges_sort(reader->symbol_ranges);
	GElf_Shdr section;
	for (size_t i = 0; i < COUNT_OF(stub_sections); i++)
		if (elf_find_section(elf, stub_sections[i], &section))
			ranges_add(&reader->stubs, section.sh_addr, section.sh_addr + section.sh_size, 0);
	ranges_sort(reader->stubs);
	AUTO(usdt_free_probes) ARRAY(struct usdt_probe) probes = usdt_read_probes(binary);
	FOR_EACH(probe, probes)
		if (probe->semaphore_address)
			ranges_add(&reader->usdt_sites, probe->address, probe->address + 1, 0);
	ranges_sort(reader->usdt_sites);
	return reader;
}

void code_reader_free(struct code_reader *reader)
{
	if (!reader)
		return;
	eh_frame_free(reader->eh_frame);
	unwind_ranges_free(reader->unwind_ranges);
	arrfree(reader->segments);
	arrfree(reader->symbol_ranges);
	arrfree(reader->stubs);
	arrfree(reader->usdt_sites);
	free(reader);
}

/* Zeros if nothing says which function the address is in. */
static struct range range_around(const struct code_reader *reader, uint64_t address)
{
	struct range range = unwind_ranges_find_before(reader->unwind_ranges, address);
	const struct range *symbol = ranges_find(reader->symbol_ranges, address);
	return address < range.end ? range : symbol ? *symbol : (struct range){ 0 };
}

bool code_reader_in_same_function(const struct code_reader *reader, uint64_t address, uint64_t other_address)
{
	struct range range = range_around(reader, address);
	return other_address >= range.start && other_address < range.end;
}

/* Empty unless all of the range is code. */
static struct code code_of(const struct code_reader *reader, const struct range *range)
{
	const struct range *segment = ranges_find(reader->segments, range->start);
	size_t size_bytes = 0;
	/* Not through a cursor, which takes 0 for no address: on arm64 the code segment begins there. */
	const uint8_t *bytes = binary_bytes_at(reader->binary, range->start, &size_bytes);
	if (!segment || range->end > segment->end || size_bytes < range->end - range->start)
		return (struct code){ 0 };
	return (struct code){ .at = bytes, .after_bytes = range->end - range->start };
}

static struct code advance(struct code code, size_t size_bytes)
{
	return (struct code){ code.at + size_bytes, code.before_bytes + size_bytes, code.after_bytes - size_bytes };
}

static void part_deinit(struct part *part)
{
	arrfree(part->instructions);
	arrfree(part->addresses);
	free(part->is_target);
}

#define AUTO_PART __attribute__((cleanup(part_deinit)))

static bool part_has(const struct part *part, uint64_t address)
{
	return address >= part->start && address < part->end;
}

static int compare_addresses(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* Of the instruction that starts there, or -1. */
static ptrdiff_t index_of(const struct part *part, uint64_t address)
{
	const uint64_t *found =
		bsearch(&address, part->addresses, arrlenu(part->addresses), sizeof(address), compare_addresses);
	return found ? found - part->addresses : -1;
}

/* Of a direct jump or branch, or 0. */
static uint64_t target_of(const struct part *part, ptrdiff_t index)
{
	const struct instruction *decoded = &part->instructions[index].decoded;
	return decoded->flow == FLOW_JUMP || decoded->flow == FLOW_BRANCH
	               ? part->addresses[index] + decoded->distance_bytes
	               : 0;
}

static struct error *mark_target(struct part *part, uint64_t address)
{
	ptrdiff_t index = index_of(part, address);
	if (index < 0)
		return error_new("%#" PRIx64 " is in the middle of an instruction", address);
	part->is_target[index] = true;
	return NULL;
}

static struct error *mark_jumps(const struct part *from, struct part *to)
{
	for (ptrdiff_t i = 0; i < arrlen(from->addresses); i++)
		if (part_has(to, target_of(from, i)))
			TRY(mark_target(to, target_of(from, i)));
	return NULL;
}

/* Reads the code around an address, which must be the start of an instruction. */
static struct error *read_part(const struct code_reader *reader, uint64_t address, struct part *part)
{
	struct range range = range_around(reader, address);
	if (!range.end)
		return error_new("neither its symbol nor unwind data say where it ends");
	struct code code = code_of(reader, &range);
	if (!code.at)
		return error_new("it lies outside the file's code");
	if (code.after_bytes > FUNCTION_BYTE_LIMIT)
		return error_new("it has more than %d bytes of code", FUNCTION_BYTE_LIMIT);
	*part = (struct part){ .start = range.start, .end = range.end };
	while (code.after_bytes) {
		struct probe_instruction instruction = probe_instruction_decode(code, part->instructions);
		if (!instruction.decoded.size_bytes)
			return error_new("its bytes at %#" PRIx64 " are no known instruction",
			                 part->start + code.before_bytes);
		if (ranges_find(reader->usdt_sites, part->start + code.before_bytes))
			instruction.cost = PROBE_NEVER;
		arrput(part->instructions, instruction);
		arrput(part->addresses, part->start + code.before_bytes);
		code = advance(code, instruction.decoded.size_bytes);
	}
	part->is_target = NEW_ARRAY(bool, arrlenu(part->addresses));
	TRY(mark_jumps(part, part));
	return mark_target(part, address);
}

/* Adds what an instruction does to the stack's depth. False if that is not a known amount. */
static bool follow_stack(const struct instruction *instruction, int64_t *depth_bytes)
{
	for (size_t i = 0; i < instruction->effect_count; i++) {
		const struct effect *effect = &instruction->effects[i];
		if (effect->kind == EFFECT_STORE || effect->operand != REGISTER_SP)
			continue;
		if (effect->kind != EFFECT_ASSIGN || effect->base != REGISTER_SP)
			return false;
		*depth_bytes -= effect->offset;
	}
	return *depth_bytes >= 0 && *depth_bytes <= INT32_MAX;
}

/*
 * Whether the code from an instruction on makes one call, to grow the stack, and goes back to the function's start. A
 * panic's call often lies just before that code, and seems to run on into it.
 */
static bool starts_over(const struct part *part, ptrdiff_t index, uint64_t function)
{
	for (unsigned call_count = 0; index >= 0 && index < arrlen(part->addresses); index++) {
		enum flow flow = part->instructions[index].decoded.flow;
		call_count += flow == FLOW_CALL;
		if (flow != FLOW_NEXT && flow != FLOW_CALL)
			return call_count == 1 && flow == FLOW_JUMP && target_of(part, index) == function;
	}
	return false;
}

static ptrdiff_t skip_stack_check(const struct part *part, ptrdiff_t first)
{
	uint64_t function = part->addresses[first];
	for (ptrdiff_t i = first; i + 1 < arrlen(part->addresses); i++) {
		enum flow flow = part->instructions[i].decoded.flow;
		if (flow == FLOW_BRANCH && starts_over(part, index_of(part, target_of(part, i)), function))
			first = i + 1;
		else if (flow != FLOW_NEXT)
			break;
	}
	return first;
}

static struct error *refuse_entry(void)
{
	return error_new("the kernel cannot safely probe its first instructions");
}

/* For assembly whose symbol has no size. Its callers jump there, so an instruction does start there. */
static struct error *take_first_instruction(const struct code_reader *reader, uint64_t function,
                                            struct function_entry *entry)
{
	const struct range *segment = ranges_find(reader->segments, function);
	struct code code = segment ? code_of(reader, &(struct range){ .start = function, .end = segment->end })
	                           : (struct code){ 0 };
	*entry = (struct function_entry){ .address = function };
	return code.at && probe_instruction_decode(code, NULL).cost != PROBE_NEVER ? NULL : refuse_entry();
}

struct error *find_function_entry(struct code_reader *reader, uint64_t function, unsigned needs,
                                  struct function_entry *entry)
{
	if (!range_around(reader, function).end)
		return take_first_instruction(reader, function, entry);
	AUTO_PART struct part part = { 0 };
	TRY(read_part(reader, function, &part));
	ptrdiff_t first = index_of(&part, function);
	if (needs & NEEDS_GROWN_STACK)
		first = skip_stack_check(&part, first);
	enum probe_cost best = PROBE_NEVER;
	int64_t depth_bytes = 0;
	for (ptrdiff_t i = first; i < MIN(arrlen(part.addresses), first + ENTRY_INSTRUCTION_LIMIT); i++) {
		const struct probe_instruction *instruction = &part.instructions[i];
		/* A loop would hit the probe on each round. */
		if (i > first && part.is_target[i] && best != PROBE_NEVER)
			break;
		/* A span that a USDT probe begins must lie inside the function's. */
		if (best != PROBE_NEVER && ranges_find(reader->usdt_sites, part.addresses[i]))
			break;
		if (instruction->cost < best) {
			best = instruction->cost;
			*entry = (struct function_entry){ part.addresses[i], (uint32_t)depth_bytes };
		}
		if (instruction->decoded.flow != FLOW_NEXT || !follow_stack(&instruction->decoded, &depth_bytes) ||
		    (needs & NEEDS_ARGUMENTS && !instruction->keeps_arguments) ||
		    (needs & NEEDS_FIRST_ARGUMENT && !instruction->keeps_first_argument) ||
		    (needs & NEEDS_STACK_POINTER && depth_bytes))
			break;
	}
	return best == PROBE_NEVER ? refuse_entry() : NULL;
}

/* With a frame on the stack, a jump cannot be a tail call. */
static bool has_frame(const struct code_reader *reader, uint64_t address)
{
	struct rule rule = { 0 };
	if (!cfi_find_rule(eh_frame_handle(reader->eh_frame), address, &rule))
		return false;
	bool is_at_entry =
		rule.kind == RULE_OFFSETS && rule.cfa_register == REGISTER_SP && rule.cfa_offset == CALL_PUSHES_BYTES;
	rule_release(&rule);
	return !is_at_entry;
}

static bool is_tail_call(const struct code_reader *reader, const struct part *part, ptrdiff_t index)
{
	const struct probe_instruction *instruction = &part->instructions[index];
	if (instruction->departure != DEPARTURE_INDIRECT_JUMP || has_frame(reader, part->addresses[index]))
		return false;
	struct cursor entries = binary_cursor_at(reader->binary, instruction->table_address);
	return !instruction->table_address || !part_has(part, cursor_fixed(&entries, sizeof(uint64_t)));
}

/*
 * What no jump leads to is a switch's case or an exception's handler. In a function that can have neither, it is
 * padding, or data that its author put between the instructions.
 */
static struct error *check_for_data(const struct part *part)
{
	uint64_t doubtful = 0;
	bool is_reached = true;
	for (ptrdiff_t i = 0; i < arrlen(part->addresses); i++) {
		const struct probe_instruction *instruction = &part->instructions[i];
		enum flow flow = instruction->decoded.flow;
		is_reached |= part->is_target[i];
		if (is_reached && (flow == FLOW_CALL || instruction->departure == DEPARTURE_INDIRECT_JUMP ||
		                   instruction->departure == DEPARTURE_TABLE_JUMP))
			return NULL;
		if (!is_reached && flow != FLOW_NEXT && instruction->departure != DEPARTURE_TRAP)
			doubtful = part->addresses[i];
		is_reached &= flow == FLOW_NEXT || flow == FLOW_BRANCH;
	}
	return doubtful ? error_new("its bytes at %#" PRIx64 " may be data", doubtful) : NULL;
}

struct exit_search {
	const struct code_reader *reader;
	struct function_exits *exits;
	/* An array with an address in each part that has been read, or is yet to be. */
	ARRAY(uint64_t) parts;
};

/* False if the code at the address is not to be followed. A cold part has many ways in, all of them in `from`. */
static bool follow(struct exit_search *search, const struct part *from, uint64_t address)
{
	const struct code_reader *reader = search->reader;
	FOR_EACH(known, search->parts)
		if (code_reader_in_same_function(reader, *known, address))
			return true;
	if (arrlen(search->parts) == PART_LIMIT || ranges_find(reader->stubs, address))
		return false;
	AUTO_PART struct part part = { 0 };
	struct error *error = read_part(reader, address, &part);
	error = error ? error : mark_jumps(from, &part);
	error = error ? error : check_for_data(&part);
	bool is_code = !error;
	error_free(error);
	if (is_code)
		arrput(search->parts, address);
	return is_code;
}

static struct error *add_exit(const struct part *part, ptrdiff_t index, ARRAY(uint64_t) *addresses)
{
	if (part->instructions[index].cost == PROBE_NEVER)
		return error_new("the kernel cannot probe the instruction at %#" PRIx64 " that ends it",
		                 part->addresses[index]);
	arrput(*addresses, part->addresses[index]);
	return NULL;
}

/* A branch is not always taken, so it is the stub at its far end that tells. */
static struct error *add_branch_exit(struct exit_search *search, uint64_t target)
{
	const struct range *stubs = ranges_find(search->reader->stubs, target);
	struct code code = stubs ? code_of(search->reader, stubs) : (struct code){ 0 };
	if (!code.at || target % sizeof(uint64_t) ||
	    probe_instruction_decode(advance(code, target - stubs->start), NULL).cost == PROBE_NEVER)
		return error_new("it branches to %#" PRIx64 ", where it cannot be followed", target);
	arrput(search->exits->departures, target);
	return NULL;
}

static struct error *visit_instruction(struct exit_search *search, const struct part *part, ptrdiff_t index)
{
	struct function_exits *exits = search->exits;
	const struct probe_instruction *instruction = &part->instructions[index];
	if (instruction->departure == DEPARTURE_RETURN)
		return add_exit(part, index, &exits->returns);
	if (is_tail_call(search->reader, part, index))
		return add_exit(part, index, &exits->departures);
	if (instruction->callee_distance_bytes)
		arrput(exits->callees, part->addresses[index] + instruction->callee_distance_bytes);
	uint64_t target = target_of(part, index);
	if (!target)
		return NULL;
	arrput(exits->jump_targets, target);
	if (part_has(part, target) || follow(search, part, target) || has_frame(search->reader, part->addresses[index]))
		return NULL;
	return instruction->decoded.flow == FLOW_JUMP ? add_exit(part, index, &exits->departures)
	                                              : add_branch_exit(search, target);
}

struct error *find_function_exits(struct code_reader *reader, uint64_t function, struct function_exits *exits)
{
	struct exit_search search = { reader, exits, NULL };
	arrput(search.parts, function);
	struct error *error = NULL;
	for (ptrdiff_t i = 0; !error && i < arrlen(search.parts); i++) {
		AUTO_PART struct part part = { 0 };
		error = read_part(reader, search.parts[i], &part);
		/* follow() has checked the others. */
		error = error || i > 0 ? error : check_for_data(&part);
		for (ptrdiff_t index = 0; !error && index < arrlen(part.addresses); index++)
			error = visit_instruction(&search, &part, index);
		/* Assembly runs on from one range of unwind data into the next. */
		const struct range *symbol = ranges_find(reader->symbol_ranges, function);
		if (!error && symbol && arrlast(part.instructions).decoded.flow == FLOW_NEXT &&
		    ranges_find(reader->symbol_ranges, part.end) == symbol)
			follow(&search, &part, part.end);
	}
	arrfree(search.parts);
	if (!error && arrlen(exits->returns) + arrlen(exits->departures) > FUNCTION_EXIT_LIMIT)
		return error_new("it ends in more than %d places", FUNCTION_EXIT_LIMIT);
	return error;
}

void function_exits_deinit(struct function_exits *exits)
{
	arrfree(exits->returns);
	arrfree(exits->departures);
	arrfree(exits->jump_targets);
	arrfree(exits->callees);
}

static bool is_return_site(const struct part *part, ptrdiff_t index)
{
	return index > 0 && part->instructions[index - 1].callee_distance_bytes &&
	       part->instructions[index].cost != PROBE_NEVER;
}

/* Adds those of the function around `address`, and returns that function's end. */
static uint64_t add_return_sites(const struct code_reader *reader, uint64_t address, uint64_t function,
                                 ARRAY(uint64_t) *sites)
{
	struct range caller = range_around(reader, address);
	AUTO_PART struct part part = { 0 };
	struct error *error = read_part(reader, caller.start, &part);
	for (ptrdiff_t i = 0; !error && i < arrlen(part.addresses) && arrlen(*sites) < RETURN_SITE_LIMIT; i++)
		if (is_return_site(&part, i) &&
		    part.addresses[i - 1] + part.instructions[i - 1].callee_distance_bytes == function)
			arrput(*sites, part.addresses[i]);
	error_free(error);
	return caller.end;
}

ARRAY(uint64_t) find_return_sites(struct code_reader *reader, uint64_t function)
{
	ARRAY(uint64_t) sites = NULL;
	FOR_EACH(segment, reader->segments) {
		uint64_t read_until = 0;
		for (struct code code = code_of(reader, segment); code.after_bytes && arrlen(sites) < RETURN_SITE_LIMIT;
		     code = advance(code, 1)) {
			uint64_t address = segment->start + code.before_bytes;
			if (address >= read_until && code_may_call(code, (int64_t)(function - address)))
				read_until = add_return_sites(reader, address, function, &sites);
		}
	}
	return sites;
}
