/* The source of --span-usdt and --runtime-spans. */
#include <bpf/bpf.h>
#include <string.h>

#include "base/map.h"
#include "base/suggest.h"
#include "binary/elf/usdt.h"
#include "capture/sources/probed/span_edges.h"
#include "capture/sources/probed/span_rules.h"
#include "capture/uprobes/probe_points.h"
#include "capture/uprobes/probe_set.h"

#define RULE_LIMIT 256
#define SITE_BITS 16
/* With no near match, an error lists this many of the probes that there are. */
#define LISTED_PROBE_LIMIT 12

struct rule_state {
	bool has_begin;
	bool has_end;
	atomic_bool has_span;
};

struct probe_spans {
	const struct capture_parts *parts;
	struct probe_set *probes;
	struct span_edges *edges;
	/* An array: the user's rules, and then the runtimes'. A span's number is its index, here and in `states`. */
	ARRAY(struct span_rule) rules;
	struct rule_state *states;
	uint32_t site_count;
};

static bool is_users(const struct probe_spans *spans, ptrdiff_t rule)
{
	return rule < arrlen(spans->parts->options->span_probes);
}

static uint64_t cookie_at(const struct probe_plan *plan, uint64_t address)
{
	FOR_EACH(point, plan->points)
		if (point->address == address)
			return point->cookie;
	return 0;
}

/* The sites at one address run in the order in which they were added. */
static struct error *add_site(struct probe_spans *spans, const struct usdt_probe *probe, const struct probe_site *site,
                              struct probe_plan *plan)
{
	if (probe->is_wide)
		return error_new("it is a five-byte no-op, where a probe can damage the target's stack (build it with "
		                 "a one-byte nop)");
	unsigned used = 0;
	for (uint64_t cookie = cookie_at(plan, probe->address); cookie; cookie >>= SITE_BITS)
		used++;
	if (used == SITES_PER_COOKIE)
		return error_new("more than %d spans begin or end there", SITES_PER_COOKIE);
	if (spans->site_count + 1 == PROBE_SITE_LIMIT)
		return error_new("the probes have more than %d sites in all", PROBE_SITE_LIMIT - 1);
	uint32_t number = ++spans->site_count;
	int map = bpf_map__fd(collector_skeleton(spans->parts->collector)->maps.probe_sites);
	if (bpf_map_update_elem(map, &number, site, BPF_ANY) != 0)
		return error_from_errno("cannot describe it to the kernel");
	probe_plan_add(plan, (struct probe_point){ .address = probe->address,
	                                           .semaphore_address = probe->semaphore_address,
	                                           .cookie = (uint64_t)number << used * SITE_BITS,
	                                           .begins = !site->is_end });
	return NULL;
}

struct file_probes {
	const struct binary *binary;
	ARRAY(struct usdt_probe) probes;
	/* Made when it is first needed. */
	struct code_reader *reader;
};

static bool ends_in_same_function(struct file_probes *file, const struct span_rule *rule, uint64_t address)
{
	if (!file->reader)
		file->reader = code_reader_create(file->binary, NULL);
	FOR_EACH(probe, file->probes)
		if (code_reader_in_same_function(file->reader, address, probe->address) &&
		    span_rule_names(rule->end, probe->provider, probe->name))
			return true;
	return false;
}

static struct error *plan_edge(struct probe_spans *spans, struct file_probes *file, ptrdiff_t number, bool is_end,
                               struct probe_plan *plan)
{
	const struct span_rule *rule = &spans->rules[number];
	FOR_EACH(probe, file->probes) {
		if (!span_rule_names(is_end ? rule->end : rule->begin, probe->provider, probe->name))
			continue;
		*(is_end ? &spans->states[number].has_end : &spans->states[number].has_begin) = true;
		struct probe_site site = { .span = number, .is_end = is_end };
		if (!is_end) {
			site.is_paired_in_frame = ends_in_same_function(file, rule, probe->address);
			TRY(span_rule_locate_tag(rule, probe->arguments, &site));
		}
		TRY(add_site(spans, probe, &site, plan));
	}
	return NULL;
}

static struct error *plan(void *context, const struct located_binary *located, struct probe_plan *plan)
{
	struct probe_spans *spans = context;
	AUTO(usdt_free_probes) struct usdt_probe *probes = usdt_read_probes(located->binary);
	struct file_probes file = { located->binary, probes, NULL };
	plan->reach = REACH_ALL_IF_UNSHARED;
	struct error *error = NULL;
	/* A probe that ends one span and begins the next does it in that order. */
	for (int is_end = 1; is_end >= 0; is_end--) {
		for (ptrdiff_t i = 0; i < arrlen(spans->rules); i++)
			error = error_first(error, error_prefix(plan_edge(spans, &file, i, is_end, plan), "%s in %s",
			                                        is_end ? spans->rules[i].end : spans->rules[i].begin,
			                                        located->path));
	}
	code_reader_free(file.reader);
	return error;
}

static struct error *create(const struct capture_parts *parts, void **source)
{
	const struct capture_options *options = parts->options;
	if (!options->span_probes && !options->runtime_spans)
		return NULL;
	if (arrlen(options->span_probes) > RULE_LIMIT)
		return error_usage("--span-usdt is given more than %d times (give fewer)", RULE_LIMIT);
	AUTO_ARRAY(struct span_rule) rules = NULL;
	FOR_EACH(text, options->span_probes)
		TRY(span_rule_parse(*text, arraddnptr(rules, 1)));
	if (options->runtime_spans)
		span_rules_add_runtimes(&rules);

	struct collector_bpf *skeleton = collector_skeleton(parts->collector);
	bpf_map__set_max_entries(skeleton->maps.probe_sites, PROBE_SITE_LIMIT);
	struct uprobe_programs programs = { .single = skeleton->progs.watch_probe,
		                            .batched = skeleton->progs.watch_probe_batched };
	struct probe_spans *spans = *source = NEW(struct probe_spans);
	spans->edges = span_edges_create(parts->sink);
	struct probe_planner planner = { spans, options->span_probes ? "--span-usdt" : "--runtime-spans", plan,
		                         spans->edges };
	spans->parts = parts;
	spans->probes = probe_set_create(parts, programs, planner);
	spans->states = NEW_ARRAY(struct rule_state, arrlenu(rules));
	spans->rules = TAKE(rules);
	return NULL;
}

static void file_mapped(void *source, const struct file_mapping *mapped)
{
	probe_set_file_mapped(((struct probe_spans *)source)->probes, mapped);
}

/* "PROVIDER:NAME" of each, once, as an array for strings_free(). */
static ARRAY(char *) list_probes(const struct probe_spans *spans)
{
	ARRAY(char *) names = NULL;
	struct {
		char *key;
		bool value;
	} *seen = NULL;
	FOR_EACH(binary, probe_set_first_binaries(spans->probes)) {
		AUTO(usdt_free_probes) ARRAY(struct usdt_probe) probes = usdt_read_probes(*binary);
		FOR_EACH(probe, probes) {
			AUTO_FREE char *name = format_string("%s:%s", probe->provider, probe->name);
			if (map_contains(seen, name))
				continue;
			map_put(seen, name, true);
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
		fputs(" and more, which readelf -n lists", out);
	fclose(out);
	struct error *error =
		error_suggest(error_new("--span-usdt: the target has no probe '%s'", typed), &suggestions, fallback);
	strings_free(names);
	return error;
}

static struct error *check(void *source, __attribute__((unused)) bool is_launch)
{
	struct probe_spans *spans = source;
	TRY(probe_set_check(spans->probes));
	bool has_runtime = false;
	for (ptrdiff_t i = 0; i < arrlen(spans->rules); i++) {
		const struct rule_state *state = &spans->states[i];
		if (!is_users(spans, i))
			has_runtime |= state->has_begin;
		/* A cgroup may be empty yet, and a command that does not exist has a better message to come. */
		else if (!(state->has_begin && state->has_end) && probe_set_first_binaries(spans->probes))
			return explain_missing(spans, state->has_begin ? spans->rules[i].end : spans->rules[i].begin);
	}
	if (spans->parts->options->runtime_spans && !has_runtime)
		sink_notice(spans->parts->sink,
		            "--runtime-spans: the target has no probes of CPython or HotSpot yet (CPython needs "
		            "--with-dtrace, as Debian's and Fedora's have)");
	return NULL;
}

static void record(void *source, __attribute__((unused)) struct stack_decoder *decoder,
                   const struct record_header *header, size_t size_bytes)
{
	struct probe_spans *spans = source;
	const struct tagged_span_record *tagged = (const struct tagged_span_record *)header;
	const struct span_rule *rule = &spans->rules[tagged->span.span];
	AUTO_FREE char *tag = span_rule_make_tag(rule, tagged, size_bytes);
	span_edges_add(spans->edges, &tagged->span, rule->name, tag);
	spans->states[tagged->span.span].has_span = true;
	if (tag && strcmp(tag, UNREADABLE_TAG) == 0)
		sink_notice(spans->parts->sink,
		            "some tags of %s are " UNREADABLE_TAG ": arg%u of %s pointed at no memory", rule->name,
		            rule->argument, rule->begin);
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
	struct sink *sink = spans->parts->sink;
	probe_set_stop(spans->probes);
	if (collector_skeleton(spans->parts->collector)->bss->probe_spans_too_deep)
		sink_notice(sink, "--span-usdt: spans more than %d deep were left out (is an end probe being skipped?)",
		            PROBE_SPAN_DEPTH_LIMIT);
	for (ptrdiff_t i = 0; i < arrlen(spans->rules); i++) {
		const struct span_rule *rule = &spans->rules[i];
		if (spans->states[i].has_span)
			continue;
		if (is_users(spans, i))
			sink_notice(sink, "--span-usdt: %s never fired", rule->begin);
		else if (spans->states[i].has_begin && rule->tag == TAG_JAVA_CLASS)
			sink_notice(sink,
			            "--runtime-spans: the JVM reported no contended monitors, which it does only with "
			            "-XX:+DTraceMonitorProbes");
	}
}

static void free_spans(void *source)
{
	struct probe_spans *spans = source;
	probe_set_free(spans->probes);
	span_edges_free(spans->edges);
	arrfree(spans->rules);
	free(spans->states);
	free(spans);
}

const struct source_type probe_spans_source = {
	.create = create,
	.file_mapped = file_mapped,
	.check = check,
	.record = record,
	.tick = tick,
	.process_gone = process_gone,
	.stop = stop,
	.free = free_spans,
};
