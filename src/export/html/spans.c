#include "export/html/spans.h"

#include <string.h>

#include "analysis/explain/explain.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"
#include "recording/reader.h"

#define ROW_LIMIT 1000
#define HISTOGRAM_LIMIT 100
#define SLOWEST_SHOWN 3
#define ROUTES_SHOWN 100

/*
 * Each explanation reads the whole recording again, so their number is limited to keep the total reading near this
 * size. The page always has room for at least one explanation.
 */
#define EXPLANATION_READING_BYTES (32 << 20)
#define EXPLANATION_LIMIT 30

static void write_call_path(struct json *json, const char *key, const struct call_path *path, bool with_call)
{
	json_begin_array(json, key);
	FOR_EACH(name, path->names) {
		bool is_own = path->own.file && name == path->names + path->own.index;
		AUTO_FREE char *source = is_own ? own_function_source(&path->own) : NULL;
		AUTO_FREE char *text = format_string("%s%s%s", *name, source ? " at " : "", source ?: "");
		/* The page shows only the innermost few names, which should be the user's and not a framework's. */
		if (!path->own.file || !path->is_system[name - path->names])
			json_string(json, NULL, text);
	}
	if (with_call && path->call)
		json_string(json, NULL, path->call);
	json_end_array(json);
}

static void write_peer(struct json *json, const char *key, const struct catalog *catalog, struct path_peer peer)
{
	AUTO_FREE char *text =
		format_string(peer.pid ? "%s (pid %u)" : "%s", catalog_thread_name(catalog, peer.thread), peer.pid);
	if (peer.thread)
		json_string(json, key, text);
}

static void write_label(struct json *json, const char *key, const struct catalog *catalog, struct span_label label)
{
	AUTO_FREE char *text =
		format_string("%s%s%s", catalog_string(catalog, label.name), label.tag ? ": " : "", label.tag ?: "");
	if (label.name)
		json_string(json, key, text);
}

static void write_hop(struct json *json, const struct catalog *catalog, const struct cause_hop *hop)
{
	const struct path_hop *state = &hop->hop;
	json_begin_object(json, NULL);
	write_peer(json, "thread", catalog,
	           (struct path_peer){ .thread = state->thread, .pid = catalog_thread(catalog, state->thread)->pid });
	json_string(json, "kind", activity_names[state->activity]);
	json_bool(json, "rough", hop->is_rough || state->is_unsampled);
	write_call_path(json, "stack", &hop->path, true);
	const struct runtime_state *runtime = cause_hop_runtime_state(catalog, hop);
	if (runtime)
		json_string(json, "runtime_state", runtime->phrase);
	write_label(json, "span", catalog, state->span);
	write_label(json, "call", catalog, state->call);
	json_string(json, "role", hop_role_name(state->role));
	if (state->is_queue)
		json_string(json, "suspension", state->has_unknown_reason ? "suspended" : "queued");
	write_label(json, "last_span", catalog, state->last_span);
	if (state->object)
		json_string(json, "object", state->object);
	if (state->waker.is_outside)
		write_peer(json, "outside_waker", catalog, state->waker);
	write_peer(json, "cpu_holder", catalog, state->cpu_holder);
	if (state->throttled_cgroup)
		json_string(json, "throttled_cgroup", state->throttled_cgroup);
	json_end_object(json);
}

static void write_cause(struct json *json, const struct catalog *catalog, const struct cause *cause)
{
	json_begin_object(json, NULL);
	json_string(json, "kind", activity_names[cause->kind]);
	json_unsigned(json, "excess", cause->excess);
	json_unsigned(json, "hits", cause->hits);
	json_bool(json, "rough", cause->samples && cause->samples < FEW_SAMPLES);
	write_call_path(json, "stack", &cause->path, true);
	if (cause->idle_span)
		json_string(json, "idle_span", cause->idle_span);
	json_begin_array(json, "path");
	FOR_EACH(hop, cause->hops)
		write_hop(json, catalog, hop);
	json_end_array(json);
	json_end_object(json);
}

PRINTF_LIKE(4)
static void write_coincidence(struct json *json, const struct explanation *explanation, uint64_t hits,
                              const char *format, ...)
{
	AUTO_FREE char *what = FORMAT_ARGUMENTS(format);
	AUTO_FREE char *note = format_string("Coinciding with %s of the %s slow instances: %s.",
	                                     format_count(hits).text, format_count(explanation->slow_count).text, what);
	json_string(json, NULL, note);
}

/* Writes a note for each function of another thread, each counter and each mark that stands out. */
static void write_coincidences(struct json *json, const struct catalog *catalog, const struct explanation *explanation)
{
	FOR_EACH(other, explanation->coincidences.other_threads) {
		if (other->path.names && !other->is_tentative)
			write_coincidence(json, explanation, other->hits, "thread %s was in %s (%s, %s)",
			                  catalog_thread_name(catalog, other->thread),
			                  other->path.names[other->path.distinctive ?: arrlenu(other->path.names) - 1],
			                  activity_names[other->kind],
			                  format_amount(explanation->measure, (double)other->amount).text);
	}
	FOR_EACH(counter, explanation->coincidences.counters)
		write_coincidence(json, explanation, counter->hits, "the counter %s was %.10g, and is typically %.10g",
		                  counter->name, counter->slow_value, counter->typical_value);
	FOR_EACH(mark, explanation->coincidences.marks)
		write_coincidence(json, explanation, mark->hits, "the mark %s", mark->name);
}

static void write_explanation(struct json *json, struct query *query, const struct explanation *explanation)
{
	if (explanation->verdict == VERDICT_TOO_FEW_INSTANCES || explanation->verdict == VERDICT_NOTHING_STANDS_OUT) {
		char *text = copy_string(explanation->verdict == VERDICT_TOO_FEW_INSTANCES
		                                 ? "There are too few instances to compare."
		                                 : "No instance is much slower than the others.");
		/* The first notice repeats the verdict. The others are about slow time that was left out. */
		for (size_t i = 1; i < arrlenu(explanation->notices.lines); i++) {
			AUTO_FREE char *start = text;
			text = format_string("%s %s", start, explanation->notices.lines[i]);
		}
		json_string(json, "unexplained", text);
		free(text);
		return;
	}
	json_begin_object(json, "explanation");
	json_string(json, "measure", measure_names[explanation->measure]);
	json_unsigned(json, "slow_count", explanation->slow_count);
	json_unsigned(json, "typical_ns", explanation->typical_ns);
	json_unsigned(json, "slow_ns", explanation->slow_ns);
	json_bool(json, "slow_at_least", explanation->slow_lower_bound_count);
	json_bool(json, "has_typical", explanation->has_typical);
	json_begin_array(json, "causes");
	FOR_EACH(cause, explanation->causes)
		write_cause(json, query_catalog(query), cause);
	json_end_array(json);
	json_begin_array(json, "notes");
	write_coincidences(json, query_catalog(query), explanation);
	FOR_EACH(note, explanation->notices.lines)
		json_string(json, NULL, *note);
	if (explanation->complete)
		json_string(json, NULL, "Some complete instances were slow too. `spperf explain` gives their causes.");
	json_end_array(json);
	json_end_object(json);
}

static void explain_span(struct json *json, struct query *query, const char *span)
{
	AUTO(explanation_free) struct explanation *explanation = NULL;
	struct error *error = explain_query(query, span, &explanation);
	if (error)
		json_string(json, "unexplained", error_message(error));
	else
		write_explanation(json, query, explanation);
	error_free(error);
}

static void write_latency(struct json *json, ARRAY(const struct latency_bin) bins)
{
	const struct latency_bin *end = &arrlast(bins);
	json_begin_object(json, "latency");
	json_begin_array(json, "edges_ns");
	FOR_EACH(bin, bins)
		json_unsigned(json, NULL, bin->start_ns);
	json_end_array(json);
	json_begin_array(json, "counts");
	for (const struct latency_bin *bin = bins; bin < end; bin++)
		json_unsigned(json, NULL, bin->count);
	json_end_array(json);
	json_begin_array(json, "weights");
	for (const struct latency_bin *bin = bins; bin < end; bin++) {
		json_begin_array(json, NULL);
		FOR_EACH(weight, bin->weights) {
			json_unsigned(json, NULL, weight->key);
			json_unsigned(json, NULL, weight->value);
		}
		json_end_array(json);
	}
	json_end_array(json);
	json_end_object(json);
}

static void write_lengths(struct json *json, const struct known_length lengths[SPAN_FIGURE_COUNT])
{
	static const char *const keys[SPAN_FIGURE_COUNT] = { "p50_ns", "p95_ns", "p99_ns", "max_ns" };
	for (size_t i = 0; i < SPAN_FIGURE_COUNT; i++)
		json_unsigned(json, keys[i], lengths[i].ns);
	json_begin_array(json, "lower_bounds");
	for (size_t i = 0; i < SPAN_FIGURE_COUNT; i++) {
		if (lengths[i].is_lower_bound)
			json_string(json, NULL, keys[i]);
	}
	json_end_array(json);
}

static void write_request_routes(struct json *json, ARRAY(const struct route_total) routes, size_t limit)
{
	json_unsigned(json, "route_count", arrlenu(routes));
	json_begin_array(json, "routes");
	for (const struct route_total *total = routes; total < routes + MIN(limit, arrlenu(routes)); total++) {
		json_begin_object(json, NULL);
		json_string(json, "route", total->route);
		json_string(json, "process", total->process);
		json_unsigned(json, "count", total->count);
		json_unsigned(json, "total_ns", total->total_ns);
		write_lengths(json, (struct known_length[]){ total->p50, total->p95, total->p99, total->max });
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_row(struct json *json, const struct span_row *row)
{
	json_string(json, "name", row->name);
	json_unsigned(json, "count", row->count);
	json_unsigned(json, "total_ns", row->total_ns);
	json_unsigned(json, "self_ns", row->self_ns);
	const bool *is_bound = row->is_lower_bound;
	write_lengths(json, (struct known_length[]){ { row->p50_ns, is_bound[0] },
	                                             { row->p95_ns, is_bound[1] },
	                                             { row->p99_ns, is_bound[2] },
	                                             { row->max_ns, is_bound[3] } });
	json_begin_array(json, "slowest");
	FOR_EACH(instance, row->slowest) {
		json_begin_object(json, NULL);
		json_unsigned(json, "length_ns", instance->length_ns);
		json_bool(json, "at_least", instance->is_lower_bound);
		json_unsigned(json, "start_ns", instance->start_ns);
		json_unsigned(json, "start_unix_ms", instance->start_unix_ns / NS_PER_MS);
		json_string(json, "tag", instance->tag);
		if (trace_id_is_set(instance->trace_id))
			json_string(json, "trace_id", trace_id_format(instance->trace_id).text);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_rows(struct json *json, const struct export_request *request, const struct span_row *rows,
                       size_t count, ARRAY(struct latency_bin) const *bins)
{
	struct query *user_query = request->query;
	AUTO(explanation_free) struct explanation *own = NULL;
	/* If explain can choose no span, each row says why it has no explanation. */
	if (!request->explanation && count)
		error_free(explain_query(user_query, NULL, &own));
	const struct explanation *known = request->explanation ?: own;
	if (known)
		json_string(json, "explained_span", known->span);
	struct recording *recording = query_recording(user_query);
	uint64_t affordable = 1 + EXPLANATION_READING_BYTES / MAX(recording_size_bytes(recording), 1);
	size_t explanations_left = request->full ? SIZE_MAX : MIN(affordable, EXPLANATION_LIMIT) - !!known;
	json_begin_array(json, "spans");
	for (const struct span_row *row = rows; count; row++, count--) {
		ARRAY(const struct latency_bin) row_bins =
			bins[catalog_add_string(recording_catalog(recording), row->name)];
		json_begin_object(json, NULL);
		write_row(json, row);
		if (row->routes)
			write_request_routes(json, row->routes, request->full ? SIZE_MAX : ROUTES_SHOWN);
		if (row_bins)
			write_latency(json, row_bins);
		/* A single instance that the selection chose can be compared with those that it left out. */
		bool is_chosen = instance_filter_is_set(query_instance_filter(user_query)) &&
		                 query_selects_span(user_query, row->name);
		if (row->lengths.count < 2 && !row->lower_bound_count && !is_chosen) {
			json_string(json, "unexplained", "There are too few instances to compare.");
		} else if (known && strcmp(known->span, row->name) == 0) {
			write_explanation(json, user_query, known);
		} else if (!explanations_left) {
			json_string(json, "unexplained",
			            "Not in this page: run `spperf explain --span` with its name.");
		} else {
			explain_span(json, user_query, row->name);
			explanations_left--;
		}
		json_end_object(json);
	}
	json_end_array(json);
}

struct error *write_page_spans(struct json *json, const struct export_request *request, struct latency_pass pass)
{
	struct query *user_query = request->query;
	bool full = request->full;
	AUTO(span_table_free) struct span_table *own_table = NULL;
	struct span_table_options wanted = { .slowest = SLOWEST_SHOWN, .with_routes = true };
	if (!request->spans)
		TRY(span_table_of_query(pass.query, wanted, &own_table));
	const struct span_table *table = request->spans ?: own_table;
	size_t all = arrlenu(table->rows);
	if (!full && all > HISTOGRAM_LIMIT)
		query_notice(user_query,
		             "of %s span names, the page lists the %zu with the largest totals, and has histograms for "
		             "%d (keep all with --full)",
		             format_count(all).text, MIN(all, ROW_LIMIT), HISTOGRAM_LIMIT);

	struct catalog *catalog = recording_catalog(query_recording(user_query));
	uint32_t name_count = catalog_count(catalog, TABLE_STRINGS);
	pass.bins = NEW_ARRAY(ARRAY(struct latency_bin), name_count);
	AUTO_FREE uint64_t *least_bounds_ns = pass.least_bounds_ns = NEW_ARRAY(uint64_t, name_count);
	for (size_t i = 0; i < (full ? all : MIN(all, HISTOGRAM_LIMIT)); i++) {
		string_id name = catalog_add_string(catalog, table->rows[i].name);
		const struct span_row *row = &table->rows[i];
		if (!span_row_has_lengths(row) || pass.bins[name])
			continue;
		pass.bins[name] = latency_bins_for(row);
		least_bounds_ns[name] = arrlen(row->lower_bounds) ? row->lower_bounds[0] : UINT64_MAX;
	}
	struct error *error = all ? latency_fill(&pass) : NULL;
	if (!error)
		write_rows(json, request, table->rows, full ? all : MIN(all, ROW_LIMIT), pass.bins);
	for (uint32_t name = 0; name < name_count; name++)
		latency_bins_free(pass.bins[name]);
	free(pass.bins);
	return error;
}
