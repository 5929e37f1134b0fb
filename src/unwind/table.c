#include "unwind/table.h"

#include <stdatomic.h>

#include "base/array.h"
#include "base/clock.h"
#include "binary/dwarf/debug_frame.h"
#include "binary/elf/eh_frame.h"
#include "binary/elf/mapped_file.h"
#include "binary/functions.h"
#include "binary/range_index.h"
#include "unwind/cfi.h"
#include "unwind/go.h"

/*
 * A look-up seldom reads further than NEARBY_CODE_BYTES on each side of its address. If that code is not in the page
 * cache, LOADED_CODE_BYTES on each side are loaded.
 */
#define NEARBY_CODE_BYTES 64
#define LOADED_CODE_BYTES (128u << 10)

/* How often a look-up checks that the page cache still has the unwind sections. */
#define CACHE_CHECK_INTERVAL_NS (100 * NS_PER_MS)

/*
 * The parts of a binary's unwind data. Each is loaded when it is first needed, and most binaries never need
 * .debug_frame or their function symbols.
 */
enum table_part {
	/* .eh_frame and Go's table, which every look-up needs. */
	PART_PRIMARY = 1 << 0,
	PART_DEBUG_FRAME = 1 << 1,
	PART_FUNCTIONS = 1 << 2,
	/*
	 * The file's pages that hold the unwind sections and the code around an address. The kernel may evict them at
	 * any time, so this part can go missing again.
	 */
	PART_PAGES = 1 << 3,
};

static const char *const unwind_sections[] = { ".eh_frame_hdr", ".eh_frame", ".gopclntab" };

struct table_parts {
	struct eh_frame *eh_frame;
	struct go_table *go;
	/* The bytes of each of unwind_sections. */
	struct cursor sections[COUNT_OF(unwind_sections)];
	struct dwarf_view *debug_view;
	/* The function symbols. A range's value is 1 for the cold part of a function, and otherwise 0. */
	ARRAY(struct range) functions;
};

struct unwind_table {
	atomic_uint serial;
	struct binary *binary;
	bool loads_on_request;
	/*
	 * The set of enum table_part that look-ups have needed and not found. It may be read without the mutex, but is
	 * changed only with it.
	 */
	atomic_uint missing;
	/* Guards all the members below. Look-ups need it too, because libdw fills its own caches as it is queried. */
	pthread_mutex_t mutex;
	/* The set of enum table_part that have been loaded. */
	unsigned loaded;
	struct table_parts parts;
	/* The look-up in progress has needed a part that is missing. */
	bool is_incomplete;
	/* The code to read when PART_PAGES is missing. */
	struct cursor missing_code;
	uint64_t cache_checked_ns;
	/*
	 * Set when pages that had just been read were not reported as cached, as on a file system with direct access
	 * (DAX). Checking the page cache is useless for such a file.
	 */
	bool skips_cache_checks;
};

static uint32_t next_serial(void)
{
	static atomic_uint last_serial;
	return ++last_serial;
}

struct unwind_table *unwind_table_create(struct binary *binary)
{
	struct unwind_table *table = NEW(struct unwind_table);
	table->serial = next_serial();
	table->binary = binary;
	pthread_mutex_init(&table->mutex, NULL);
	return table;
}

void unwind_table_free(struct unwind_table *table)
{
	if (!table)
		return;
	eh_frame_free(table->parts.eh_frame);
	dwarf_view_free(table->parts.debug_view);
	if (table->parts.go)
		go_table_free(table->parts.go);
	arrfree(table->parts.functions);
	pthread_mutex_destroy(&table->mutex);
	free(table);
}

const struct binary *unwind_table_binary(const struct unwind_table *table)
{
	return table->binary;
}

uint32_t unwind_table_serial(const struct unwind_table *table)
{
	return table->serial;
}

static void load_parts(struct binary *binary, unsigned wanted, struct table_parts *parts)
{
	if (wanted & PART_PRIMARY) {
		parts->eh_frame = eh_frame_open(binary);
		parts->go = binary_is_go(binary) ? go_table_open(binary) : NULL;
		AUTO(elf_end) Elf *elf = binary_elf(binary);
		GElf_Shdr header;
		for (size_t i = 0; i < COUNT_OF(unwind_sections); i++)
			if (elf_find_section(elf, unwind_sections[i], &header)) {
				parts->sections[i] = binary_cursor_at(binary, header.sh_addr);
				parts->sections[i].left = MIN(parts->sections[i].left, header.sh_size);
			}
	}
	if (wanted & PART_DEBUG_FRAME)
		parts->debug_view = dwarf_view_of_frames(binary);
	if (wanted & PART_FUNCTIONS) {
		AUTO_ARRAY(struct function_symbol) symbols = binary_functions(binary);
		FOR_EACH(symbol, symbols)
			ranges_add(&parts->functions, symbol->address, symbol->address + symbol->size_bytes,
			           strstr(symbol->name, ".cold") != NULL);
		ranges_sort(parts->functions);
	}
}

static bool are_sections_cached(const struct table_parts *parts)
{
	for (size_t i = 0; i < COUNT_OF(parts->sections); i++)
		if (!mapped_bytes_are_cached(parts->sections[i].at, parts->sections[i].left))
			return false;
	return true;
}

void unwind_table_load_on_request(struct unwind_table *table)
{
	table->loads_on_request = true;
}

bool unwind_table_lacks_data(const struct unwind_table *table)
{
	return table->missing;
}

void unwind_table_load(struct unwind_table *table)
{
	pthread_mutex_lock(&table->mutex);
	unsigned wanted = table->missing;
	struct table_parts parts = table->parts;
	struct cursor code = table->missing_code;
	pthread_mutex_unlock(&table->mutex);
	if (!wanted)
		return;

	load_parts(table->binary, wanted, &parts);
	bool stays_cached = true;
	if (wanted & (PART_PRIMARY | PART_PAGES)) {
		for (size_t i = 0; i < COUNT_OF(parts.sections); i++)
			mapped_bytes_read(parts.sections[i].at, parts.sections[i].left);
		mapped_bytes_read(code.at, code.left);
		binary_release_pages(table->binary);
		stays_cached = are_sections_cached(&parts) && mapped_bytes_are_cached(code.at, code.left);
	}

	LOCK_SCOPE(&table->mutex);
	table->parts = parts;
	table->loaded |= wanted;
	table->skips_cache_checks |= !stays_cached;
	table->cache_checked_ns = monotonic_ns();
	/* The order matters: a thread that sees that nothing is missing must also see the new serial. */
	table->serial = next_serial();
	table->missing &= ~wanted;
}

static void note_missing(struct unwind_table *table, enum table_part part)
{
	table->missing |= part;
	table->is_incomplete = true;
}

/* Loads the part if need be. In a table that loads on request, notes it as missing and returns false instead. */
static bool has_part(struct unwind_table *table, enum table_part part)
{
	if (table->loaded & part)
		return true;
	if (table->loads_on_request) {
		note_missing(table, part);
		return false;
	}
	load_parts(table->binary, part, &table->parts);
	table->loaded |= part;
	return true;
}

static struct cursor code_around(struct code code, size_t reach_bytes)
{
	size_t before_bytes = MIN(code.before_bytes, reach_bytes);
	return cursor_over(code.at - before_bytes, before_bytes + MIN(code.after_bytes, reach_bytes));
}

/* Returns false, and requests the pages, if a look-up at this code would block on reading the file. */
static bool has_pages(struct unwind_table *table, struct code code)
{
	if (!table->loads_on_request || table->skips_cache_checks)
		return true;
	uint64_t now_ns = monotonic_ns();
	bool is_check_due = now_ns - table->cache_checked_ns > CACHE_CHECK_INTERVAL_NS;
	struct cursor nearby = code_around(code, NEARBY_CODE_BYTES);
	if (mapped_bytes_are_cached(nearby.at, nearby.left) && (!is_check_due || are_sections_cached(&table->parts))) {
		table->cache_checked_ns = is_check_due ? now_ns : table->cache_checked_ns;
		return true;
	}
	table->missing_code = code_around(code, LOADED_CODE_BYTES);
	note_missing(table, PART_PAGES);
	return false;
}

static Dwarf_CFI *eh_frame_of(struct unwind_table *table)
{
	return eh_frame_handle(table->parts.eh_frame);
}

static Dwarf_CFI *debug_frame_of(struct unwind_table *table)
{
	bool has_view = has_part(table, PART_DEBUG_FRAME) && table->parts.debug_view;
	return has_view ? dwarf_getcfi(dwarf_view_handle(table->parts.debug_view)) : NULL;
}

static const struct go_table *go_of(struct unwind_table *table)
{
	return table->parts.go;
}

static const struct range *function_at(struct unwind_table *table, uint64_t address)
{
	return has_part(table, PART_FUNCTIONS) ? ranges_find(table->parts.functions, address) : NULL;
}

/*
 * Gives the code at `address`, with up to a megabyte of its segment before it. `lookup_address` selects the segment: it
 * is `address` itself, or the byte before a return address, which may lie just past the segment's end.
 */
static bool code_at(const struct binary *binary, uint64_t address, uint64_t lookup_address, struct code *code)
{
	size_t size_bytes;
	const uint8_t *bytes = binary_bytes_at(binary, lookup_address, &size_bytes);
	if (!bytes)
		return false;
	uint64_t before_bytes = 0;
	for (uint64_t step = 1 << 20; step; step /= 2) {
		size_t longer_bytes;
		const uint8_t *earlier = binary_bytes_at(binary, lookup_address - before_bytes - step, &longer_bytes);
		if (earlier && earlier + longer_bytes == bytes + size_bytes &&
		    longer_bytes == size_bytes + before_bytes + step)
			before_bytes += step;
		if (before_bytes == 1 << 20)
			break;
	}
	uint64_t skip = address - lookup_address;
	*code = (struct code){ .at = bytes + skip,
		               .before_bytes = before_bytes + skip,
		               .after_bytes = size_bytes - skip };
	return true;
}

static bool is_in_entry_code(struct unwind_table *table, struct code code, uint64_t address, uint64_t lookup_address)
{
	uint64_t entry = binary_entry_address(table->binary);
	if (!entry || !is_entry_code(code, address - entry))
		return false;
	/*
	 * The start-up code may end in a call with the next function directly after it, and would then seem to continue
	 * into that function.
	 */
	const struct range *function = function_at(table, lookup_address);
	return !function || function->start <= entry;
}

static struct rule infer_rule(struct unwind_table *table, uint64_t address, const struct inference_request *request)
{
	uint64_t lookup_address = address - request->after_call;
	if (is_in_entry_code(table, request->code, address, lookup_address) ||
	    (request->after_call && code_follows_clone(request->code)))
		return (struct rule){ .kind = RULE_ROOT };

	struct rule rule = { .kind = RULE_FRAME_POINTER, .flags = RULE_INFERRED }, from_start;
	enum inference inference = infer_from_return(request, &rule);
	if (inference == INFERENCE_SURE)
		return rule;
	/*
	 * Inference from the start is wrong for the cold part of a function, which has its own symbol but starts with
	 * the frame already built.
	 */
	const struct range *function = function_at(table, lookup_address);
	if (function && !function->value && infer_from_start(request, address - function->start, &from_start) &&
	    (from_start.kind != RULE_DEAD_END || inference == INFERENCE_NONE)) {
		rule_release(&rule);
		return from_start;
	}
	bool is_cut_short = inference == INFERENCE_NONE && request->session && request->session->is_cut_short;
	return is_cut_short ? (struct rule){ .kind = RULE_DEAD_END } : rule;
}

static bool stores_return_above_cfa(const struct rule *rule)
{
	for (unsigned i = 0; rule->kind == RULE_OFFSETS && i < rule->saved_count; i++)
		if (rule->saved_registers[i] == REGISTER_RETURN)
			return rule->saved_slots[i] >= 0;
	return false;
}

/*
 * Detects a fault in the CFI of glibc 2.36 on arm64, which describes the lazy-binding resolver without the two words
 * that the PLT has pushed. The sign is a return address that is saved at or above the CFA. That shows only from the
 * resolver's second instruction on, so a rule that saves nothing is judged by the next instruction's rule.
 */
static bool has_misplaced_cfa(struct unwind_table *table, uint64_t address, const struct rule *rule)
{
	if (rule->kind != RULE_OFFSETS || rule->saved_count)
		return stores_return_above_cfa(rule);
	struct rule next;
	if (!cfi_find_rule(eh_frame_of(table), address + sizeof(uint32_t), &next))
		return false;
	bool is_misplaced = stores_return_above_cfa(&next);
	rule_release(&next);
	return is_misplaced;
}

/*
 * Looks in Go's table, .eh_frame and .debug_frame. Returns false if none has a rule for the address, or if the rule is
 * known to be wrong.
 */
static bool find_declared_rule(struct unwind_table *table, uint64_t address, struct rule *rule)
{
	if (go_find_rule(go_of(table), address, rule))
		return true;
	if (cfi_find_rule(eh_frame_of(table), address, rule))
		return !HAS_LINK_REGISTER || !has_misplaced_cfa(table, address, rule);
	return cfi_find_rule(debug_frame_of(table), address, rule);
}

/*
 * Assembly often has CFI that only marks where it starts and ends, and so says that it never has a frame. Such a rule
 * could pick up a stale return address from inside the frame, so it is replaced if the instructions show a frame.
 */
static void correct_empty_cfi(struct unwind_table *table, uint64_t lookup_address,
                              const struct inference_request *request, struct rule *rule)
{
	struct rule inferred = { 0 };
	if (HAS_LINK_REGISTER || rule->flags || !rule_is_as_on_entry(rule) || go_of(table) ||
	    cfi_next_row_has_frame(eh_frame_of(table), lookup_address))
		return;
	if (infer_from_return(request, &inferred) >= INFERENCE_LIKELY && inferred.kind == RULE_OFFSETS &&
	    (inferred.cfa_register == REGISTER_SP || inferred.cfa_register == REGISTER_FP) &&
	    inferred.cfa_offset > CALL_PUSHES_BYTES)
		*rule = inferred;
	else
		rule_release(&inferred);
}

static struct rule find_rule(struct unwind_table *table, uint64_t address, struct inference_request *request)
{
	bool is_return_address = request->after_call;
	/*
	 * For a return address, look up the call before it. A call that never returns may be the last instruction of
	 * its function, and its return address then lies in the next function.
	 */
	uint64_t lookup_address = address - is_return_address;
	struct code code;
	if (!code_at(table->binary, address, lookup_address, &code))
		return (struct rule){ .kind = RULE_FRAME_POINTER };
	if (!has_part(table, PART_PRIMARY) || !has_pages(table, code))
		return (struct rule){ .kind = RULE_NOT_LOADED };

	bool is_trampoline = is_return_address && !code_follows_call(code);
	if ((is_trampoline || !is_return_address) && code_is_signal_return(code))
		return (struct rule){ .kind = RULE_SIGNAL_RETURN, .flags = RULE_INTERRUPTED_CALLER | RULE_TRAMPOLINE };
	if (is_trampoline && code_is_coroutine_end(code))
		return (struct rule){ .kind = RULE_ROOT, .flags = RULE_TRAMPOLINE };

	struct rule rule;
	if (is_trampoline && go_find_rule(go_of(table), address, &rule) && rule.flags & RULE_TRAMPOLINE)
		return rule;
	bool is_declared = find_declared_rule(table, lookup_address, &rule);
	if (is_trampoline && !is_declared)
		return (struct rule){ .kind = RULE_DEAD_END, .flags = RULE_NO_RETURN_ADDRESS };
	request->code = code;
	if (!is_declared)
		rule = infer_rule(table, address, request);
	else
		correct_empty_cfi(table, lookup_address, request, &rule);
	if (is_trampoline)
		rule.flags |= rule.kind == RULE_ROOT || rule.flags & RULE_INTERRUPTED_CALLER ? RULE_TRAMPOLINE
		                                                                             : RULE_NO_RETURN_ADDRESS;
	/*
	 * On x86-64, glibc has no CFI for the instructions after the clone that starts a thread, but does have it in
	 * fork and vfork, whose children keep their stacks. On arm64, code_follows_clone() tells the two apart.
	 */
	if (!is_return_address && (!is_declared || HAS_LINK_REGISTER) && code_follows_clone(code))
		rule.flags |= RULE_AFTER_CLONE;
	return rule;
}

static struct rule find_rule_in_instructions(struct unwind_table *table, uint64_t address,
                                             struct inference_request *request)
{
	struct rule rule = { .kind = RULE_DEAD_END };
	if (code_at(table->binary, address, address - request->after_call, &request->code) &&
	    has_pages(table, request->code))
		infer_from_return(request, &rule);
	return rule;
}

typedef struct rule (*rule_finder)(struct unwind_table *table, uint64_t address, struct inference_request *request);

/* Calls `find` with the mutex held, and discards its result if that rests on data that is missing or has changed. */
static struct rule look_up(struct unwind_table *table, rule_finder find, uint64_t address,
                           struct inference_request request)
{
	if (!table->binary)
		return (struct rule){ .kind = RULE_NOT_LOADED };
	if (!binary_is_native(table->binary))
		return (struct rule){ .kind = RULE_DEAD_END };
	LOCK_SCOPE(&table->mutex);
	table->is_incomplete = false;
	struct rule rule = find(table, address, &request);
	if (!table->is_incomplete && binary_is_intact(table->binary))
		return rule;
	rule_release(&rule);
	return (struct rule){ .kind = table->is_incomplete ? RULE_NOT_LOADED : RULE_DEAD_END };
}

struct rule unwind_table_find_rule(struct unwind_table *table, uint64_t address, bool is_return_address)
{
	return unwind_table_find_rule_within(table, address, is_return_address, NULL);
}

struct rule unwind_table_find_rule_within(struct unwind_table *table, uint64_t address, bool is_return_address,
                                          struct inference_session *session)
{
	return look_up(table, find_rule, address,
	               (struct inference_request){ .after_call = is_return_address, .session = session });
}

struct rule unwind_table_infer_rule(struct unwind_table *table, uint64_t address, bool is_return_address,
                                    struct inference_session *session)
{
	return look_up(table, find_rule_in_instructions, address,
	               (struct inference_request){ .after_call = is_return_address, .session = session });
}
