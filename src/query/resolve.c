#include "query/resolve.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "model/marker_function.h"
#include "model/name_match.h"
#include "query/alternatives.h"
#include "query/function_language.h"
#include "recording/reader.h"

#define NO_SPANS(advice)                                                                                               \
	"the recording has no spans (" advice "; if you did, spperf info says why there are none, and a span that is " \
	"open throughout a rotated file shows only together with the neighbouring files)"

/* Markers and probed functions are of use only in native code. */
static const char *describe_no_spans(const struct catalog *catalog)
{
	if (catalog_languages(catalog))
		return NO_SPANS("record with --requests or --runtime-spans");
	return NO_SPANS("mark the code with spperf.h, or record with --requests, --span-func, --span-usdt or "
	                "--runtime-spans");
}

static const struct known_profile {
	struct profile profile;
	uint32_t feature;
	const char *record_option;
} known_profiles[] = {
	{ { PROFILE_CPU, "cpu", MEASURE_NANOSECONDS, "samples", 1, 0 }, 0, NULL },
	{ { PROFILE_WALL, "wall", MEASURE_NANOSECONDS, "nanoseconds", 1, 0 }, FEATURE_OFF_CPU, "--off-cpu" },
	{ { PROFILE_OFF_CPU, "off-cpu", MEASURE_NANOSECONDS, "nanoseconds", 1, 0 }, FEATURE_OFF_CPU, "--off-cpu" },
	{ { PROFILE_LOCK, "lock", MEASURE_NANOSECONDS, "nanoseconds", 1, 0 }, FEATURE_OFF_CPU, "--off-cpu" },
	{ { PROFILE_CRITICAL_PATH, "critical-path", MEASURE_NANOSECONDS, "nanoseconds", 1, 0 },
	  FEATURE_OFF_CPU,
	  "--off-cpu" },
	{ { PROFILE_ALLOC, "alloc", MEASURE_BYTES, "bytes", 1, 0 }, FEATURE_ALLOCATIONS, "--alloc" },
	{ { PROFILE_LIVE, "live", MEASURE_BYTES, "bytes", 1, 0 }, FEATURE_ALLOCATIONS, "--alloc" },
};

static struct error *add_alternatives(struct error *error, const struct alternatives *alternatives, const char *advice)
{
	AUTO_FREE char *list = alternatives_list(alternatives);
	AUTO_FREE char *remedy = format_string("it has %s%s", list, advice);
	return error_suggest(error, &alternatives->suggestions, alternatives->count ? remedy : NULL);
}

static struct error *resolve_known(const struct session *session, const struct known_profile *known,
                                   struct profile *out)
{
	*out = known->profile;
	if (known->feature & ~session->features)
		return error_new("the recording has no %s profile (record with %s)", out->name, known->record_option);
	if (out->kind != PROFILE_CPU && !profile_is_wall_time(out))
		return NULL;

	if (!session_cpu_source(session) && session->source_count)
		return error_new("the recording has no %s profile (record with -e cycles or -e cpu-clock as well)",
		                 out->name);
	out->source = (uint8_t)(session_main_source(session) - session->sources);
	if (out->kind == PROFILE_CPU && session->frequency_hz)
		out->weight_per_unit = (double)NS_PER_SECOND / session->frequency_hz;
	return NULL;
}

struct error *resolve_profile(const struct session *session, const char *name, struct profile *out)
{
	if (!name)
		name = !session_cpu_source(session) && session->source_count ? session->sources[0].name : "cpu";

	struct alternatives alternatives = { .suggestions.typed = name };
	for (size_t i = 0; i < COUNT_OF(known_profiles); i++) {
		const struct known_profile *known = &known_profiles[i];
		if (!strcasecmp(name, known->profile.name))
			return resolve_known(session, known, out);
		if (known->feature & ~session->features)
			suggestions_offer(&alternatives.suggestions, known->profile.name);
		else
			alternatives_offer(&alternatives, known->profile.name);
	}
	for (uint32_t i = 0; i < session->source_count; i++) {
		const char *source = session->sources[i].name;
		if (!strcasecmp(name, source)) {
			*out = (struct profile){ PROFILE_EVENT, source, MEASURE_EVENTS, "events", 1, (uint8_t)i };
			return NULL;
		}
		alternatives_offer(&alternatives, source);
	}
	return add_alternatives(error_new("the recording has no profile named '%s'", name), &alternatives,
	                        "; an event must be recorded with -e");
}

static bool is_in_process(const struct thread *thread, uint32_t pid)
{
	return !pid || thread->pid == pid;
}

static struct error *check_process(const struct catalog *catalog, uint32_t pid)
{
	uint32_t count = catalog_count(catalog, TABLE_THREADS);
	const struct thread *thread_with_that_tid = NULL;
	for (thread_id id = 1; id < count; id++) {
		const struct thread *thread = catalog_thread(catalog, id);
		if (thread->pid == pid)
			return NULL;
		if (thread->tid == pid)
			thread_with_that_tid = thread;
	}
	if (thread_with_that_tid)
		return error_new("%" PRIu32 " is a thread of process %" PRIu32 " (select it with --thread)", pid,
		                 thread_with_that_tid->pid);
	return error_new("the recording has no process %" PRIu32 " (spperf report --by thread lists them)", pid);
}

/* Sets each entry of `selected` to whether its thread matches, and returns the number of matches. */
static uint32_t match_threads(const struct catalog *catalog, uint32_t pid, const char *wanted, bool as_pattern,
                              bool *selected)
{
	char *number_end = NULL;
	unsigned long tid = strtoul(wanted, &number_end, 10);
	uint32_t matches = 0;
	for (thread_id id = 1; id < catalog_count(catalog, TABLE_THREADS); id++) {
		const struct thread *thread = catalog_thread(catalog, id);
		const char *name = catalog_string(catalog, thread->name);
		bool is_named = as_pattern ? !fnmatch(wanted, name, 0) : !strcmp(wanted, name);
		selected[id] = is_in_process(thread, pid) && (is_named || (!*number_end && thread->tid == tid));
		matches += selected[id];
	}
	return matches;
}

struct error *resolve_threads(const struct catalog *catalog, const struct selection *selection, bool *selected)
{
	uint32_t pid = selection->pid;
	if (pid)
		TRY(check_process(catalog, pid));
	const char *typed = selection->thread ? selection->thread : "*";
	AUTO_FREE char *wanted = text_printable(typed, strlen(typed));
	if (selection->thread && match_threads(catalog, pid, wanted, false, selected))
		return NULL;
	if (match_threads(catalog, pid, wanted, true, selected) || !selection->thread)
		return NULL;

	struct alternatives alternatives = { .suggestions.typed = wanted };
	for (thread_id id = 1; id < catalog_count(catalog, TABLE_THREADS); id++) {
		const struct thread *thread = catalog_thread(catalog, id);
		if (is_in_process(thread, pid))
			alternatives_offer(&alternatives, catalog_string(catalog, thread->name));
	}
	return add_alternatives(error_new("%s has no thread '%s'", pid ? "that process" : "the recording", wanted),
	                        &alternatives, "");
}

enum name_state {
	NAME_UNRELATED,
	/* A site with this name matches what was typed. */
	NAME_MATCHES,
	/* A span with this name has begun. */
	NAME_HAS_BEGUN,
};

/* Sets the state of each name that `typed` matches, and returns the number of those names. */
static size_t mark_matching_names(const struct catalog *catalog, const char *typed, uint8_t *states)
{
	size_t count = 0;
	for (site_id id = 1; id < catalog_count(catalog, TABLE_SITES); id++) {
		uint8_t *state = &states[catalog_site(catalog, id)->name];
		if (*state == NAME_UNRELATED && site_matches(catalog, id, typed)) {
			*state = NAME_MATCHES;
			count++;
		}
	}
	return count;
}

static int compare_ids(const void *left, const void *right)
{
	return COMPARE(*(const string_id *)left, *(const string_id *)right);
}

/* Chooses among the several names in `spans`, and says what was chosen. `label` is still the text that was typed. */
static void settle_ambiguity(const struct catalog *catalog, struct span_names *spans)
{
	const char *typed = catalog_string(catalog, spans->label);
	struct alternatives others = { .suggestions.typed = typed };
	FOR_EACH(name, spans->names)
		if (*name != spans->label)
			alternatives_offer(&others, catalog_string(catalog, *name));
	AUTO_FREE char *list = alternatives_list(&others);
	if (span_names_contain(spans, spans->label)) {
		spans->notice =
			format_string("--span '%s' selects the spans with exactly that name, and not %s", typed, list);
		ARRAY_CLEAR(spans->names);
		arrput(spans->names, spans->label);
		return;
	}
	spans->is_frame = false;
	spans->notice = format_string("--span '%s' selects the spans of %zu functions: %s (give one of these names to "
	                              "select only that one)",
	                              typed, arrlenu(spans->names), list);
}

struct error *resolve_span_names(struct recording *recording, const char *typed, struct span_names *out)
{
	struct catalog *catalog = recording_catalog(recording);
	string_id frame_name = catalog_add_string(catalog, FRAME_SPAN_NAME);
	*out = (struct span_names){ .label = catalog_add_string(catalog, typed) };
	AUTO_FREE uint8_t *states = NEW_ARRAY(uint8_t, catalog_count(catalog, TABLE_STRINGS));
	size_t candidate_count = mark_matching_names(catalog, catalog_string(catalog, out->label), states);
	if (out->label == frame_name && states[frame_name] == NAME_UNRELATED) {
		states[frame_name] = NAME_MATCHES;
		candidate_count++;
	}
	struct alternatives alternatives = { .suggestions.typed = typed };

	/* The catalog's sites also name marks and counters, so only the events show which names belong to spans. */
	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(recording);
	for (const struct event *event; (event = event_stream_next(stream));) {
		bool is_frame = event->kind == EVENT_FRAME;
		bool is_named_end = event->kind == EVENT_SPAN_END && event->site;
		if (!is_frame && !is_named_end && event->kind != EVENT_SPAN_BEGIN && event->kind != EVENT_ASYNC_BEGIN)
			continue;
		string_id name = is_frame ? frame_name : catalog_site(catalog, event->site)->name;
		if (states[name] == NAME_UNRELATED)
			alternatives_offer(&alternatives, catalog_string(catalog, name));
		if (states[name] == NAME_MATCHES) {
			arrput(out->names, name);
			out->is_frame |= is_frame;
		}
		states[name] = NAME_HAS_BEGUN;
		if (out->names && arrlenu(out->names) == candidate_count)
			break;
	}
	if (!out->names && !alternatives.count)
		return error_new("%s", describe_no_spans(catalog));
	if (!out->names)
		return add_alternatives(error_new("the recording has no span named '%s'", typed), &alternatives, "");
	ARRAY_SORT(out->names, compare_ids);
	if (arrlen(out->names) > 1)
		settle_ambiguity(catalog, out);
	else
		out->label = out->names[0];
	return NULL;
}

void span_names_deinit(struct span_names *spans)
{
	arrfree(spans->names);
	free(TAKE(spans->notice));
}

bool span_names_contain(const struct span_names *spans, string_id name)
{
	return spans->names && bsearch(&name, spans->names, arrlenu(spans->names), sizeof(name), compare_ids);
}

/* Sets whether an instance has exactly the filter's tag, and whether one has another tag that the pattern matches. */
static void find_tags(struct recording *recording, const struct span_names *spans, const struct instance_filter *filter,
                      bool *has_equal, bool *has_other)
{
	const struct catalog *catalog = recording_catalog(recording);
	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(recording);
	for (const struct event *event; !(*has_equal && *has_other) && (event = event_stream_next(stream));) {
		bool is_begin = event->kind == EVENT_SPAN_BEGIN || event->kind == EVENT_ASYNC_BEGIN;
		if (!is_begin || !event->text || !*event->text ||
		    (spans && !span_names_contain(spans, catalog_site(catalog, event->site)->name)))
			continue;
		struct route_buffer buffer;
		bool has_route =
			event->kind == EVENT_ASYNC_BEGIN && event->flags & (EVENT_FLAG_REQUEST | EVENT_FLAG_CALL);
		const char *route = has_route ? instance_filter_route(filter, event->text, &buffer) : event->text;
		if (!strcmp(event->text, filter->tag) || !strcmp(route, filter->tag))
			*has_equal = true;
		else if (!*has_other)
			*has_other = !fnmatch(filter->tag, route, 0);
	}
}

char *resolve_tag(struct recording *recording, const char *typed, const struct span_names *spans,
                  struct instance_filter *filter)
{
	struct catalog *catalog = recording_catalog(recording);
	filter->tag = catalog_string(catalog, catalog_add_string(catalog, typed));
	filter->is_tag_route = filter->routes || strstr(filter->tag, ROUTE_ID);
	filter->is_tag_literal = !strpbrk(filter->tag, "*?[\\");
	bool has_other = false;
	if (!filter->is_tag_literal)
		find_tags(recording, spans, filter, &filter->is_tag_literal, &has_other);
	if (!filter->is_tag_literal || !has_other)
		return NULL;
	return format_string("--tag '%s' selects the instances with exactly that tag, and not the others that it would "
	                     "match as a pattern",
	                     filter->tag);
}

char *describe_undecided_spans(const struct catalog *catalog)
{
	string_id name = marker_function_find_undecided(catalog);
	if (!name)
		return NULL;
	return format_string(
		"the spans named '%s' begin on several source lines, and if they come from SPPERF_FUNCTION(), "
		"they mix different functions (rebuild the program with -g, or with the current spperf.h)",
		catalog_string(catalog, name));
}

const char *describe_lack_of_spans(const struct catalog *catalog, const struct selection *selection)
{
	bool is_narrowed = selection->thread || selection->pid || selection->from_ns || selection->to_ns;
	return is_narrowed ? "there are no spans in the selected threads and time" : describe_no_spans(catalog);
}
