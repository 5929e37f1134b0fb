#include "export/svg/flame.h"

#include <string.h>
#include <unistr.h>
#include <uniwidth.h>

#include "base/array.h"
#include "export/stacks.h"
#include "query/function_language.h"

/* Sizes in pixels. Those that flame.js also defines must have the same values there. */
#define WIDTH 1200
#define MARGIN 12
#define ROW_HEIGHT 18
#define COLUMN_WIDTH 7.3
#define TEXT_INSET 4

#define HEADER_HEIGHT 62
#define BOX_LIMIT 20000
#define MIDDLE_SHADE (16 * 32 + 16)

static const unsigned char script[] = {
#include "flame.js.bytes"
};

/* A language's boxes have a darker lower edge, which tells them from native code without colour vision. */
static const struct {
	const char *fill;
	const char *edge;
} LANGUAGE_COLOURS[LANGUAGE_END] = {
	[LANGUAGE_PYTHON] = { "#f8ec8c", "#a89400" },
	[LANGUAGE_JAVA] = { "#f8b8d8", "#c0407f" },
	[LANGUAGE_JAVASCRIPT] = { "#9ceaf2", "#128a98" },
};

struct flame_drawing {
	const struct flame *flame;
	FILE *out;
	uint64_t least_total;
	double total;
	unsigned top;
};

/* Writes printable text with XML escapes. Text that is wider than `columns` is truncated, and ends in an ellipsis. */
static void write_text(FILE *out, const char *text, size_t columns)
{
	const uint8_t *at = (const uint8_t *)text;
	bool fits = columns == SIZE_MAX || (size_t)u8_strwidth(at, "UTF-8") <= columns;
	ucs4_t character;
	for (const uint8_t *next; (next = u8_next(&character, at)); at = next) {
		size_t width = (size_t)MAX(uc_width(character, "UTF-8"), 0);
		if (!fits && width >= columns)
			break;
		columns -= width;
		if (character == '&' || character == '<' || character == '>')
			fputs(character == '&' ? "&amp;" : character == '<' ? "&lt;" : "&gt;", out);
		else if (character == 0xfffe || character == 0xffff) /* Valid UTF-8, but not allowed in XML. */
			fputs("\ufffd", out);
		else
			fwrite_unlocked(at, 1, (size_t)(next - at), out);
	}
	if (!fits)
		fputs("…", out);
}

static void write_line(FILE *out, const char *attributes, unsigned y, const char *text, size_t columns)
{
	fprintf(out, "<text %s x=\"%d\" y=\"%u\">", attributes, MARGIN, y);
	write_text(out, text, columns);
	fputs("</text>\n", out);
}

static void write_fill(FILE *out, struct flame_colour colour)
{
	if (colour.language)
		fprintf(out, "fill=\"url(#%s)\"", language_name(colour.language));
	else
		fprintf(out, "fill=\"#%02x%02x%02x\"", colour.red, colour.green, colour.blue);
}

static void draw_box(const struct flame_drawing *drawing, const struct flame_box *box, uint64_t offset, uint32_t depth)
{
	const struct flame *flame = drawing->flame;
	FILE *out = drawing->out;
	double start = (double)offset / drawing->total;
	double share = (double)box->total / drawing->total;
	double x = MARGIN + start * (WIDTH - 2 * MARGIN);
	double width = share * (WIDTH - 2 * MARGIN);
	unsigned y = drawing->top + depth * ROW_HEIGHT;
	struct flame_colour colour = flame->colour(flame, box);
	AUTO_FREE char *description = flame->describe(flame, box);

	fprintf(out, "<g data-start=\"%.10g\" data-share=\"%.10g\"><title>", start, share);
	write_text(out, box->name, SIZE_MAX);
	fputc('\n', out);
	write_text(out, description, SIZE_MAX);
	fprintf(out, "</title><rect x=\"%.2f\" y=\"%u\" width=\"%.2f\" height=\"%d\" ", x, y,
	        width > 3 ? width - 1 : width, ROW_HEIGHT - 1);
	write_fill(out, colour);
	fprintf(out, "/><text x=\"%.2f\" y=\"%u\">", x + TEXT_INSET, y + ROW_HEIGHT - 5);
	double columns = (width - 2 * TEXT_INSET) / COLUMN_WIDTH;
	if (columns >= 3)
		write_text(out, box->name, (size_t)columns);
	fputs("</text></g>\n", out);
}

static void draw_boxes(const struct flame_drawing *drawing)
{
	const struct flame *flame = drawing->flame;
	const struct call_tree *tree = flame->tree;
	/* Indexed by node: the offset, as a weight, at which the node's next child starts. */
	AUTO_FREE uint64_t *offsets = NEW_ARRAY(uint64_t, call_tree_count(tree));
	uint32_t id = CALL_TREE_ROOT;
	do {
		const struct call_node *node = call_tree_node(tree, id);
		bool drawn_alone = node->total >= drawing->least_total;
		struct flame_box box = { id ? catalog_string(flame->catalog, node->name) : "all", node->total, id,
			                 !drawn_alone };
		if (!drawn_alone) {
			box.name = NAME_SMALL_CALLS;
			while (call_tree_node(tree, id)->next_sibling) {
				id = call_tree_node(tree, id)->next_sibling;
				box.total += call_tree_node(tree, id)->total;
			}
		}
		offsets[id] = offsets[node->parent];
		if (box.total)
			draw_box(drawing, &box, offsets[id], node->depth);
		if (id)
			offsets[node->parent] += box.total;
		id = call_tree_next(tree, id, drawn_alone);
	} while (id);
}

static uint32_t count_rows(const struct call_tree *tree, uint64_t least_total)
{
	uint32_t depth = 0;
	for (uint32_t id = 1; id < call_tree_count(tree); id++) {
		const struct call_node *node = call_tree_node(tree, id);
		if (node->total && call_tree_node(tree, node->parent)->total >= least_total)
			depth = MAX(depth, node->depth);
	}
	return depth + 1;
}

static void draw_header(const struct flame_drawing *drawing, unsigned height)
{
	const struct flame *flame = drawing->flame;
	FILE *out = drawing->out;
	fprintf(out,
	        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
	        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" viewBox=\"0 0 %d %u\" "
	        "font-family=\"ui-monospace, Menlo, Consolas, DejaVu Sans Mono, monospace\" font-size=\"12\" "
	        "fill=\"#1c2024\">\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
	        WIDTH, height, WIDTH, height);
	write_line(out, "font-size=\"15\" font-weight=\"bold\"", 26, flame->title, 96);
	write_line(out, "id=\"caption\" fill=\"#60646c\"", 48, flame->caption, 160);
	for (size_t i = 0; i < arrlenu(flame->warnings); i++)
		write_line(out, "fill=\"#b42318\"", 48 + (unsigned)(i + 1) * ROW_HEIGHT, flame->warnings[i], 160);
}

struct flame_colour flame_native_colour(size_t shade)
{
	uint8_t first = shade % 32, second = shade / 32 % 32;
	return (struct flame_colour){ .red = 240 + second / 2, .green = 150 + 2 * first, .blue = 95 + second };
}

struct flame_colour flame_kernel_colour(size_t shade)
{
	uint8_t first = shade % 32, second = shade / 32 % 32;
	return (struct flame_colour){ .red = 140 + first, .green = 205 + first / 2, .blue = 165 + second };
}

struct flame_colour flame_wait_colour(size_t shade)
{
	uint8_t first = shade % 32;
	return (struct flame_colour){ .red = 140 + first, .green = 185 + first, .blue = 245 };
}

/* Returns the position of the next entry. */
static double draw_legend_entry(FILE *out, double x, unsigned y, struct flame_colour colour, const char *name)
{
	fprintf(out, "<rect x=\"%.1f\" y=\"%u\" width=\"20\" height=\"12\" ", x, y - 10);
	write_fill(out, colour);
	fprintf(out, "/><text x=\"%.1f\" y=\"%u\">%s</text>\n", x + 26, y, name);
	return x + 44 + COLUMN_WIDTH * (double)strlen(name);
}

static void draw_legend(const struct flame_drawing *drawing)
{
	FILE *out = drawing->out;
	double x = MARGIN;
	unsigned y = drawing->top - 12;
	for (enum language language = LANGUAGE_NONE + 1; language < LANGUAGE_END; language++) {
		if (!(drawing->flame->languages & LANGUAGE_BIT(language)))
			continue;
		fprintf(out,
		        "<linearGradient id=\"%s\" x2=\"0\" y2=\"1\"><stop offset=\"0.88\" stop-color=\"%s\"/>"
		        "<stop offset=\"0.88\" stop-color=\"%s\"/></linearGradient>\n",
		        language_name(language), LANGUAGE_COLOURS[language].fill, LANGUAGE_COLOURS[language].edge);
		x = draw_legend_entry(out, x, y, (struct flame_colour){ .language = language },
		                      language_name(language));
	}
	x = draw_legend_entry(out, x, y, flame_native_colour(MIDDLE_SHADE), "native");
	x = draw_legend_entry(out, x, y, flame_kernel_colour(MIDDLE_SHADE), "kernel");
	draw_legend_entry(out, x, y, flame_wait_colour(MIDDLE_SHADE), "waiting");
}

void flame_draw(const struct flame *flame, struct query *query, FILE *out)
{
	struct flame_drawing drawing = {
		.flame = flame,
		.out = out,
		.least_total = flame->full ? 1 : least_total_within(flame->tree, BOX_LIMIT, false),
		.total = (double)call_tree_node(flame->tree, CALL_TREE_ROOT)->total,
		.top = HEADER_HEIGHT + ((unsigned)arrlenu(flame->warnings) + (flame->languages != 0)) * ROW_HEIGHT,
	};
	draw_header(&drawing, drawing.top + count_rows(flame->tree, drawing.least_total) * ROW_HEIGHT + MARGIN);
	if (flame->languages)
		draw_legend(&drawing);
	fputs("<g id=\"boxes\">\n", out);
	draw_boxes(&drawing);
	fprintf(out, "</g>\n<script><![CDATA[\n%.*s]]></script>\n</svg>\n", (int)sizeof(script), script);
	if (drawing.least_total > 1)
		query_notice(query, "calls under %.2g%% of the total are merged into " NAME_SMALL_CALLS "%s",
		             100 * (double)drawing.least_total / drawing.total,
		             flame->diff ? "" : " (keep all with --full)");
}
