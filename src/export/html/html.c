/*
 * Exports the report as one self-contained HTML page: page.html with its style and script, followed by the data as
 * JSON. The type `Report` in data.js describes that data.
 */
#include <string.h>

#include "analysis/statistics.h"
#include "base/array.h"
#include "base/clock.h"
#include "export/html/spans.h"
#include "export/names.h"
#include "export/request.h"
#include "export/stacks.h"
#include "query/function_language.h"
#include "recording/reader.h"

#define NODE_LIMIT 300000

static const unsigned char page[] = {
#include "page.html.bytes"
};

/*
 * The call tree in the page's form, which is `Tree` in data.js. The children of a node that are too light to keep are
 * merged into one node. All arrays but `names` are indexed by page node.
 */
struct page_tree {
	ARRAY(uint32_t) parents;
	ARRAY(uint32_t) name_indexes;
	ARRAY(uint64_t) self_weights;
	/* Each is an `enum language`. One name can be both a native function and a language's. */
	ARRAY(uint32_t) languages;
	ARRAY(string_id) names;
};

static void write_indexes(struct json *json, const char *key, ARRAY(const uint32_t) indexes)
{
	json_begin_array(json, key);
	FOR_EACH(index, indexes)
		json_unsigned(json, NULL, *index);
	json_end_array(json);
}

/* Most recordings have only native code, and their pages are smaller without this. */
static void write_languages(struct json *json, const struct catalog *catalog, ARRAY(const uint32_t) languages)
{
	if (!catalog_languages(catalog))
		return;
	json_begin_array(json, "languages");
	for (enum language language = LANGUAGE_NONE; language < LANGUAGE_END; language++)
		json_string(json, NULL, language ? language_name(language) : "");
	json_end_array(json);
	write_indexes(json, "language_indexes", languages);
}

static void write_page_tree(struct json *json, const struct catalog *catalog, const struct page_tree *tree)
{
	json_begin_object(json, "tree");
	json_begin_array(json, "names");
	FOR_EACH(name, tree->names)
		json_string(json, NULL, catalog_string(catalog, *name));
	json_end_array(json);
	write_indexes(json, "parents", tree->parents);
	write_indexes(json, "name_indexes", tree->name_indexes);
	write_languages(json, catalog, tree->languages);
	json_begin_array(json, "weights");
	for (size_t node = 0; node < arrlenu(tree->self_weights); node++) {
		if (!tree->self_weights[node])
			continue;
		json_unsigned(json, NULL, node);
		json_unsigned(json, NULL, tree->self_weights[node]);
	}
	json_end_array(json);
	json_end_object(json);
}

/*
 * Writes the tree, pruned at `least_total`. Returns the index of the page node that each node of `tree` became or was
 * merged into. The caller frees the result.
 */
static uint32_t *write_tree(struct json *json, struct catalog *catalog, const struct call_tree *tree,
                            uint64_t least_total)
{
	string_id small_calls = catalog_add_string(catalog, NAME_SMALL_CALLS);
	/* By string id: the name's index in the page plus 1, or 0 if the page does not have the name yet. */
	AUTO_FREE uint32_t *name_numbers = NEW_ARRAY(uint32_t, catalog_count(catalog, TABLE_STRINGS));
	AUTO_FREE uint32_t *small_calls_nodes = NEW_ARRAY(uint32_t, call_tree_count(tree));
	uint32_t *page_nodes = NEW_ARRAY(uint32_t, call_tree_count(tree));
	struct page_tree shown = { 0 };
	for (uint32_t id = 0; id < call_tree_count(tree); id++) {
		const struct call_node *node = call_tree_node(tree, id);
		bool kept = !id || node->total >= least_total;
		if (!kept && call_tree_node(tree, node->parent)->total < least_total) {
			page_nodes[id] = page_nodes[node->parent];
		} else if (!kept && small_calls_nodes[node->parent]) {
			page_nodes[id] = small_calls_nodes[node->parent];
		} else {
			string_id name = kept ? node->name : small_calls;
			if (!name_numbers[name]) {
				arrput(shown.names, name);
				name_numbers[name] = (uint32_t)arrlenu(shown.names);
			}
			page_nodes[id] = (uint32_t)arrlenu(shown.parents);
			if (!kept)
				small_calls_nodes[node->parent] = page_nodes[id];
			arrput(shown.parents, page_nodes[node->parent]);
			arrput(shown.name_indexes, name_numbers[name] - 1);
			arrput(shown.self_weights, 0);
			arrput(shown.languages, kept ? node_language(tree, catalog, id) : LANGUAGE_NONE);
		}
		shown.self_weights[page_nodes[id]] += node->self;
	}
	write_page_tree(json, catalog, &shown);
	arrfree(shown.parents);
	arrfree(shown.name_indexes);
	arrfree(shown.self_weights);
	arrfree(shown.languages);
	arrfree(shown.names);
	return page_nodes;
}

static char *describe_origin(const struct session *session)
{
	char date[64] = "";
	struct tm calendar;
	time_t seconds = (time_t)(session->start_unix_ns / NS_PER_SECOND);
	if (gmtime_r(&seconds, &calendar))
		strftime(date, sizeof(date), "%Y-%m-%d %H:%M UTC", &calendar);
	AUTO_FREE char *source = describe_source(session, session_main_source(session));
	return format_string("%s · %s · Linux %s %s", date, source, session->kernel, session->architecture);
}

static void write_summary(struct json *json, struct query *query, const struct statistics *statistics)
{
	const struct session *session = query_session(query);
	AUTO_FREE char *title = export_title(query);
	AUTO_FREE char *origin = describe_origin(session);
	const uint64_t *losses = session->losses;
	json_string(json, "title", title);
	json_string(json, "origin", origin);
	json_unsigned(json, "duration_ns", query_duration_ns(query));
	json_unsigned(json, "samples", statistics->samples);
	json_unsigned(json, "complete_stacks", statistics->complete_stacks);
	json_unsigned(json, "threads", statistics->threads);
	json_unsigned(json, "span_count", statistics->spans);
	json_unsigned(json, "lost_events",
	              losses[LOSS_SAMPLES] + losses[LOSS_SPAN_EVENTS] + losses[LOSS_WAITS] + losses[LOSS_ALLOCATIONS]);
}

static void write_lines(struct json *json, const char *key, ARRAY(char *const) first, ARRAY(char *const) second)
{
	json_begin_array(json, key);
	FOR_EACH(line, first)
		json_string(json, NULL, *line);
	FOR_EACH(line, second)
		json_string(json, NULL, *line);
	json_end_array(json);
}

/*
 * If the recording has waits and the user named no profile, creates a query for the wall profile, because waits often
 * are what makes a span slow. Otherwise `*wall` is left unchanged.
 */
static struct error *widen_to_wall_time(struct query *query, struct query **wall)
{
	struct selection selection = *query_selection(query);
	if (selection.profile || query_profile(query)->kind != PROFILE_CPU ||
	    !(query_session(query)->features & FEATURE_OFF_CPU))
		return NULL;
	selection.profile = "wall";
	return query_create(query_recording(query), &selection, wall);
}

static struct error *write_report(struct json *json, const struct export_request *request)
{
	struct recording *recording = query_recording(request->query);
	AUTO(query_free) struct query *wall = NULL;
	TRY(widen_to_wall_time(request->query, &wall));
	struct query *query = wall ? wall : request->query;
	AUTO(call_tree_free) struct call_tree *tree = call_tree_create(query_catalog(query));
	__attribute__((cleanup(statistics_deinit))) struct statistics statistics = { 0 };
	TRY(statistics_collect_with_tree(query, tree, &statistics));
	if (!call_tree_node(tree, CALL_TREE_ROOT)->total)
		query_notice_empty_profile(query);
	uint64_t least_total = request->full ? 1 : least_total_within(tree, NODE_LIMIT, false);
	if (least_total > 1)
		query_notice(query, "calls under %s are merged into " NAME_SMALL_CALLS " (keep all with --full)",
		             format_amount(query_profile(query)->measure, (double)least_total).text);

	json_begin_object(json, NULL);
	write_summary(json, query, &statistics);
	json_string(json, "profile", query_profile(query)->name);
	json_string(json, "measure", measure_names[query_profile(query)->measure]);
	AUTO_FREE uint32_t *page_nodes = write_tree(json, recording_catalog(recording), tree, least_total);
	TRY(write_page_spans(json, request, (struct latency_pass){ .query = query, .tree = tree, .keys = page_nodes }));
	if (wall)
		copy_notices(wall, request->query);
	write_lines(json, "warnings", recording_warnings(recording), request->warnings);
	write_lines(json, "notes", recording_notices(recording), query_notices(request->query));
	json_end_object(json);
	return NULL;
}

struct error *html_write(const struct export_request *request)
{
	AUTO_FREE char *data = NULL;
	size_t length = 0;
	FILE *memory = open_memstream(&data, &length);
	struct json *json = json_start(memory, JSON_COMPACT);
	struct error *error = write_report(json, request);
	json_finish(json);
	fclose(memory);
	TRY(error);

	fwrite(page, 1, sizeof(page), request->out);
	fputs("<script id=\"report\" type=\"application/json\">", request->out);
	/* Every `<` is escaped, so that no text in the data can close the script element. */
	for (const char *at = data; *at; at++) {
		if (*at == '<')
			fputs("\\u003c", request->out);
		else
			fputc_unlocked(*at, request->out);
	}
	fputs("</script>\n</body>\n</html>\n", request->out);
	return NULL;
}
