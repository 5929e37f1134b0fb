#include "report/info.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"
#include "query/function_language.h"
#include "recording/reader.h"
#include "report/dump_cause.h"
#include "report/losses.h"

#define LISTED_MODULE_LIMIT 20
#define LABEL_COLUMNS 13
#define PATH_INDENT 10

static const char *const symbols_names[SYMBOLS_END] = { "not read", "none", "exported", "functions", "lines" };

static const char *const loss_keys[LOSS_KIND_END] = {
	[LOSS_SAMPLES] = "lost_samples",     [LOSS_SPAN_EVENTS] = "lost_span_events",
	[LOSS_WAITS] = "lost_waits",         [LOSS_ALLOCATIONS] = "lost_allocations",
	[LOSS_MAPPINGS] = "lost_mappings",   [LOSS_THROTTLES] = "throttles",
	[LOSS_PROCESSES] = "lost_processes", [LOSS_UNCOUNTED] = "uncounted_losses",
};

static const struct {
	enum session_feature feature;
	const char *key;
	const char *text;
} features[] = {
	{ FEATURE_OFF_CPU, "off_cpu", "waits (--off-cpu)" },
	{ FEATURE_REQUESTS, "requests", "requests on sockets (--requests)" },
	{ FEATURE_ALLOCATIONS, "alloc", "allocations (--alloc)" },
	{ FEATURE_FRAME_POINTERS, "frame_pointers", "stacks by frame pointers only (--unwind fp)" },
	{ FEATURE_UNPRIVILEGED, "unprivileged", "without privileges: no kernel frames, waits or spans" },
	{ FEATURE_NO_BPF, "without_bpf", "without BPF: no waits or spans, and stacks of up to 64 KiB" },
	{ FEATURE_USER_ONLY, "user_only", "user space only: no time in the kernel" },
};

#define IMPLIED_BY_UNPRIVILEGED (FEATURE_NO_BPF | FEATURE_USER_ONLY)

static uint32_t implied_features(const struct session *session)
{
	return session->features & FEATURE_UNPRIVILEGED ? IMPLIED_BY_UNPRIVILEGED : 0;
}

static bool lacks_symbols(const struct module *module)
{
	/*
	 * Exported symbols are enough for the vDSO: programs call nothing else in it, and its debug file is seldom
	 * available.
	 */
	return module->symbols < (module->kind == MODULE_VDSO ? SYMBOLS_EXPORTED : SYMBOLS_FUNCTIONS);
}

/* Returns the usual path of the module's debug file as a new string, or NULL if no debug file would help. */
static char *missing_debug_file(const struct catalog *catalog, const struct module *module)
{
	const char *build_id = catalog_string(catalog, module->build_id);
	if (!lacks_symbols(module) || module->problem || module->symbols == SYMBOLS_NOT_READ ||
	    module->kind != MODULE_FILE || strlen(build_id) < 3 || build_id[strspn(build_id, "0123456789abcdef")])
		return NULL;
	return format_string("/usr/lib/debug/.build-id/%.2s/%s.debug", build_id, build_id + 2);
}

/* Rounds down to a tenth, so that 100% is shown only if nothing is missing. */
static double percent_of(uint64_t part, uint64_t whole)
{
	return whole ? floor(1000.0 * (double)part / (double)whole) / 10 : 0;
}

PRINTF_LIKE(3) static void print_field(const struct printer *printer, const char *label, const char *format, ...)
{
	AUTO_FREE char *value = FORMAT_ARGUMENTS(format);
	fprintf(printer->out, "%-*s", LABEL_COLUMNS, label);
	printer_continue(printer, STYLE_PLAIN, LABEL_COLUMNS, "%s", value);
}

static void print_count(const struct printer *printer, const char *label, uint64_t count)
{
	if (count)
		print_field(printer, label, "%s", format_count(count).text);
}

static void print_origin(const struct printer *printer, const struct query *query)
{
	const struct session *session = query_session(query);
	const struct recording *recording = query_recording(query);
	time_t started = (time_t)(session->start_unix_ns / NS_PER_SECOND);
	char date[64] = "";
	struct tm local;
	if (localtime_r(&started, &local))
		strftime(date, sizeof(date), "%F %T %Z", &local);

	print_field(printer, "Target", "%s", session->target);
	print_field(printer, "Recorded", "%s, on Linux %s (%s)", date, session->kernel, session->architecture);
	print_field(printer, "Duration", "%s%s", format_duration(session->end_ns - session->start_ns).text,
	            session->ended_cleanly ? "" : ", and did not end cleanly");
	print_field(printer, "Size", "%s, in format version %u", format_size(recording_size_bytes(recording)).text,
	            recording_format_version(recording));
	const char *label = "Mode";
	for (size_t i = 0; i < COUNT_OF(features); i++) {
		if (session->features & ~implied_features(session) & features[i].feature)
			print_field(printer, TAKE(label) ?: "", "%s", features[i].text);
	}
}

static void print_dump_causes(const struct printer *printer, const struct query *query)
{
	FOR_EACH(cause, recording_dump_causes(query_recording(query))) {
		AUTO_FREE char *reason = describe_dump_cause(cause);
		AUTO_FREE char *details =
			cause->reason == DUMP_TRIGGER ? describe_slow_span(&cause->span, query_session(query)) : NULL;
		print_field(printer, "Dumped", "%s%s%s", reason, details ? ". " : "", details ?: "");
	}
}

static void print_sources(const struct printer *printer, const struct session *session,
                          const struct statistics *statistics)
{
	for (uint32_t i = 0; i < session->source_count; i++) {
		const struct sample_source *source = &session->sources[i];
		AUTO_FREE char *sampled = describe_source(session, source);
		uint64_t count = statistics->source_samples[i];
		print_field(printer, i ? "" : "Event", "%s, %s sample%s%s", sampled, format_count(count).text,
		            plural(count), source->multiplexed ? ", scaled up as it shared a counter" : "");
	}
}

static void print_contents(const struct printer *printer, const struct statistics *statistics)
{
	if (statistics->samples)
		print_field(printer, "Samples", "%s, %g%% with complete stacks", format_count(statistics->samples).text,
		            percent_of(statistics->complete_stacks, statistics->samples));
	else
		print_field(printer, "Samples", "0");
	if (statistics->user_ns || statistics->kernel_ns)
		print_field(printer, "CPU time", "%s user, %s kernel", format_duration(statistics->user_ns).text,
		            format_duration(statistics->kernel_ns).text);
	print_field(printer, "Threads", "%s in %s process%s", format_count(statistics->threads).text,
	            format_count(statistics->processes).text, statistics->processes == 1 ? "" : "es");
	print_field(printer, "Spans", "%s", format_count(statistics->spans).text);
	print_count(printer, "Waits", statistics->waits);
	print_count(printer, "Allocations", statistics->allocations);
	print_count(printer, "Marks", statistics->marks);
	print_count(printer, "Counters", statistics->counter_values);
}

static void print_lines(const struct printer *printer, const char *label, ARRAY(char *const) lines)
{
	for (size_t i = 0; i < arrlenu(lines); i++)
		print_field(printer, i ? "" : label, "%s", lines[i]);
}

static const char *remedy_without_debug_file(const struct catalog *catalog, const struct module *module)
{
	if (module->problem)
		return catalog_string(catalog, module->problem);
	if (module->symbols == SYMBOLS_NOT_READ)
		return module->build_id ? "the recorder stopped before it had read the symbols (read this recording "
		                          "with --debug-dir DIR, where DIR has the file or its debug file)"
		                        : "the recorder stopped before it had read the symbols (record again)";
	if (module->kind == MODULE_VDSO)
		return "the recorder could not read its own vDSO, from which it takes the names";
	if (module->kind == MODULE_JIT && catalog_languages(catalog) & ~LANGUAGE_BIT(LANGUAGE_PYTHON))
		return "in Node or a JVM, this is generated code that belongs to no function, or that was freed before "
		       "it was read; any other runtime must write /tmp/perf-PID.map";
	if (module->kind == MODULE_JIT)
		return "have the runtime write /tmp/perf-PID.map, as .NET does with DOTNET_PerfMapEnabled=3";
	if (module->kind == MODULE_KERNEL)
		return "/proc/kallsyms gave no addresses (that takes CAP_SYSLOG, and kernel.kptr_restrict below 2)";
	return "it has no build id to find a debug file by: record a build that is not stripped";
}

static void print_modules(const struct printer *printer, const struct catalog *catalog,
                          const struct statistics *statistics)
{
	static const char *const states[] = { "symbols not read", "no symbols", "only exported symbols" };
	size_t count = 0;
	bool has_debug_files = false;
	FOR_EACH(use, statistics->modules) {
		const struct module *module = catalog_module(catalog, use->module);
		if (!lacks_symbols(module) || ++count > LISTED_MODULE_LIMIT)
			continue;
		if (count == 1)
			printer_heading(printer,
			                "Modules that lack symbols, with the share of stacks that they are in");
		AUTO_FREE char *debug_file = missing_debug_file(catalog, module);
		/* Paths are not wrapped, so that they can be pasted. */
		fprintf(printer->out, "%*.1f%%  %s (%s)\n", PATH_INDENT - 3,
		        percent_of(use->stacks, statistics->stacks), catalog_string(catalog, module->path),
		        states[module->symbols]);
		if (module->kind == MODULE_FILE && catalog_languages(catalog) & LANGUAGE_BIT(module->language))
			printer_paragraph(printer, STYLE_PLAIN, PATH_INDENT,
			                  "%s functions are named without these symbols",
			                  language_name(module->language));
		if (debug_file)
			fprintf(printer->out, "%*smissing %s\n", PATH_INDENT, "", debug_file);
		else
			printer_paragraph(printer, STYLE_PLAIN, PATH_INDENT, "%s",
			                  remedy_without_debug_file(catalog, module));
		has_debug_files |= debug_file != NULL;
	}
	if (count > LISTED_MODULE_LIMIT)
		printer_paragraph(printer, STYLE_DIM, 2, "and %zu more, which --json lists",
		                  count - LISTED_MODULE_LIMIT);
	if (has_debug_files)
		printer_paragraph(printer, STYLE_PLAIN, 0,
		                  "Install their debug packages or set DEBUGINFOD_URLS, and record again; or read this "
		                  "recording with --debug-dir DIR.");
}

void info_print_text(const struct printer *printer, const struct query *query, const struct statistics *statistics)
{
	const struct recording *recording = query_recording(query);
	print_origin(printer, query);
	print_dump_causes(printer, query);
	print_sources(printer, query_session(query), statistics);
	print_contents(printer, statistics);

	ARRAY(char *) losses = describe_losses(query_session(query));
	if (!losses)
		print_field(printer, "Lost",
		            arrlen(recording_warnings(recording)) ? "nothing while recording, but see the warnings"
		                                                  : "nothing");
	print_lines(printer, "Lost", losses);
	strings_free(losses);
	print_lines(printer, "Notices", recording_notices(recording));
	print_modules(printer, query_catalog(query), statistics);
}

static void write_lines(struct json *json, const char *key, ARRAY(char *const) lines)
{
	json_begin_array(json, key);
	for (size_t i = 0; i < arrlenu(lines); i++)
		json_string(json, NULL, lines[i]);
	json_end_array(json);
}

static void write_sources(struct json *json, const struct session *session, const struct statistics *statistics)
{
	json_begin_array(json, "events");
	for (uint32_t i = 0; i < session->source_count; i++) {
		json_begin_object(json, NULL);
		json_string(json, "name", session->sources[i].name);
		json_unsigned(json, "period", session->sources[i].period);
		json_bool(json, "multiplexed", session->sources[i].multiplexed);
		json_unsigned(json, "samples", statistics->source_samples[i]);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_modules(struct json *json, const struct catalog *catalog, const struct statistics *statistics)
{
	json_begin_array(json, "modules");
	FOR_EACH(use, statistics->modules) {
		const struct module *module = catalog_module(catalog, use->module);
		AUTO_FREE char *debug_file = missing_debug_file(catalog, module);
		json_begin_object(json, NULL);
		json_string(json, "path", catalog_string(catalog, module->path));
		json_string(json, "build_id", module->build_id ? catalog_string(catalog, module->build_id) : NULL);
		json_string(json, "symbols", symbols_names[module->symbols]);
		json_string(json, "missing_debug_file", debug_file);
		bool has_problem = module->problem && lacks_symbols(module);
		json_string(json, "problem", has_problem ? catalog_string(catalog, module->problem) : NULL);
		json_unsigned(json, "stacks", use->stacks);
		json_end_object(json);
	}
	json_end_array(json);
}

void info_write_json(struct json *json, const struct query *query, const struct statistics *statistics)
{
	const struct session *session = query_session(query);
	const struct recording *recording = query_recording(query);
	json_begin_object(json, NULL);
	json_unsigned(json, "format_version", recording_format_version(recording));
	json_unsigned(json, "size_bytes", recording_size_bytes(recording));
	json_string(json, "target", session->target);
	json_string(json, "architecture", session->architecture);
	json_string(json, "kernel", session->kernel);
	json_unsigned(json, "start_unix_ns", session->start_unix_ns);
	json_unsigned(json, "duration_ns", session->end_ns - session->start_ns);
	json_bool(json, "ended_cleanly", session->ended_cleanly);
	json_string(json, "event", session_main_source(session)->name);
	json_unsigned(json, "frequency_hz", session->frequency_hz);
	for (size_t i = 0; i < COUNT_OF(features); i++)
		json_bool(json, features[i].key, (session->features | implied_features(session)) & features[i].feature);

	json_unsigned(json, "samples", statistics->samples);
	json_unsigned(json, "complete_stacks", statistics->complete_stacks);
	json_unsigned(json, "user_ns", statistics->user_ns);
	json_unsigned(json, "kernel_ns", statistics->kernel_ns);
	json_unsigned(json, "threads", statistics->threads);
	json_unsigned(json, "processes", statistics->processes);
	json_unsigned(json, "spans", statistics->spans);
	json_unsigned(json, "waits", statistics->waits);
	json_unsigned(json, "allocations", statistics->allocations);
	json_unsigned(json, "marks", statistics->marks);
	json_unsigned(json, "counter_values", statistics->counter_values);
	for (size_t kind = 0; kind < LOSS_KIND_END; kind++)
		json_unsigned(json, loss_keys[kind], session->losses[kind]);

	json_begin_array(json, "dumps");
	FOR_EACH(cause, recording_dump_causes(recording))
		write_dump_cause_json(json, cause, session);
	json_end_array(json);
	write_sources(json, session, statistics);
	write_modules(json, query_catalog(query), statistics);
	write_lines(json, "notices", recording_notices(recording));
	write_lines(json, "warnings", recording_warnings(recording));
	json_end_object(json);
}
