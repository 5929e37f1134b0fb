/*
 * The event source of --span-func, which makes a span of each call of the named functions. It finds those functions in
 * each file and chooses the instructions to probe. bpf/function_spans.bpf.c explains how entries and returns are
 * paired.
 */
#include <ctype.h>
#include <string.h>

#include "base/array.h"
#include "base/suggest.h"
#include "binary/demangle.h"
#include "binary/function_list.h"
#include "binary/functions.h"
#include "capture/bpf/collector.h"
#include "capture/source.h"
#include "capture/sources/probed/function_points.h"
#include "capture/sources/probed/function_unwinding.h"
#include "capture/sources/probed/matched_functions.h"
#include "capture/sources/probed/span_decoder.h"
#include "capture/uprobes/probe_set.h"

/* The most times that --span-func may be given. */
#define NAME_LIMIT 256
/* The most functions that one name may match in a file, counting overloads and the compiler's copies. */
#define MATCH_LIMIT 64
/* The size of the map of open Go calls, which needs one entry for each call and one for each goroutine that has any. */
#define GO_CALL_LIMIT 65536
/* From about 5,000 calls a second, the probes cost so much time that the user is told. */
#define FREQUENT_CALLS_PER_TICK 500

/* One argument of --span-func. */
struct requested_function {
	/* The argument as the user typed it, without surrounding spaces. */
	char *typed;
	/* The name of its spans: the same text, but demangled. */
	char *name;
	bool is_found;
	atomic_bool was_called;
	/* One of its spans has ended early, at a tail call, and the user has been told. */
	atomic_bool has_ended_at_tail_call;
	atomic_uint calls_since_tick;
};

struct function_spans {
	struct sink *sink;
	struct collector *collector;
	const struct collector_bpf *skeleton;
	struct probe_set *probes;
	struct span_decoder *decoder;
	struct debug_search *debug_search;
	ARRAY(struct requested_function) requested;
	/* Gives out the span numbers for the probes' cookies and the records. */
	struct matched_functions *matched;
};

/* A function in one file that an argument of --span-func matches. */
struct function_match {
	struct function_symbol symbol;
	uint16_t span;
	bool is_go;
	struct function_entry entry;
	struct function_exits exits;
};

static struct error *read_match(struct code_reader *reader, struct function_match *match)
{
	if (match->symbol.indirect)
		return error_new("it only chooses among implementations (name one, as `spperf report` shows it)");
	TRY(find_function_entry(reader, match->symbol.address, match->is_go ? NEEDS_GROWN_STACK : 0, &match->entry));
	return find_function_exits(reader, match->symbol.address, &match->exits);
}

/*
 * Whether two matches would need the same probe, whose cookie has room for only one span number. An assembly function
 * that falls through into another can share its entry probe. In Go, the probe on a return instruction carries the span
 * number too, and a wrapper shares the return instructions of the function that it jumps to.
 */
static bool shares_probe(const struct function_match *match, const struct function_match *other)
{
	FOR_EACH(address, match->exits.returns) {
		FOR_EACH(other_address, other->exits.returns)
			if (*address == *other_address && match->is_go && match->span != other->span)
				return true;
	}
	return match->entry.address == other->entry.address;
}

/* Whether a jump in any of the matches, such as a loop or a tail call, leads back through this match's entry probe. */
static bool is_jumped_to(const struct function_match *match, ARRAY(const struct function_match) matches)
{
	FOR_EACH(other, matches) {
		FOR_EACH(target, other->exits.jump_targets)
			if (*target >= match->symbol.address && *target <= match->entry.address)
				return true;
	}
	return false;
}

static void plan_match(struct function_spans *spans, struct code_reader *reader, const struct function_match *match,
                       ARRAY(const struct function_match) matches, struct probe_plan *plan)
{
	/*
	 * Go's compiler makes no tail calls through pointers, so the indirect jumps of a Go function are switch
	 * statements.
	 */
	if (match->is_go) {
		plan_entry(plan, match->entry, AT_ENTRY | IN_GO, match->span);
		plan_addresses(plan, match->exits.returns, AT_RETURN | IN_GO, match->span);
		sink_notice(spans->sink, "--span-func: goroutines change threads, so the calls of Go functions "
		                         "are async spans, with times but no samples inside");
		return;
	}
	plan_entry(plan, match->entry, AT_ENTRY | (is_jumped_to(match, matches) ? IS_JUMPED_TO : 0), match->span);
	plan_exits(plan, &match->exits);
	/* After a tail call that cannot be followed, the end of the call is seen in the caller, where it returns to. */
	AUTO_ARRAY(uint64_t) sites = match->exits.tail_calls ? find_return_sites(reader, match->symbol.address) : NULL;
	plan_addresses(plan, sites, AT_RETURN_SITE, 0);
}

static struct error *add_match(struct function_spans *spans, struct code_reader *reader, struct function_match match,
                               ARRAY(struct function_match) *matches)
{
	struct error *error = read_match(reader, &match);
	FOR_EACH(other, *matches)
		if (!error && shares_probe(&match, other))
			error = error_new(
				"it is the same code as %s (give only one)",
				spans->requested[matched_functions_at(spans->matched, other->span)->argument].typed);
	if (error)
		function_exits_deinit(&match.exits);
	else
		arrput(*matches, match);
	return error;
}

/* A Go function's name has a dot after its package. The names of C functions in the same binary have no dot. */
static bool is_go_function(const struct binary *binary, const char *symbol)
{
	AUTO_FREE char *name = demangle(symbol);
	return binary_is_go(binary) && strchr(name, '.');
}

/* The state of planning one file. */
struct file_analysis {
	const struct located_binary *file;
	struct function_list functions;
	/* Created when it is first needed. */
	struct code_reader *reader;
	ARRAY(struct function_match) matches;
};

static struct code_reader *reader_of(struct file_analysis *analysis)
{
	if (!analysis->reader)
		analysis->reader = code_reader_create(analysis->file->binary, analysis->functions.all);
	return analysis->reader;
}

static struct error *add_matches(struct function_spans *spans, struct file_analysis *analysis, uint16_t argument)
{
	struct requested_function *requested = &spans->requested[argument];
	AUTO_ARRAY(struct function_symbol) symbols = function_list_find(&analysis->functions, requested->typed);
	/*
	 * A stripped file's debug file is searched only while the name has matched nowhere. After that, a private
	 * function of the same name in another library is not what the user meant.
	 */
	if (!symbols && !requested->is_found && analysis->functions.is_stripped) {
		function_list_complete(&analysis->functions, spans->debug_search, analysis->file);
		sink_take_notices(spans->sink,
		                  &(struct notices){ .lines = debug_search_take_notices(spans->debug_search) });
		code_reader_free(TAKE(analysis->reader));
		symbols = function_list_find(&analysis->functions, requested->typed);
	}
	requested->is_found |= symbols != NULL;
	if (arrlen(symbols) > MATCH_LIMIT)
		return error_new("more than %d functions have that name (give its parameters too)", MATCH_LIMIT);
	FOR_EACH(symbol, symbols) {
		struct function_match match = {
			*symbol, matched_functions_add(spans->matched, argument, requested->name, symbol),
			.is_go = is_go_function(analysis->file->binary, symbol->name)
		};
		TRY(add_match(spans, reader_of(analysis), match, &analysis->matches));
	}
	return NULL;
}

static struct error *plan(void *context, const struct located_binary *file, struct probe_plan *plan)
{
	struct function_spans *spans = context;
	struct file_analysis analysis = { .file = file };
	function_list_init(&analysis.functions, file->binary);
	struct error *error = NULL;
	for (ptrdiff_t i = 0; i < arrlen(spans->requested); i++)
		error = error_first(error, error_prefix(add_matches(spans, &analysis, i), "cannot probe %s in %s",
		                                        spans->requested[i].typed, file->path));
	FOR_EACH(match, analysis.matches)
		plan_match(spans, reader_of(&analysis), match, analysis.matches, plan);
	plan->is_auxiliary = !analysis.matches;
	plan->scope = plan->is_auxiliary ? PROBE_PER_PROCESS : PROBE_SYSTEM_WIDE_IF_UNSHARED;
	AUTO_ARRAY(struct unwinding_function) unwinding = find_unwinding_functions(&analysis.functions);
	FOR_EACH(function, unwinding)
		plan_unwinding_function(plan, reader_of(&analysis), &analysis.functions, function);

	FOR_EACH(match, analysis.matches)
		function_exits_deinit(&match->exits);
	arrfree(analysis.matches);
	code_reader_free(analysis.reader);
	function_list_deinit(&analysis.functions);
	return error;
}

static void add_requested(struct function_spans *spans, const char *text)
{
	AUTO_FREE char *typed = copy_string(text + strspn(text, " \t"));
	for (char *end = typed + strlen(typed); end > typed && isspace((unsigned char)end[-1]);)
		*--end = '\0';
	FOR_EACH(known, spans->requested)
		if (strcmp(known->typed, typed) == 0)
			return;
	struct requested_function requested = { .name = typed[0] == '_' ? demangle(typed) : copy_string(typed) };
	requested.typed = TAKE(typed);
	arrput(spans->requested, requested);
}

static void set_paused(void *context, uint32_t pid, bool is_paused)
{
	struct function_spans *spans = context;
	if (is_paused)
		span_decoder_pause(spans->decoder, pid);
	else
		span_decoder_resume(spans->decoder);
}

static struct error *create(const struct source_context *context, void **source)
{
	const struct capture_options *options = context->options;
	if (!options->span_functions)
		return NULL;
	if (arrlen(options->span_functions) > NAME_LIMIT)
		return error_usage("--span-func is given more than %d times (give fewer)", NAME_LIMIT);
	struct collector_bpf *skeleton = collector_skeleton(context->collector);
	bpf_map__set_max_entries(skeleton->maps.deep_calls, DEEP_CALL_LIMIT);
	bpf_map__set_max_entries(skeleton->maps.go_calls, GO_CALL_LIMIT);
	bpf_program__set_autoload(skeleton->progs.check_function_spans, true);
	struct uprobe_programs programs = { .perf_event = skeleton->progs.watch_function,
		                            .multi = skeleton->progs.watch_function_multi };
	struct function_spans *spans = *source = NEW(struct function_spans);
	spans->sink = context->sink;
	spans->collector = context->collector;
	spans->skeleton = skeleton;
	spans->matched = matched_functions_create();
	spans->decoder = span_decoder_create(context->sink);
	spans->probes = probe_set_create(context->sink, context->collector, probe_targets_of(options), programs,
	                                 (struct probe_planner){ spans, "--span-func", plan, set_paused });
	spans->debug_search = debug_search_create(options->debug_directories, arrlenu(options->debug_directories));
	FOR_EACH(typed, options->span_functions)
		add_requested(spans, *typed);
	return NULL;
}

static struct error *attach(void *source, uint32_t launched_pid)
{
	struct function_spans *spans = source;
	TRY(collector_attach(spans->collector, spans->skeleton->progs.check_function_spans));
	probe_set_attach(spans->probes, launched_pid);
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
	/*
	 * Without any binary there is no error: a cgroup may still be empty, and a command that does not exist gets a
	 * better message when it is launched.
	 */
	FOR_EACH(requested, spans->requested)
		if (!requested->is_found && probe_set_first_binaries(spans->probes))
			return explain_missing(spans, requested->typed);
	return NULL;
}

static void record(void *source, __attribute__((unused)) struct stack_decoder *decoder,
                   const struct record_header *header, __attribute__((unused)) size_t size_bytes)
{
	struct function_spans *spans = source;
	const struct span_record *edge = (const struct span_record *)header;
	const struct matched_function *function = matched_functions_at(spans->matched, edge->span);
	struct requested_function *requested = &spans->requested[function->argument];
	span_decoder_add_call(spans->decoder, edge, &function->names);
	atomic_store_explicit(&requested->was_called, true, memory_order_relaxed);
	requested->calls_since_tick += edge->edge == EDGE_BEGIN;
	if (edge->edge == EDGE_TAIL_CALL && !atomic_exchange(&requested->has_ended_at_tail_call, true))
		sink_notice(spans->sink,
		            "--span-func: %s ends by jumping to another file or through a pointer, and some of its "
		            "spans end at that jump (-fno-optimize-sibling-calls makes it a call)",
		            requested->name);
}

static void tick(void *source)
{
	struct function_spans *spans = source;
	probe_set_tick(spans->probes);
	FOR_EACH(requested, spans->requested)
		if (atomic_exchange(&requested->calls_since_tick, 0) >= FREQUENT_CALLS_PER_TICK)
			sink_notice(
				spans->sink,
				"--span-func: %s is called thousands of times a second, and each call costs the target "
				"2 to 20 microseconds, which the spans and samples include",
				requested->name);
}

static void process_gone(void *source, uint32_t pid)
{
	probe_set_process_gone(((struct function_spans *)source)->probes, pid);
}

static void stop(void *source)
{
	struct function_spans *spans = source;
	struct sink *sink = spans->sink;
	probe_set_stop(spans->probes);
	if (spans->skeleton->bss->calls_too_deep)
		sink_notice(sink, "--span-func: calls more than %d deep were left out", CALL_DEPTH_LIMIT);
	if (spans->skeleton->bss->calls_without_goroutine)
		sink_notice_loss(sink, "--span-func: calls in Go's assembly, or in Go before 1.17, were left out");
	FOR_EACH(requested, spans->requested) {
		if (!requested->is_found)
			sink_notice(sink, "--span-func: no target had a function '%s'", requested->typed);
		else if (!requested->was_called)
			sink_notice(sink,
			            "--span-func: %s was never called, so it has no spans (the target was idle, or the "
			            "compiler inlined the calls)",
			            requested->typed);
	}
}

static void free_spans(void *source)
{
	struct function_spans *spans = source;
	probe_set_free(spans->probes);
	span_decoder_free(spans->decoder);
	matched_functions_free(spans->matched);
	debug_search_free(spans->debug_search);
	FOR_EACH(requested, spans->requested) {
		free(requested->typed);
		free(requested->name);
	}
	arrfree(spans->requested);
	free(spans);
}

const struct source_type function_spans_source = {
	.create = create,
	.attach = attach,
	.file_mapped = file_mapped,
	.check = check,
	.record = record,
	.tick = tick,
	.process_gone = process_gone,
	.stop = stop,
	.free = free_spans,
};
