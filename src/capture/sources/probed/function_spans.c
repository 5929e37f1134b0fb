/* The source of --span-func. bpf/function_spans.bpf.c says how calls are paired. */
#include <ctype.h>
#include <string.h>

#include "base/array.h"
#include "base/suggest.h"
#include "binary/demangle.h"
#include "binary/function_list.h"
#include "capture/sources/probed/function_points.h"
#include "capture/sources/probed/span_edges.h"

#define NAME_LIMIT 256
/* The most functions that one name may mean in a file, as overloads or the compiler's copies. */
#define MATCH_LIMIT 64
/* From about 5,000 calls a second on, the probes take a share of the time that a reader should know of. */
#define FREQUENT_CALLS_PER_TICK 500

struct wanted_function {
	/* Without the spaces around it. */
	char *typed;
	/* Of its spans: as typed, but demangled. */
	char *name;
	bool is_found;
	atomic_bool has_departed;
	atomic_uint calls_since_tick;
};

struct function_spans {
	const struct capture_parts *parts;
	struct probe_set *probes;
	struct span_edges *edges;
	struct debug_search *debug_search;
	/* An array. A span's number is its index. */
	ARRAY(struct wanted_function) wanted;
};

/* A function of one file. */
struct match {
	struct function_symbol symbol;
	uint16_t span;
	bool is_go;
	struct function_entry entry;
	struct function_exits exits;
};

/* Where a call can end without returning. Probes on them tell when it did. */
static const struct {
	const char *name;
	enum probe_flag flag;
} UNWINDERS[] = {
	{ "__cxa_begin_catch", AT_CATCH }, { "longjmp", AT_LONG_JUMP },       { "_longjmp", AT_LONG_JUMP },
	{ "siglongjmp", AT_LONG_JUMP },    { "__longjmp_chk", AT_LONG_JUMP },
};

static struct error *read_match(struct code_reader *reader, struct match *match)
{
	if (match->symbol.indirect)
		return error_new("it only chooses among implementations (name one, as `spperf report` shows it)");
	TRY(find_function_entry(reader, match->symbol.address, match->is_go ? NEEDS_GROWN_STACK : 0, &match->entry));
	return find_function_exits(reader, match->symbol.address, &match->exits);
}

/*
 * A probe has room for one span. Assembly that runs on into another function can share its entry; and in Go, whose ends
 * name their span too, a wrapper shares the returns of the function that it jumps to.
 */
static bool shares_probe(const struct match *match, const struct match *other)
{
	FOR_EACH(address, match->exits.returns) {
		FOR_EACH(other_address, other->exits.returns)
			if (*address == *other_address && match->is_go && match->span != other->span)
				return true;
	}
	return match->entry.address == other->entry.address;
}

static bool is_jumped_to(const struct match *match, ARRAY(const struct match) matches)
{
	FOR_EACH(other, matches) {
		FOR_EACH(target, other->exits.jump_targets)
			if (*target >= match->symbol.address && *target <= match->entry.address)
				return true;
	}
	return false;
}

static void plan_match(struct function_spans *spans, struct code_reader *reader, const struct match *match,
                       ARRAY(const struct match) matches, struct probe_plan *plan)
{
	/* Go's compiler makes no tail call through a pointer, so what seem to be departures are switches. */
	if (match->is_go) {
		plan_entry(plan, match->entry, AT_ENTRY | IN_GO, match->span);
		plan_addresses(plan, match->exits.returns, AT_RETURN | IN_GO, match->span);
		sink_notice(spans->parts->sink, "--span-func: goroutines change threads, so the calls of Go functions "
		                                "are async spans, with times but no samples inside");
		return;
	}
	plan_entry(plan, match->entry, AT_ENTRY | (is_jumped_to(match, matches) ? IS_JUMPED_TO : 0), match->span);
	plan_exits(plan, &match->exits);
	AUTO_ARRAY(uint64_t) sites = match->exits.departures ? find_return_sites(reader, match->symbol.address) : NULL;
	plan_addresses(plan, sites, AT_RETURN_SITE, 0);
}

static struct error *add_match(struct function_spans *spans, struct code_reader *reader, struct match match,
                               ARRAY(struct match) *matches)
{
	struct error *error = read_match(reader, &match);
	FOR_EACH(other, *matches)
		if (!error && shares_probe(&match, other))
			error = error_new("it is the same code as %s (give only one)",
			                  spans->wanted[other->span].typed);
	if (error)
		function_exits_deinit(&match.exits);
	else
		arrput(*matches, match);
	return error;
}

/* A Go name has its package before a dot. The C that is linked in with it has none. */
static bool is_go_function(const struct binary *binary, const char *symbol)
{
	AUTO_FREE char *name = demangle(symbol);
	return binary_is_go(binary) && strchr(name, '.');
}

struct file_reading {
	const struct located_binary *file;
	struct function_list functions;
	/* Made when it is first needed. */
	struct code_reader *reader;
	ARRAY(struct match) matches;
};

static struct code_reader *reader_of(struct file_reading *reading)
{
	if (!reading->reader)
		reading->reader = code_reader_create(reading->file->binary, reading->functions.all);
	return reading->reader;
}

static struct error *add_matches(struct function_spans *spans, struct file_reading *reading, uint16_t span)
{
	struct wanted_function *wanted = &spans->wanted[span];
	AUTO_ARRAY(struct function_symbol) symbols = function_list_find(&reading->functions, wanted->typed);
	/* Once a name is found, the private functions of further libraries are not what the user meant. */
	if (!symbols && !wanted->is_found && reading->functions.is_stripped) {
		function_list_complete(&reading->functions, spans->debug_search, reading->file);
		code_reader_free(TAKE(reading->reader));
		symbols = function_list_find(&reading->functions, wanted->typed);
	}
	wanted->is_found |= symbols != NULL;
	if (arrlen(symbols) > MATCH_LIMIT)
		return error_new("more than %d functions have that name (give its parameters too)", MATCH_LIMIT);
	FOR_EACH(symbol, symbols) {
		struct match match = { *symbol, span, .is_go = is_go_function(reading->file->binary, symbol->name) };
		TRY(add_match(spans, reader_of(reading), match, &reading->matches));
	}
	return NULL;
}

static void plan_unwinders(struct file_reading *reading, struct probe_plan *plan)
{
	for (size_t i = 0; i < COUNT_OF(UNWINDERS); i++) {
		const struct function_symbol *symbol = function_list_symbol(&reading->functions, UNWINDERS[i].name);
		if (!symbol || symbol->indirect)
			continue;
		struct function_entry entry;
		struct error *error = find_function_entry(reader_of(reading), symbol->address, NEEDS_ARGUMENTS, &entry);
		if (!error)
			plan_entry(plan, entry, UNWINDERS[i].flag, 0);
		error_free(error);
	}
}

static struct error *plan(void *context, const struct located_binary *file, struct probe_plan *plan)
{
	struct function_spans *spans = context;
	struct file_reading reading = { .file = file };
	function_list_init(&reading.functions, file->binary);
	struct error *error = NULL;
	for (ptrdiff_t span = 0; span < arrlen(spans->wanted); span++)
		error = error_first(error, error_prefix(add_matches(spans, &reading, span), "cannot probe %s in %s",
		                                        spans->wanted[span].typed, file->path));
	FOR_EACH(match, reading.matches)
		plan_match(spans, reader_of(&reading), match, reading.matches, plan);
	plan->is_auxiliary = !reading.matches;
	plan->reach = plan->is_auxiliary ? REACH_EACH_TARGET : REACH_ALL_IF_UNSHARED;
	plan_unwinders(&reading, plan);

	FOR_EACH(match, reading.matches)
		function_exits_deinit(&match->exits);
	arrfree(reading.matches);
	code_reader_free(reading.reader);
	function_list_deinit(&reading.functions);
	return error;
}

static void add_wanted(struct function_spans *spans, const char *text)
{
	AUTO_FREE char *typed = copy_string(text + strspn(text, " \t"));
	for (char *end = typed + strlen(typed); end > typed && isspace((unsigned char)end[-1]);)
		*--end = '\0';
	FOR_EACH(known, spans->wanted)
		if (strcmp(known->typed, typed) == 0)
			return;
	struct wanted_function wanted = { .name = typed[0] == '_' ? demangle(typed) : copy_string(typed) };
	wanted.typed = TAKE(typed);
	arrput(spans->wanted, wanted);
}

static struct error *create(const struct capture_parts *parts, void **source)
{
	const struct capture_options *options = parts->options;
	if (!options->span_functions)
		return NULL;
	if (arrlen(options->span_functions) > NAME_LIMIT)
		return error_usage("--span-func is given more than %d times (give fewer)", NAME_LIMIT);
	struct collector_bpf *skeleton = collector_skeleton(parts->collector);
	bpf_map__set_max_entries(skeleton->maps.deep_calls, DEEP_CALL_LIMIT);
	struct uprobe_programs programs = { .single = skeleton->progs.watch_function,
		                            .batched = skeleton->progs.watch_function_batched };
	struct function_spans *spans = *source = NEW(struct function_spans);
	spans->parts = parts;
	spans->edges = span_edges_create(parts->sink);
	spans->probes =
		probe_set_create(parts, programs, (struct probe_planner){ spans, "--span-func", plan, spans->edges });
	spans->debug_search = debug_search_create(options->debug_directories, arrlenu(options->debug_directories));
	FOR_EACH(typed, options->span_functions)
		add_wanted(spans, *typed);
	return NULL;
}

static void file_mapped(void *source, const struct file_mapping *mapped)
{
	probe_set_file_mapped(((struct function_spans *)source)->probes, mapped);
}

/* Whether `typed` is the name without its namespace, class or package. */
static bool is_unqualified(const char *typed, const char *name)
{
	ptrdiff_t start = (ptrdiff_t)strlen(name) - (ptrdiff_t)strlen(typed);
	return start > 0 && strchr(":./", name[start - 1]) && strcmp(name + start, typed) == 0;
}

static struct error *explain_missing(const struct function_spans *spans, const char *typed)
{
	ARRAY(char *) names = NULL;
	FOR_EACH(binary, probe_set_first_binaries(spans->probes)) {
		AUTO_FUNCTION_LIST struct function_list functions;
		function_list_init(&functions, *binary);
		FOR_EACH(function, functions.all)
			arrput(names, strchr(typed, '(') ? demangle_with_parameters(function->name)
			                                 : demangle(function->name));
	}
	struct suggestions suggestions = { .typed = typed };
	FOR_EACH(name, names)
		if (is_unqualified(typed, *name))
			suggestions_offer(&suggestions, *name);
	bool is_qualified = !suggestions.count;
	FOR_EACH(name, names)
		if (is_qualified)
			suggestions_offer(&suggestions, *name);
	struct error *error = error_suggest(
		error_new("--span-func: the target has no function '%s', or it is inlined or stripped", typed),
		&suggestions, "give --debug-dir for a stripped file, or --probe-file for one that is loaded later");
	strings_free(names);
	return error;
}

static struct error *check(void *source, __attribute__((unused)) bool is_launch)
{
	struct function_spans *spans = source;
	TRY(probe_set_check(spans->probes));
	/* A cgroup may be empty yet, and a command that does not exist has a better message to come. */
	FOR_EACH(wanted, spans->wanted)
		if (!wanted->is_found && probe_set_first_binaries(spans->probes))
			return explain_missing(spans, wanted->typed);
	return NULL;
}

static void record(void *source, __attribute__((unused)) struct stack_decoder *decoder,
                   const struct record_header *header, __attribute__((unused)) size_t size_bytes)
{
	struct function_spans *spans = source;
	const struct span_record *edge = (const struct span_record *)header;
	struct wanted_function *wanted = &spans->wanted[edge->span];
	span_edges_add(spans->edges, edge, wanted->name, NULL);
	wanted->calls_since_tick += edge->edge == EDGE_BEGIN;
	if (edge->edge == EDGE_DEPARTURE && !atomic_exchange(&wanted->has_departed, true))
		sink_notice(spans->parts->sink,
		            "--span-func: %s ends by jumping to another file or through a pointer, and some of its "
		            "spans end at that jump (-fno-optimize-sibling-calls makes it a call)",
		            wanted->name);
}

static void tick(void *source)
{
	struct function_spans *spans = source;
	probe_set_tick(spans->probes);
	FOR_EACH(wanted, spans->wanted)
		if (atomic_exchange(&wanted->calls_since_tick, 0) >= FREQUENT_CALLS_PER_TICK)
			sink_notice(
				spans->parts->sink,
				"--span-func: %s is called thousands of times a second, and each call costs the target "
				"2 to 20 microseconds, which the spans and samples include",
				wanted->name);
}

static void process_gone(void *source, uint32_t pid)
{
	probe_set_process_gone(((struct function_spans *)source)->probes, pid);
}

static void stop(void *source)
{
	struct function_spans *spans = source;
	struct sink *sink = spans->parts->sink;
	probe_set_stop(spans->probes);
	const struct collector_bpf *skeleton = collector_skeleton(spans->parts->collector);
	if (skeleton->bss->calls_too_deep)
		sink_notice(sink, "--span-func: calls more than %d deep were left out", CALL_DEPTH_LIMIT);
	if (skeleton->bss->calls_without_goroutine)
		sink_notice_loss(sink, "--span-func: calls in Go's assembly, or in Go before 1.17, were left out");
	FOR_EACH(wanted, spans->wanted)
		if (!wanted->is_found)
			sink_notice(sink, "--span-func: no target had a function '%s'", wanted->typed);
}

static void free_spans(void *source)
{
	struct function_spans *spans = source;
	probe_set_free(spans->probes);
	span_edges_free(spans->edges);
	debug_search_free(spans->debug_search);
	FOR_EACH(wanted, spans->wanted) {
		free(wanted->typed);
		free(wanted->name);
	}
	arrfree(spans->wanted);
	free(spans);
}

const struct source_type function_spans_source = {
	.create = create,
	.file_mapped = file_mapped,
	.check = check,
	.record = record,
	.tick = tick,
	.process_gone = process_gone,
	.stop = stop,
	.free = free_spans,
};
