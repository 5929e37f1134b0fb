/*
 * The event source of --span-usdt and --runtime-spans, which make spans from pairs of USDT probes. It finds the sites
 * of those probes in each file, and describes each site to bpf/probe_spans.bpf.c.
 */
#include <bpf/bpf.h>
#include <string.h>

#include "base/map.h"
#include "base/suggest.h"
#include "binary/elf/usdt.h"
#include "capture/bpf/collector.h"
#include "capture/source.h"
#include "capture/sources/probed/return_address.h"
#include "capture/sources/probed/span_decoder.h"
#include "capture/sources/probed/span_rules.h"
#include "capture/sources/probed/v8_probes.h"
#include "capture/uprobes/probe_points.h"
#include "capture/uprobes/probe_set.h"

/* The most times that --span-usdt may be given. */
#define RULE_LIMIT 256
/* The width of a site number in a cookie. */
#define SITE_BITS 16
/* If no probe has a name like the one that the user gave, the error lists this many of the target's probes. */
#define LISTED_PROBE_LIMIT 12

struct rule_state {
	/* Whether the rule's begin probe and its end probe have been found in any file. */
	bool has_begin;
	bool has_end;
	/* One probe both ends and begins the rule's spans. */
	atomic_bool is_loop;
	/* The rule has produced at least one event. */
	atomic_bool has_span;
	/* One of the rule's spans has reached an end probe. */
	atomic_bool has_ended;
};

struct probe_spans {
	struct sink *sink;
	struct collector *collector;
	const struct collector_bpf *skeleton;
	struct probe_set *probes;
	struct span_decoder *decoder;
	/*
	 * The rules of --span-usdt, followed by those of --runtime-spans. A rule's index is the span number in the
	 * records.
	 */
	ARRAY(struct span_rule) rules;
	ptrdiff_t user_rule_count;
	bool has_runtime_rules;
	/* One for each rule. */
	struct rule_state *states;
	/* How many entries of the BPF map `probe_sites` are in use. */
	_Atomic uint32_t site_count;
};

static bool is_user_rule(const struct probe_spans *spans, ptrdiff_t rule)
{
	return rule < spans->user_rule_count;
}

static uint64_t cookie_at(const struct probe_plan *plan, uint64_t address)
{
	FOR_EACH(point, plan->points)
		if (point->address == address)
			return point->cookie;
	return 0;
}

/*
 * Stores a site in the BPF map, and adds its number to the cookie of the probe's address. If several sites share an
 * address, the program handles them in the order in which they were added.
 */
static struct error *add_site(struct probe_spans *spans, const struct usdt_probe *probe, const struct probe_site *site,
                              struct probe_plan *plan)
{
	if (probe->is_wide)
		return error_new(WIDE_PROBE_PROBLEM);
	unsigned used = 0;
	for (uint64_t cookie = cookie_at(plan, probe->address); cookie; cookie >>= SITE_BITS)
		used++;
	if (used == SITES_PER_COOKIE)
		return error_new("more than %d spans begin or end there", SITES_PER_COOKIE);
	if (spans->site_count + 1 == PROBE_SITE_LIMIT)
		return error_new("the probes have more than %d sites in all", PROBE_SITE_LIMIT - 1);
	uint32_t number = ++spans->site_count;
	int map = bpf_map__fd(spans->skeleton->maps.probe_sites);
	if (bpf_map_update_elem(map, &number, site, BPF_ANY) != 0)
		return error_from_errno("cannot describe it to the kernel");
	probe_plan_add(plan, (struct probe_point){ .address = probe->address,
	                                           .semaphore_address = probe->semaphore_address,
	                                           .cookie = (uint64_t)number << used * SITE_BITS,
	                                           .begins = !site->is_end });
	return NULL;
}

/* The state of planning one file. */
struct usdt_file {
	struct binary *binary;
	ARRAY(struct usdt_probe) probes;
	/* These two are created when they are first needed. */
	struct code_reader *reader;
	struct unwind_table *unwind_table;
};

/* Whether the function that contains `address` also contains a site of the probe that a rule calls `wanted`. */
static bool function_has_probe(struct usdt_file *file, uint64_t address, const char *wanted)
{
	if (!file->reader)
		file->reader = code_reader_create(file->binary, NULL);
	FOR_EACH(probe, file->probes)
		if (code_reader_in_same_function(file->reader, address, probe->address) &&
		    span_rule_matches_probe(wanted, probe->provider, probe->name))
			return true;
	return false;
}

/*
 * Whether a probe both ends and begins the rule's spans. Such a span lasts from one call of a function into the next.
 */
static bool is_both_edges(const struct span_rule *rule, const struct usdt_probe *probe)
{
	return span_rule_matches_probe(rule->begin, probe->provider, probe->name) &&
	       span_rule_matches_probe(rule->end, probe->provider, probe->name);
}

/* Adds every site of the begin probe, or of the end probe, of the rule with this number. */
static struct error *plan_edge(struct probe_spans *spans, struct usdt_file *file, ptrdiff_t number, bool is_end,
                               struct probe_plan *plan)
{
	const struct span_rule *rule = &spans->rules[number];
	FOR_EACH(probe, file->probes) {
		if (!span_rule_matches_probe(is_end ? rule->end : rule->begin, probe->provider, probe->name))
			continue;
		*(is_end ? &spans->states[number].has_end : &spans->states[number].has_begin) = true;
		if (is_both_edges(rule, probe))
			spans->states[number].is_loop = true;
		struct probe_site site = {
			.span = number,
			.is_end = is_end,
			.is_paired_in_frame =
				function_has_probe(file, probe->address, is_end ? rule->begin : rule->end),
		};
		if (!is_end)
			TRY(tag_rule_locate(&rule->tag, probe->arguments, site.parts));
		if (site.is_paired_in_frame && is_user_rule(spans, number) && !is_both_edges(rule, probe)) {
			file->unwind_table = file->unwind_table ?: unwind_table_create(file->binary);
			site.return_address = locate_return_address(file->unwind_table, probe->address);
		}
		TRY(add_site(spans, probe, &site, plan));
	}
	return NULL;
}

/* A build of V8 that cannot be probed is no reason to refuse the recording. */
static void add_v8_probes(struct probe_spans *spans, const struct located_binary *located,
                          ARRAY(struct usdt_probe) *sites)
{
	struct error *error = v8_add_probes(located->binary, sites);
	if (error)
		sink_notice(spans->sink, "--runtime-spans: the garbage collections of %s get no spans: %s",
		            located->path, error_message(error));
	error_free(error);
}

static struct error *plan(void *context, const struct located_binary *located, struct probe_plan *plan)
{
	struct probe_spans *spans = context;
	AUTO(usdt_free_probes) ARRAY(struct usdt_probe) probes = usdt_read_probes(located->binary);
	AUTO_ARRAY(struct usdt_probe) sites = NULL;
	FOR_EACH(probe, probes)
		arrput(sites, *probe);
	if (spans->has_runtime_rules)
		add_v8_probes(spans, located, &sites);
	struct usdt_file file = { .binary = located->binary, .probes = sites };
	plan->scope = PROBE_SYSTEM_WIDE_IF_UNSHARED;
	struct error *error = NULL;
	/* The ends are added first, so that a probe which ends one span and begins the next does so in that order. */
	for (int is_end = 1; is_end >= 0; is_end--) {
		for (ptrdiff_t i = 0; i < arrlen(spans->rules); i++)
			error = error_first(error, error_prefix(plan_edge(spans, &file, i, is_end, plan), "%s in %s",
			                                        is_end ? spans->rules[i].end : spans->rules[i].begin,
			                                        located->path));
	}
	code_reader_free(file.reader);
	unwind_table_free(file.unwind_table);
	return error;
}

static void set_paused(void *context, uint32_t pid, bool is_paused)
{
	struct probe_spans *spans = context;
	if (is_paused)
		span_decoder_pause(spans->decoder, pid);
	else
		span_decoder_resume(spans->decoder);
}

static struct error *create(const struct source_context *context, void **source)
{
	const struct capture_options *options = context->options;
	if (!options->span_probes && !options->runtime_spans)
		return NULL;
	if (arrlen(options->span_probes) > RULE_LIMIT)
		return error_usage("--span-usdt is given more than %d times (give fewer)", RULE_LIMIT);
	AUTO_ARRAY(struct span_rule) rules = NULL;
	FOR_EACH(text, options->span_probes)
		TRY(span_rule_parse(*text, arraddnptr(rules, 1)));
	if (options->runtime_spans)
		span_rules_add_runtimes(&rules);

	struct collector_bpf *skeleton = collector_skeleton(context->collector);
	bpf_map__set_max_entries(skeleton->maps.probe_sites, PROBE_SITE_LIMIT);
	bpf_program__set_autoload(skeleton->progs.check_probe_spans, options->span_probes != NULL);
	struct uprobe_programs programs = { .perf_event = skeleton->progs.watch_probe,
		                            .multi = skeleton->progs.watch_probe_multi };
	struct probe_spans *spans = *source = NEW(struct probe_spans);
	spans->decoder = span_decoder_create(context->sink);
	struct probe_planner planner = { spans, options->span_probes ? "--span-usdt" : "--runtime-spans", plan,
		                         .set_paused = set_paused };
	spans->sink = context->sink;
	spans->collector = context->collector;
	spans->skeleton = skeleton;
	spans->probes =
		probe_set_create(context->sink, context->collector, probe_targets_of(options), programs, planner);
	spans->user_rule_count = arrlen(options->span_probes);
	spans->has_runtime_rules = options->runtime_spans;
	spans->states = NEW_ARRAY(struct rule_state, arrlenu(rules));
	spans->rules = TAKE(rules);
	return NULL;
}

static struct error *attach(void *source, uint32_t launched_pid)
{
	struct probe_spans *spans = source;
	if (spans->user_rule_count)
		TRY(collector_attach(spans->collector, spans->skeleton->progs.check_probe_spans));
	probe_set_attach(spans->probes, launched_pid);
	return NULL;
}

static void file_mapped(void *source, const struct file_mapping *mapped)
{
	probe_set_file_mapped(((struct probe_spans *)source)->probes, mapped);
}

struct listed_probe {
	char *key;
};

/* The distinct "PROVIDER:NAME" of every USDT probe in the first binaries. The caller frees them with strings_free(). */
static ARRAY(char *) list_probes(const struct probe_spans *spans)
{
	ARRAY(char *) names = NULL;
	MAP(struct listed_probe) seen = NULL;
	FOR_EACH(binary, probe_set_first_binaries(spans->probes)) {
		AUTO(usdt_free_probes) ARRAY(struct usdt_probe) probes = usdt_read_probes(*binary);
		FOR_EACH(probe, probes) {
			AUTO_FREE char *name = format_string("%s:%s", probe->provider, probe->name);
			if (map_contains(seen, name))
				continue;
			map_put_entry(seen, (struct listed_probe){ name });
			arrput(names, TAKE(name));
		}
	}
	map_free(seen);
	return names;
}

static struct error *explain_missing(const struct probe_spans *spans, const char *typed)
{
	ARRAY(char *) names = list_probes(spans);
	struct suggestions suggestions = { .typed = typed };
	FOR_EACH(name, names)
		suggestions_offer(&suggestions, *name);
	AUTO_FREE char *fallback = NULL;
	size_t length;
	FILE *out = open_memstream(&fallback, &length);
	fputs(names ? "it has " : "it has none at all; name a file that it loads later with --probe-file", out);
	for (ptrdiff_t i = 0; i < MIN(arrlen(names), LISTED_PROBE_LIMIT); i++)
		fprintf(out, "%s%s", i ? ", " : "", names[i]);
	if (arrlen(names) > LISTED_PROBE_LIMIT)
		fputs(" and more", out);
	fclose(out);
	struct error *error =
		error_suggest(error_new("--span-usdt: the target has no probe '%s'", typed), &suggestions, fallback);
	if (names)
		error = error_remedy(error, "`spperf list --usdt` shows all probes");
	strings_free(names);
	return error;
}

/* Refuses a mistake in one of several end probes, and passes on what is known about the rule's probes. */
static struct error *check_user_rule(const struct probe_spans *spans, const struct span_rule *rule)
{
	ARRAY(char *) names = list_probes(spans);
	AUTO_FREE char *missing = strchr(rule->end, '|') ? span_rule_missing_probe(rule->end, names) : NULL;
	strings_free(names);
	if (missing)
		return explain_missing(spans, missing);
	if (span_rule_caveat(rule))
		sink_notice(spans->sink, "--span-usdt: %s", span_rule_caveat(rule));
	return NULL;
}

static struct error *check(void *source, bool is_launch)
{
	struct probe_spans *spans = source;
	TRY(probe_set_check(spans->probes));
	if (!is_launch)
		spans->skeleton->bss->sites_probed_before_start = spans->site_count;
	bool has_runtime = false;
	for (ptrdiff_t i = 0; i < arrlen(spans->rules); i++) {
		const struct rule_state *state = &spans->states[i];
		if (!is_user_rule(spans, i))
			has_runtime |= state->has_begin;
		/*
		 * Without any binary there is no error: a cgroup may still be empty, and a command that does not exist
		 * gets a better message when it is launched.
		 */
		else if (!(state->has_begin && state->has_end) && probe_set_first_binaries(spans->probes))
			return explain_missing(spans, state->has_begin ? spans->rules[i].end : spans->rules[i].begin);
		if (is_user_rule(spans, i) && probe_set_first_binaries(spans->probes))
			TRY(check_user_rule(spans, &spans->rules[i]));
	}
	/* The source of goroutines serves --runtime-spans for Go. */
	FOR_EACH(binary, probe_set_first_binaries(spans->probes))
		has_runtime |= binary_is_go(*binary);
	if (spans->has_runtime_rules && !has_runtime)
		sink_notice(
			spans->sink,
			"--runtime-spans: the target has no probes of CPython or HotSpot yet, and no V8 (CPython needs "
			"--with-dtrace, as Debian's and Fedora's have)");
	return NULL;
}

static void record(void *source, __attribute__((unused)) struct stack_decoder *decoder,
                   const struct record_header *header, size_t size_bytes)
{
	struct probe_spans *spans = source;
	const struct tagged_span_record *tagged = (const struct tagged_span_record *)header;
	const struct span_rule *rule = &spans->rules[tagged->span.span];
	AUTO_FREE char *tag = tag_rule_make_tag(&rule->tag, tagged, size_bytes);
	span_decoder_add(spans->decoder, &tagged->span, rule->name, tag, spans->states[tagged->span.span].is_loop);
	spans->states[tagged->span.span].has_span = true;
	if (tagged->span.edge == EDGE_END)
		spans->states[tagged->span.span].has_ended = true;
	if (tag && strcmp(tag, UNREADABLE_TAG) == 0)
		sink_notice(spans->sink, "some tags of %s are " UNREADABLE_TAG ": arg%u of %s pointed at no memory",
		            rule->name, rule->tag.argument, rule->begin);
}

static void tick(void *source)
{
	struct probe_spans *spans = source;
	probe_set_tick(spans->probes);
}

static void process_gone(void *source, uint32_t pid)
{
	probe_set_process_gone(((struct probe_spans *)source)->probes, pid);
}

static void stop(void *source)
{
	struct probe_spans *spans = source;
	struct sink *sink = spans->sink;
	probe_set_stop(spans->probes);
	if (spans->skeleton->bss->probe_spans_too_deep)
		sink_notice(sink, "--span-usdt: spans more than %d deep were left out (is an end probe being skipped?)",
		            PROBE_SPAN_DEPTH_LIMIT);
	for (ptrdiff_t i = 0; i < arrlen(spans->rules); i++) {
		const struct span_rule *rule = &spans->rules[i];
		if (is_user_rule(spans, i) && spans->states[i].has_span && !spans->states[i].has_ended)
			sink_notice(
				sink,
				"--span-usdt: %s never fired after %s on the same thread, so no '%s' span has an end",
				rule->end, rule->begin, rule->name);
		if (spans->states[i].has_span)
			continue;
		if (is_user_rule(spans, i))
			sink_notice(sink,
			            "--span-usdt: %s never fired, so there are no '%s' spans (the target was idle, or "
			            "its work does not pass that probe)",
			            rule->begin, rule->name);
		else if (spans->states[i].has_begin && rule->tag.form == TAG_JAVA_CLASS)
			sink_notice(sink,
			            "--runtime-spans: the JVM reported no contended monitors, which it does only with "
			            "-XX:+DTraceMonitorProbes");
	}
}

static void free_spans(void *source)
{
	struct probe_spans *spans = source;
	probe_set_free(spans->probes);
	span_decoder_free(spans->decoder);
	arrfree(spans->rules);
	free(spans->states);
	free(spans);
}

const struct source_type probe_spans_source = {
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
