#include "export/speedscope/writer.h"

#include "base/map.h"

/*
 * The style of a function's frame, which differs from every `enum edge_style`. A function and a span with the same name
 * must be different frames, or speedscope would show them as recursion.
 */
#define STYLE_FUNCTION UINT8_MAX

struct speedscope_frame {
	/* The style in the upper 32 bits, and the name's id in the lower. */
	uint64_t key;
	string_id file;
	uint32_t line;
};

void speedscope_writer_init(struct speedscope_writer *writer, struct json *json, const struct speedscope_tracks *tracks)
{
	*writer = (struct speedscope_writer){
		.json = json,
		.tracks = tracks,
		.window = query_window(tracks->query),
		.node_frames = NEW_ARRAY(uint32_t, call_tree_count(tracks->tree)),
	};
}

void speedscope_writer_deinit(struct speedscope_writer *writer)
{
	map_free(writer->frames);
	free(writer->node_frames);
	arrfree(writer->path);
}

static uint32_t add_frame(struct speedscope_writer *writer, uint8_t style, string_id name, string_id file,
                          uint32_t line)
{
	struct speedscope_frame frame = { .key = (uint64_t)style << 32 | name, .file = file, .line = line };
	ptrdiff_t index = map_position(writer->frames, frame.key);
	if (index >= 0)
		return (uint32_t)index;
	map_put_entry(writer->frames, frame);
	return (uint32_t)arrlenu(writer->frames) - 1;
}

uint32_t speedscope_node_frame(struct speedscope_writer *writer, uint32_t node)
{
	if (!writer->node_frames[node]) {
		const struct call_node *call = call_tree_node(writer->tracks->tree, node);
		string_id file = catalog_function(writer->tracks->catalog, call->function)->file;
		writer->node_frames[node] = add_frame(writer, STYLE_FUNCTION, call->name, file, 0) + 1;
	}
	return writer->node_frames[node] - 1;
}

uint32_t speedscope_edge_frame(struct speedscope_writer *writer, const struct span_edge *edge)
{
	const struct site *site = catalog_site(writer->tracks->catalog, edge->site);
	return add_frame(writer, edge->style, edge->name, site->file, site->line);
}

uint32_t speedscope_named_frame(struct speedscope_writer *writer, const char *name)
{
	return add_frame(writer, STYLE_FUNCTION, catalog_add_string(writer->tracks->catalog, name), 0, 0);
}

uint32_t speedscope_limit_depth(struct speedscope_writer *writer, uint32_t node)
{
	while (call_tree_node(writer->tracks->tree, node)->depth > SPEEDSCOPE_DEPTH_LIMIT) {
		node = call_tree_node(writer->tracks->tree, node)->parent;
		writer->truncated_a_stack = true;
	}
	return node;
}

uint64_t speedscope_time(const struct speedscope_writer *writer, uint64_t time_ns)
{
	return time_ns - MIN(time_ns, writer->window.start_ns);
}

static char *frame_name(const struct catalog *catalog, const struct speedscope_frame *frame)
{
	const char *name = catalog_string(catalog, (string_id)frame->key);
	switch (frame->key >> 32) {
	case EDGE_UNFINISHED_SPAN:
		return format_string("%s (unfinished)", name);
	case EDGE_MERGED_SPANS:
		return format_string("%s (merged)", *name ? name : "short spans");
	default:
		return copy_string(name);
	}
}

void speedscope_write_frames(struct speedscope_writer *writer)
{
	const struct catalog *catalog = writer->tracks->catalog;
	struct json *json = writer->json;
	json_begin_array(json, "frames");
	FOR_EACH(frame, writer->frames) {
		AUTO_FREE char *name = frame_name(catalog, frame);
		json_begin_object(json, NULL);
		json_string(json, "name", name);
		if (frame->file)
			json_string(json, "file", catalog_string(catalog, frame->file));
		if (frame->line)
			json_unsigned(json, "line", frame->line);
		json_end_object(json);
	}
	json_end_array(json);
}
