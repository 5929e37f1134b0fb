#include "capture/sources/probed/function_planner.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <string.h>

#include "binary/demangle.h"
#include "capture/sources/probed/function_points.h"
#include "capture/sources/probed/function_unwinding.h"
#include "capture/sources/probed/probed_function.h"

/* The most functions that one name may match in a file, counting overloads and the compiler's copies. */
#define MATCH_LIMIT 64
/* How many of the functions that are skipped in a file get a notice of their own. */
#define SKIP_NOTICE_LIMIT 8

/* A function in the file that at least one request has matched. */
struct function_match {
	struct probed_function function;
	/* The request that gives the function each role, or NULL. A function cannot have one role twice. */
	struct function_request *requests[ROLE_COUNT];
	/* Whether the call's tag is left out, because the function's arguments are not in their usual places. */
	bool lacks_tag;
	/* For the cookies. `site` is 0 if no argument is read. */
	uint16_t span;
	uint16_t site;
};

/* The state of planning one file. */
struct file_analysis {
	struct function_planner *planner;
	const struct located_binary *file;
	struct function_list functions;
	/* Created when it is first needed, which is after `functions` is complete. */
	struct code_reader *reader;
	/* Those that were asked for by name come first. */
	ARRAY(struct function_match) matches;
	/* The matches that can be probed. */
	ARRAY(const struct function_match *) accepted;
	size_t skipped_count;
};

static struct code_reader *reader_of(struct file_analysis *analysis)
{
	if (!analysis->reader)
		analysis->reader = code_reader_create(analysis->file->binary, analysis->functions.all);
	return analysis->reader;
}

static const struct function_rule *rule_of(const struct file_analysis *analysis, const struct function_request *request)
{
	return &analysis->planner->requests->rules[request->rule];
}

static bool is_pattern(const struct function_request *request)
{
	return request->selector.reading == READ_AS_PATTERN;
}

/* The request to name in a message about the match: one that asked for it by name, if there is any. */
static struct function_request *main_request(const struct function_match *match)
{
	struct function_request *main = NULL;
	for (int role = 0; role < ROLE_COUNT; role++)
		if (match->requests[role] && (!main || is_pattern(main)))
			main = match->requests[role];
	return main;
}

static void note_problem(struct function_request *request, const char *name, const struct error *error)
{
	request->problem = request->problem ?: format_string("%s: %s", name, error_message(error));
}

/* How many of a function's first arguments the request reads. */
static unsigned count_arguments(const struct function_rule *rule, enum rule_role role)
{
	if (role == ROLE_PAIR_END)
		return rule->end_argument + 1;
	unsigned count = rule->tag.form == TAG_NONE ? 0 : MAX(rule->tag.argument, rule->tag.length_argument) + 1;
	return role == ROLE_PAIR_BEGIN ? MAX(count, rule->begin_argument + 1) : count;
}

static struct function_match *find_match(const struct file_analysis *analysis, uint64_t address)
{
	FOR_EACH(match, analysis->matches)
		if (match->function.symbol.address == address)
			return match;
	return NULL;
}

/*
 * If the arguments cannot be read, it adds a notice. A user who names a compiler's copy by its symbol knows its
 * arguments.
 */
static bool can_read_arguments(const struct file_analysis *analysis, struct function_request *request,
                               const struct probed_function *function)
{
	if (!function->is_go && strcmp(request->selector.typed, function->symbol.name) == 0)
		return true;
	struct error *error = probed_function_check_arguments(function);
	if (!error)
		return true;
	struct sink *sink = analysis->planner->requests->sink;
	AUTO_FREE char *name = demangle(function->symbol.name);
	note_problem(request, name, error);
	if (request->role == ROLE_CALL)
		sink_notice(sink, "--span-func: calls of %s get no tag: %s", name, error_message(error));
	else
		sink_notice_loss(sink, "--span-func: calls of %s cannot be paired: %s", name, error_message(error));
	error_free(error);
	return false;
}

static struct error *add_role(struct file_analysis *analysis, struct function_request *request,
                              const struct function_symbol *symbol)
{
	struct function_match *match = find_match(analysis, symbol->address);
	const struct function_request *other = match ? match->requests[request->role] : NULL;
	/* A pattern leaves a function to the rule that already has it, and that rule reports on its calls. */
	if (other && is_pattern(request) && (request->role == ROLE_CALL || other->rule == request->rule)) {
		request->probed_count++;
		request->was_called = true;
		return NULL;
	}
	if (other && request->role == ROLE_CALL)
		return error_new("it is the same code as %s (give only one)", other->selector.typed);
	if (other)
		return error_new("it already %s the span '%s' (a function can begin one pair and end one)",
		                 request->role == ROLE_PAIR_END ? "ends" : "begins", rule_of(analysis, other)->name);

	struct probed_function function = probed_function_of(analysis->file->binary, symbol);
	unsigned argument_count = count_arguments(rule_of(analysis, request), request->role);
	bool lacks_arguments = argument_count && !can_read_arguments(analysis, request, &function);
	if (lacks_arguments && request->role != ROLE_CALL)
		return NULL;
	if (!match) {
		arrput(analysis->matches, (struct function_match){ .function = function });
		match = &arrlast(analysis->matches);
	}
	match->requests[request->role] = request;
	match->lacks_tag |= lacks_arguments;
	if (!lacks_arguments)
		match->function.argument_count = MAX(match->function.argument_count, argument_count);
	return NULL;
}

static struct error *add_matches(struct file_analysis *analysis, struct function_request *request)
{
	AUTO_ARRAY(struct function_symbol) symbols =
		function_requests_find(analysis->planner->requests, request, analysis->file, &analysis->functions);
	if (is_pattern(request) && request->match_count + arrlenu(symbols) > PATTERN_MATCH_LIMIT)
		return error_new("with its %td functions there, the pattern exceeds the limit of %d", arrlen(symbols),
		                 PATTERN_MATCH_LIMIT);
	request->match_count += arrlenu(symbols);
	if (!is_pattern(request) && arrlen(symbols) > MATCH_LIMIT)
		return error_new("more than %d functions have that name (give its parameters too)", MATCH_LIMIT);
	FOR_EACH(symbol, symbols)
		TRY(add_role(analysis, request, symbol));
	return NULL;
}

/*
 * Whether two matches would need the same probe, whose cookie has room for only one span number. An assembly function
 * that falls through into another can share its entry probe. In Go, the probe on a return instruction carries the span
 * number too, and a wrapper shares the return instructions of the function that it jumps to.
 */
static bool shares_probe(const struct function_match *match, const struct function_match *other)
{
	if (match->function.entry.address == other->function.entry.address)
		return true;
	if (!match->function.is_go || match->span == other->span)
		return false;
	FOR_EACH(address, match->function.exits.returns) {
		FOR_EACH(other_address, other->function.exits.returns)
			if (*address == *other_address)
				return true;
	}
	return false;
}

/* The calls of a function that begins a pair are followed too, since the thread works for the pair meanwhile. */
static uint16_t number_span(const struct file_analysis *analysis, const struct function_match *match)
{
	const struct function_planner *planner = analysis->planner;
	const struct function_request *request = match->requests[ROLE_CALL] ?: match->requests[ROLE_PAIR_BEGIN];
	const struct function_symbol *symbol = &match->function.symbol;
	const char *span_name = rule_of(analysis, request)->name;
	AUTO_FREE char *own_name = is_pattern(request) ? demangle(symbol->name) : NULL;
	return matched_functions_add(planner->matched, request - planner->requests->all, span_name ?: request->name,
	                             own_name, span_name ? NULL : symbol);
}

static struct error *locate_tag(const struct file_analysis *analysis, const struct function_match *match,
                                enum rule_role role, const char *arguments, struct tag_location *tag)
{
	if (!match->requests[role])
		return NULL;
	const struct tag_rule *rule = &rule_of(analysis, match->requests[role])->tag;
	if (match->function.is_go && rule->form == TAG_TEXT)
		return error_new(
			"a Go string does not end in NUL (write tag=arg%u:arg%u for a string, or tag=arg%u:int)",
			rule->argument, rule->argument + 1, rule->argument);
	TRY(tag_rule_locate(rule, arguments, tag));
	/* The length may be an int, and the upper half of its register is then undefined. */
	tag->length.size_bytes = MIN(tag->length.size_bytes, sizeof(uint32_t));
	return NULL;
}

static struct error *locate_key(const struct file_analysis *analysis, const struct function_request *request,
                                const char *arguments, struct pair_location *pair)
{
	if (!request)
		return NULL;
	const struct function_rule *rule = rule_of(analysis, request);
	pair->rule = request->rule;
	TRY(locate_argument(arguments, request->role == ROLE_PAIR_END ? rule->end_argument : rule->begin_argument,
	                    &pair->key));
	if (rule->has_32_bit_key)
		pair->key.size_bytes = sizeof(uint32_t);
	return NULL;
}

static struct error *add_site(struct file_analysis *analysis, struct function_match *match)
{
	struct function_planner *planner = analysis->planner;
	AUTO_FREE char *arguments = probed_function_arguments(&match->function);
	struct function_site site = { 0 };
	if (!match->lacks_tag)
		TRY(locate_tag(analysis, match, ROLE_CALL, arguments, &site.call_tag));
	TRY(locate_tag(analysis, match, ROLE_PAIR_BEGIN, arguments, &site.pair_tag));
	TRY(locate_key(analysis, match->requests[ROLE_PAIR_BEGIN], arguments, &site.begun_pair));
	TRY(locate_key(analysis, match->requests[ROLE_PAIR_END], arguments, &site.ended_pair));
	if (planner->site_count + 1 == FUNCTION_SITE_LIMIT)
		return error_new("arguments are read from more than %d functions in all", FUNCTION_SITE_LIMIT - 1);
	uint32_t number = ++planner->site_count;
	if (bpf_map_update_elem(bpf_map__fd(planner->sites), &number, &site, BPF_ANY) != 0)
		return error_from_errno("cannot describe it to the kernel");
	match->site = number;
	return NULL;
}

static struct error *accept_match(struct file_analysis *analysis, struct function_match *match)
{
	match->function.is_entry_only = !match->requests[ROLE_CALL] && !match->requests[ROLE_PAIR_BEGIN];
	TRY(probed_function_read(&match->function, reader_of(analysis)));
	if (is_pattern(main_request(match)))
		TRY(probed_function_check_use(&match->function, reader_of(analysis)));
	match->span = match->function.is_entry_only ? 0 : number_span(analysis, match);
	FOR_EACH(other, analysis->accepted)
		if (shares_probe(match, *other))
			return error_new("it is the same code as %s (give only one)", (*other)->function.symbol.name);
	if (match->function.argument_count)
		TRY(add_site(analysis, match));
	for (int role = 0; role < ROLE_COUNT; role++)
		if (match->requests[role])
			match->requests[role]->probed_count++;
	arrput(analysis->accepted, match);
	return NULL;
}

/* Takes over the failure of a match, and returns it unless a notice is enough. */
static struct error *report_refusal(struct file_analysis *analysis, const struct function_match *match,
                                    struct error *error)
{
	struct function_request *request = main_request(match);
	if (!error || !is_pattern(request))
		return error_prefix(error, "cannot probe %s in %s", request->selector.typed, analysis->file->path);
	AUTO_FREE char *name = demangle(match->function.symbol.name);
	note_problem(request, name, error);
	if (analysis->skipped_count++ < SKIP_NOTICE_LIMIT)
		sink_notice(analysis->planner->requests->sink, "--span-func: '%s' skips %s: %s",
		            request->selector.typed, name, error_message(error));
	error_free(error);
	return NULL;
}

/* Whether a jump in any of the matches, such as a loop or a tail call, leads back through this entry probe. */
static bool is_jumped_to(const struct file_analysis *analysis, const struct probed_function *function)
{
	FOR_EACH(other, analysis->accepted) {
		FOR_EACH(target, (*other)->function.exits.jump_targets)
			if (*target >= function->symbol.address && *target <= function->entry.address)
				return true;
	}
	return false;
}

static void plan_match(const struct file_analysis *analysis, const struct function_match *match,
                       struct probe_plan *plan)
{
	const struct probed_function *function = &match->function;
	if (match->site)
		plan_arguments(plan, function->entry, match->site);
	if (function->is_entry_only)
		return;
	/*
	 * Go's compiler makes no tail calls through pointers, so a Go function's indirect jumps are switch statements.
	 */
	if (function->is_go) {
		plan_entry(plan, function->entry, AT_ENTRY | IN_GO, match->span);
		plan_addresses(plan, function->exits.returns, AT_RETURN | IN_GO, match->span);
		return;
	}
	plan_entry(plan, function->entry, AT_ENTRY | (is_jumped_to(analysis, function) ? IS_JUMPED_TO : 0),
	           match->span);
	plan_exits(plan, &function->exits);
}

static void plan_accepted(struct file_analysis *analysis, struct probe_plan *plan)
{
	AUTO_ARRAY(uint64_t) tail_callers = NULL;
	FOR_EACH(match, analysis->accepted) {
		plan_match(analysis, *match, plan);
		if ((*match)->function.exits.tail_calls && !(*match)->function.is_go)
			arrput(tail_callers, (*match)->function.symbol.address);
	}
	/* After a tail call that cannot be followed, the end of the call is seen in the caller, where it returns to. */
	AUTO_ARRAY(uint64_t) sites =
		tail_callers ? find_return_sites(reader_of(analysis), tail_callers, arrlenu(tail_callers)) : NULL;
	plan_addresses(plan, sites, AT_RETURN_SITE, 0);

	plan->is_auxiliary = !analysis->accepted;
	plan->scope = plan->is_auxiliary ? PROBE_PER_PROCESS : PROBE_SYSTEM_WIDE_IF_UNSHARED;
	AUTO_ARRAY(struct unwinding_function) unwinding = find_unwinding_functions(&analysis->functions);
	FOR_EACH(function, unwinding)
		plan_unwinding_function(plan, reader_of(analysis), &analysis->functions, function);
}

struct error *function_planner_plan(struct function_planner *planner, const struct located_binary *file,
                                    struct probe_plan *plan)
{
	struct file_analysis analysis = { .planner = planner, .file = file };
	function_list_init(&analysis.functions, file->binary);
	struct error *error = NULL;
	for (int wants_patterns = 0; wants_patterns < 2; wants_patterns++) {
		FOR_EACH(request, planner->requests->all)
			if (is_pattern(request) == wants_patterns)
				error = error_first(error, error_prefix(add_matches(&analysis, request),
				                                        "cannot probe %s in %s",
				                                        request->selector.typed, file->path));
	}
	FOR_EACH(match, analysis.matches)
		error = error_first(error, report_refusal(&analysis, match, accept_match(&analysis, match)));
	if (analysis.skipped_count > SKIP_NOTICE_LIMIT)
		sink_notice(planner->requests->sink,
		            "--span-func: %zu more functions of %s are skipped (`spperf list` gives the reasons)",
		            analysis.skipped_count - SKIP_NOTICE_LIMIT, file->path);
	plan_accepted(&analysis, plan);
	planner->point_count += arrlenu(plan->points);

	FOR_EACH(match, analysis.matches)
		probed_function_deinit(&match->function);
	arrfree(analysis.matches);
	arrfree(analysis.accepted);
	code_reader_free(analysis.reader);
	function_list_deinit(&analysis.functions);
	return error;
}
