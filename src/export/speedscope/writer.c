#include "export/speedscope/writer.h"

#include "base/map.h"

/* A function and a span of the same name are two frames, or speedscope would take them for recursion. */
#define STYLE_FUNCTION UINT8_MAX

struct sheet_frame {
	/* The style and the name. */
	uint64_t key;
	string_id file;
	uint32_t line;
};

void sheet_init(struct sheet *sheet, struct json *json, const struct tracks *tracks)
{
	*sheet = (struct sheet){
		.json = json,
		.tracks = tracks,
		.window = query_window(tracks->query),
		.node_frames = NEW_ARRAY(uint32_t, call_tree_count(tracks->tree)),
	};
}

void sheet_deinit(struct sheet *sheet)
{
	map_free(sheet->frames);
	free(sheet->node_frames);
	arrfree(sheet->path);
}

static uint32_t add_frame(struct sheet *sheet, uint8_t style, string_id name, string_id file, uint32_t line)
{
	struct sheet_frame frame = { .key = (uint64_t)style << 32 | name, .file = file, .line = line };
	ptrdiff_t index = map_position(sheet->frames, frame.key);
	if (index >= 0)
		return (uint32_t)index;
	map_put_entry(sheet->frames, frame);
	return (uint32_t)arrlenu(sheet->frames) - 1;
}

uint32_t sheet_node_frame(struct sheet *sheet, uint32_t node)
{
	if (!sheet->node_frames[node]) {
		const struct call_node *call = call_tree_node(sheet->tracks->tree, node);
		string_id file = catalog_function(sheet->tracks->catalog, call->function)->file;
		sheet->node_frames[node] = add_frame(sheet, STYLE_FUNCTION, call->name, file, 0) + 1;
	}
	return sheet->node_frames[node] - 1;
}

uint32_t sheet_edge_frame(struct sheet *sheet, const struct edge *edge)
{
	const struct site *site = catalog_site(sheet->tracks->catalog, edge->site);
	return add_frame(sheet, edge->style, edge->name, site->file, site->line);
}

uint32_t sheet_named_frame(struct sheet *sheet, const char *name)
{
	return add_frame(sheet, STYLE_FUNCTION, catalog_add_string(sheet->tracks->catalog, name), 0, 0);
}

uint32_t sheet_shallow_node(struct sheet *sheet, uint32_t node)
{
	while (call_tree_node(sheet->tracks->tree, node)->depth > SHEET_DEPTH_LIMIT) {
		node = call_tree_node(sheet->tracks->tree, node)->parent;
		sheet->cut_a_stack = true;
	}
	return node;
}

uint64_t sheet_time(const struct sheet *sheet, uint64_t time_ns)
{
	return time_ns - MIN(time_ns, sheet->window.start_ns);
}

static char *frame_name(const struct catalog *catalog, const struct sheet_frame *frame)
{
	const char *name = catalog_string(catalog, (string_id)frame->key);
	switch (frame->key >> 32) {
	case EDGE_UNFINISHED_SPAN:
		return format_string("%s (unfinished)", name);
	case EDGE_BLOCK:
		return format_string("%s (merged)", *name ? name : "short spans");
	default:
		return copy_string(name);
	}
}

void sheet_write_frames(struct sheet *sheet)
{
	const struct catalog *catalog = sheet->tracks->catalog;
	struct json *json = sheet->json;
	json_begin_array(json, "frames");
	for (size_t i = 0; i < arrlenu(sheet->frames); i++) {
		const struct sheet_frame *frame = &sheet->frames[i];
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
