/*
 * Exports a speedscope file. The first profile merges all threads. Then come up to three profiles for each thread (its
 * samples, its spans, and a timeline of both), and one profile for each lane of async spans.
 */
#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "export/names.h"
#include "export/request.h"
#include "export/speedscope/evented.h"
#include "export/speedscope/sampled.h"
#include "export/stacks.h"

/* The limit on the total number of frames in the stacks of the "all threads" profile. */
#define MERGED_FRAME_LIMIT 2000000

static void write_all_threads(struct speedscope_writer *writer, bool full)
{
	const struct speedscope_tracks *tracks = writer->tracks;
	uint64_t least_total = full ? 1 : least_total_within(tracks->tree, MERGED_FRAME_LIMIT, true);
	write_merged_profile(writer, "all threads", least_total);
	if (!call_tree_node(tracks->tree, CALL_TREE_ROOT)->total)
		query_notice_empty_profile(tracks->query);
	if (least_total > 1)
		query_notice(
			tracks->query,
			"too many distinct stacks for speedscope: in \"all threads\", calls under %.2g%% of the total "
			"are merged into " NAME_SMALL_CALLS " (keep all with --full)",
			100.0 * (double)least_total / (double)call_tree_node(tracks->tree, CALL_TREE_ROOT)->total);
}

static char *profile_name(const struct speedscope_tracks *tracks, thread_id thread, const char *kind)
{
	AUTO_FREE char *owner = export_thread_name(tracks->catalog, thread);
	return format_string("%s %s", owner, kind);
}

static void write_thread(struct speedscope_writer *writer, thread_id thread)
{
	const struct speedscope_tracks *tracks = writer->tracks;
	const struct speedscope_track *track = &tracks->all[thread];
	if (arrlen(track->profile.samples)) {
		AUTO_FREE char *name = profile_name(tracks, thread, query_profile(tracks->query)->name);
		write_sampled_profile(writer, name, &track->profile);
	}
	if (arrlen(track->edges.all)) {
		AUTO_FREE char *name = profile_name(tracks, thread, "spans");
		write_evented_profile(writer, name, &track->edges, NULL);
	}
	if (track_has_timeline(track)) {
		AUTO_FREE char *name = profile_name(tracks, thread, "timeline");
		write_evented_profile(writer, name, &track->edges, &track->timeline);
	}
}

static void write_lane(struct speedscope_writer *writer, uint32_t id)
{
	const struct speedscope_tracks *tracks = writer->tracks;
	struct async_lane lane = lanes_at(tracks->lanes, id);
	AUTO_FREE char *name =
		format_string("%s (async %" PRIu32 ")", catalog_string(tracks->catalog, lane.name), lane.number + 1);
	write_evented_profile(writer, name, &tracks->all[tracks->thread_count + id].edges, NULL);
}

/* Orders threads by pid and tid, and after them lanes by name and number. */
static int compare_tracks(const void *left_index, const void *right_index, void *context)
{
	const struct speedscope_tracks *tracks = context;
	uint32_t left = *(const uint32_t *)left_index;
	uint32_t right = *(const uint32_t *)right_index;
	int order = 0;
	if (left < tracks->thread_count && right < tracks->thread_count) {
		const struct thread *first = catalog_thread(tracks->catalog, left);
		const struct thread *second = catalog_thread(tracks->catalog, right);
		order = first->pid != second->pid ? COMPARE(first->pid, second->pid) : COMPARE(first->tid, second->tid);
	} else if (left >= tracks->thread_count && right >= tracks->thread_count) {
		order = strcmp(
			catalog_string(tracks->catalog, lanes_at(tracks->lanes, left - tracks->thread_count).name),
			catalog_string(tracks->catalog, lanes_at(tracks->lanes, right - tracks->thread_count).name));
	}
	return order ? order : COMPARE(left, right);
}

static void write_tracks(struct speedscope_writer *writer, struct speedscope_tracks *tracks)
{
	AUTO_ARRAY(uint32_t) order = NULL;
	for (uint32_t index = 0; index < arrlenu(tracks->all); index++)
		arrput(order, index);
	qsort_r(order, arrlenu(order), sizeof(*order), compare_tracks, tracks);
	FOR_EACH(index, order) {
		if (*index < tracks->thread_count)
			write_thread(writer, *index);
		else
			write_lane(writer, *index - tracks->thread_count);
	}
}

struct error *speedscope_write(const struct export_request *request)
{
	__attribute__((cleanup(tracks_deinit))) struct speedscope_tracks tracks;
	TRY(tracks_collect(&tracks, request->query, request->full));

	struct json *json = json_start(request->out, JSON_COMPACT);
	struct speedscope_writer writer;
	speedscope_writer_init(&writer, json, &tracks);
	AUTO_FREE char *title = export_title(request->query);
	json_begin_object(json, NULL);
	json_string(json, "$schema", "https://www.speedscope.app/file-format-schema.json");
	json_string(json, "exporter", "spperf@" SPPERF_VERSION);
	json_string(json, "name", title);
	json_unsigned(json, "activeProfileIndex", 0);
	json_begin_array(json, "profiles");
	write_all_threads(&writer, request->full);
	write_tracks(&writer, &tracks);
	json_end_array(json);
	json_begin_object(json, "shared");
	speedscope_write_frames(&writer);
	json_end_object(json);
	json_end_object(json);
	json_finish(json);

	if (writer.truncated_a_stack)
		query_notice(request->query,
		             "stacks are truncated to their outermost %d frames, as speedscope cannot open deeper ones "
		             "(-f folded keeps them)",
		             SPEEDSCOPE_DEPTH_LIMIT);
	speedscope_writer_deinit(&writer);
	return NULL;
}
