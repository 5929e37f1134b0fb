/*
 * All text in the view state is already printable. It is passed to curses as wide characters, and never as bytes or as
 * a format string.
 */
#include "tui/draw.h"

#include <curses.h>
#include <string.h>
#include <unistr.h>

#include "base/array.h"
#include "recording/reader.h"
#include "report/losses.h"
#include "report/wording.h"

#define HEADER_LINES 2
#define FOOTER_LINES 2
#define BAR_WIDTH 10
#define MODULE_WIDTH 18
#define MIN_WIDTH_FOR_BARS 60
#define MIN_WIDTH_FOR_MODULES 76
#define MIN_HEIGHT_FOR_GAPS 30

#define TITLE (COLOR_PAIR(COLOR_CYAN) | A_BOLD)
#define ALERT (COLOR_PAIR(COLOR_YELLOW) | A_BOLD)

static bool is_unicode(void)
{
	return wcwidth(L'…') == 1;
}

/*
 * Decodes the next character and advances `*text`. Returns '?' for one that the locale cannot show, and 0 at the end.
 */
static wchar_t take_character(const char **text)
{
	ucs4_t character;
	const uint8_t *next = u8_next(&character, (const uint8_t *)*text);
	if (!next)
		return 0;
	*text = (const char *)next;
	return wcwidth((wchar_t)character) < 0 ? L'?' : (wchar_t)character;
}

static int width_of(const char *text)
{
	int width = 0;
	for (wchar_t character; (character = take_character(&text));)
		width += wcwidth(character);
	return width;
}

/*
 * Draws text from column `x`, truncated with an ellipsis if it would reach column `end`. Returns the column after the
 * text.
 */
static int put(int y, int x, int end, attr_t style, const char *text)
{
	end = MIN(end, COLS);
	if (x >= end || move(y, x) == ERR)
		return x;
	attrset(style);
	bool is_truncated = x + width_of(text) > end;
	for (wchar_t character; (character = take_character(&text)) && x + wcwidth(character) <= end - is_truncated;) {
		addnwstr(&character, 1);
		x += wcwidth(character);
	}
	if (is_truncated)
		addwstr(is_unicode() ? L"…" : L"~");
	return x + is_truncated;
}

static void put_right_aligned(int y, int end, attr_t style, const char *text)
{
	put(y, MAX(end - width_of(text), 0), end, style, text);
}

static void fill_line(int y, attr_t style)
{
	attrset(A_NORMAL);
	mvhline(y, 0, ' ' | style, COLS);
}

static void draw_title(const struct view_state *view)
{
	const char *state = view->is_paused ? " PAUSED " : "";
	fill_line(0, A_REVERSE);
	int x = put(0, 1, COLS, A_REVERSE | A_BOLD, "spperf top");
	put(0, x + 2, COLS - width_of(state), A_REVERSE, view->target);
	put_right_aligned(0, COLS, A_REVERSE | ALERT, state);
}

static char *describe_amount(const struct top_window *window, uint64_t length_ns)
{
	const struct profile *profile = query_profile(window->query);
	double weight = window->functions->total[FIGURE_WEIGHT];
	if (profile->kind == PROFILE_CPU)
		return format_string("%s samples, %.0f%% CPU",
		                     format_count(profile_units(profile, round_weight(weight))).text,
		                     100 * weight / (double)MAX(length_ns, 1));
	return format_string("%s of %s%s", format_amount(profile->measure, weight).text, profile->name,
	                     profile->measure == MEASURE_NANOSECONDS ? " time" : "");
}

static void draw_summary(const struct top_window *window)
{
	if (!window || !window->recording)
		return;
	const struct session *session = recording_session(window->recording);
	uint64_t length_ns = session->end_ns - session->start_ns, lost = 0;
	for (size_t kind = 0; kind < LOSS_KIND_END; kind++)
		lost += session->losses[kind];
	AUTO_FREE char *amount = window->error ? copy_string("nothing") : describe_amount(window, length_ns);
	AUTO_FREE char *summary = format_string("Last %s: %s", format_duration(length_ns).text, amount);
	AUTO_FREE char *losses = summarize_losses(session);
	int end = COLS - (lost || COLS >= MIN_WIDTH_FOR_BARS ? width_of(losses) + 2 : 0);
	int x = put(1, 1, end, A_NORMAL, summary);
	if (window->filter.span)
		x = put(1, put(1, x, end, A_NORMAL, " inside "), end, ALERT, window->filter.span);
	if (window->filter.route)
		put(1, put(1, x, end, ALERT, ": "), end, ALERT, window->filter.route);
	put(1, end + 1, COLS, lost ? COLOR_PAIR(COLOR_RED) | A_BOLD : A_DIM, losses);
}

static bool is_shown(const struct pane *pane, size_t column)
{
	return COLS >= pane->columns[column].min_screen_width || column == pane->sort_column;
}

static const char *sort_mark(const struct pane *pane, size_t column)
{
	return column != pane->sort_column ? "" : is_unicode() ? "▾" : "*";
}

/* The screen columns at which a pane's bars, names and details begin. */
struct pane_margins {
	int bar;
	int name;
	/* 0 if each detail directly follows its name. */
	int detail;
};

static struct pane_margins margins_of(const struct pane *pane, enum pane_number number)
{
	struct pane_margins margins = { .bar = 2 };
	for (size_t column = 0; column < pane->column_count; column++)
		margins.bar += is_shown(pane, column) ? pane->columns[column].width : 0;
	bool has_bars = number == PANE_FUNCTIONS && COLS >= MIN_WIDTH_FOR_BARS;
	margins.name = margins.bar + (has_bars ? BAR_WIDTH + 1 : 0);
	if (number == PANE_FUNCTIONS)
		margins.detail = COLS >= MIN_WIDTH_FOR_MODULES ? COLS - MAX(MODULE_WIDTH, COLS / 6) : COLS + 1;
	return margins;
}

static void draw_column_titles(int y, const struct pane *pane, struct pane_margins margins, const char *title,
                               attr_t style)
{
	fill_line(y, style);
	int x = 0;
	for (size_t column = 0; column < pane->column_count; column++) {
		AUTO_FREE char *text = format_string("%s%s", sort_mark(pane, column), pane->columns[column].title);
		if (is_shown(pane, column))
			put_right_aligned(y, x += pane->columns[column].width, style, text);
	}
	put_right_aligned(y, margins.name, style, sort_mark(pane, pane->column_count));
	put(y, margins.name, margins.detail ? margins.detail - 1 : COLS, style, title);
	if (margins.detail)
		put(y, margins.detail, COLS, style, "Module");
}

static void draw_bar(int y, int x, double share, attr_t style)
{
	static const char *const eighths[] = { "", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█" };
	for (int left = (int)(share * BAR_WIDTH * 8 + 0.5); left > 0; left -= 8, x++)
		put(y, x, COLS, style, is_unicode() ? eighths[MIN(left, 8)] : left >= 4 ? "|" : "");
}

static attr_t style_of_name(const struct pane_row *row, attr_t style)
{
	static const short colours[LANGUAGE_END] = {
		[LANGUAGE_PYTHON] = COLOR_YELLOW, [LANGUAGE_JAVA] = COLOR_MAGENTA, [LANGUAGE_JAVASCRIPT] = COLOR_CYAN
	};
	return row->language && !(style & A_REVERSE) ? style | COLOR_PAIR(colours[row->language]) : style;
}

static void draw_row(int y, const struct pane *pane, const struct pane_row *row, struct pane_margins margins,
                     attr_t style)
{
	fill_line(y, style);
	int x = 0;
	for (size_t column = 0; column < pane->column_count; column++)
		if (is_shown(pane, column))
			put_right_aligned(y, x += pane->columns[column].width, style, row->cells[column].text);
	if (margins.name > margins.bar)
		draw_bar(y, margins.bar, row->share, style & A_REVERSE ? style : COLOR_PAIR(COLOR_GREEN));
	x = put(y, margins.name, margins.detail ? margins.detail - 1 : COLS, style_of_name(row, style), row->name);
	if (row->detail)
		put(y, margins.detail ?: x, COLS, style & A_REVERSE || row->route ? style : A_DIM, row->detail);
}

static char *title_of(const struct view_state *view, enum pane_number number)
{
	const struct pane *pane = &view->panes[number];
	AUTO_FREE char *position = arrlenu(pane->rows) > pane->shown_count
	                                   ? format_string(" (%zu of %td)", pane->cursor + 1, arrlen(pane->rows))
	                                   : copy_string("");
	if (number == PANE_CALLERS)
		return format_string("Callers of %s%s", pane_current(&view->panes[PANE_FUNCTIONS]), position);
	if (number == PANE_FUNCTIONS && view->name_filter[0])
		return format_string("Function with '%s'%s", view->name_filter, position);
	return format_string("%s%s", number == PANE_SPANS ? "Span" : "Function", position);
}

static const char *empty_pane_text(const struct view_state *view, enum pane_number number)
{
	if (number == PANE_CALLERS)
		return "None: stacks begin here";
	if (!view->window)
		return "Collecting the first samples...";
	if (view->window->error)
		return view->window->filter.span ? "No such span is in the window (Esc shows everything)"
		                                 : error_message(view->window->error);
	return view->name_filter[0] ? "No function has that in its name (Esc shows all)" : "No samples in the window";
}

static void scroll_to_cursor(struct pane *pane, size_t shown_count)
{
	size_t count = arrlenu(pane->rows);
	pane->shown_count = shown_count;
	pane->first_shown = MIN(MIN(pane->first_shown, pane->cursor), count - MIN(count, shown_count));
	if (pane->cursor >= pane->first_shown + shown_count)
		pane->first_shown = pane->cursor + 1 - shown_count;
}

static void draw_pane(struct view_state *view, enum pane_number number, int y, int row_count)
{
	struct pane *pane = &view->panes[number];
	bool is_active = view->active == number;
	struct pane_margins margins = margins_of(pane, number);
	scroll_to_cursor(pane, (size_t)row_count);
	AUTO_FREE char *title = title_of(view, number);
	draw_column_titles(y++, pane, margins, title, is_active ? TITLE | A_UNDERLINE : A_UNDERLINE);
	if (!arrlen(pane->rows))
		put(y, 2, COLS, A_DIM, empty_pane_text(view, number));
	attr_t cursor_style = is_active ? A_REVERSE : number == PANE_FUNCTIONS ? A_BOLD : A_NORMAL;
	for (size_t i = pane->first_shown; i < MIN(arrlenu(pane->rows), pane->first_shown + pane->shown_count); i++)
		draw_row(y++, pane, &pane->rows[i], margins, i == pane->cursor ? cursor_style : A_NORMAL);
}

/*
 * Each pane is a line of column titles and its rows, after a blank line if the screen is tall. If the panes do not all
 * fit, only the active one is drawn.
 */
static void draw_panes(struct view_state *view)
{
	int room = LINES - HEADER_LINES - FOOTER_LINES, rows[PANE_END] = { 0 };
	int gap = LINES >= MIN_HEIGHT_FOR_GAPS;
	if (arrlen(view->panes[PANE_FUNCTIONS].rows))
		rows[PANE_CALLERS] = MAX(MIN(room / 6, 8), 1);
	rows[PANE_SPANS] = (int)MIN(arrlen(view->panes[PANE_SPANS].rows), MAX(room / 5, 1));
	rows[PANE_FUNCTIONS] = room - 1 - gap;
	for (enum pane_number number = PANE_CALLERS; number < PANE_END; number++)
		rows[PANE_FUNCTIONS] -= rows[number] ? rows[number] + 1 + gap : 0;
	if (rows[PANE_FUNCTIONS] < 3) {
		draw_pane(view, view->active, HEADER_LINES, MAX(room - 1, 1));
		return;
	}
	int y = HEADER_LINES;
	for (enum pane_number number = 0; number < PANE_END; number++) {
		if (!rows[number])
			continue;
		draw_pane(view, number, y + gap, rows[number]);
		y += rows[number] + 1 + gap;
	}
}

static void draw_help(void)
{
	int y = HEADER_LINES + 1;
	for (const struct key_binding *binding = key_bindings; binding->keys && y < LINES - FOOTER_LINES;
	     binding++, y++) {
		put_right_aligned(y, 9, TITLE, binding->keys);
		put(y, 11, COLS, A_NORMAL, binding->description);
	}
}

static void draw_footer(const struct view_state *view)
{
	int y = LINES - 1, x = 1;
	if (view->message)
		put(y - 1, x, COLS, ALERT, view->message);
	if (view->shows_help) {
		put(y, x, COLS, A_NORMAL, "Any key goes back");
	} else if (view->is_typing) {
		x = put(y, put(y, x, COLS, TITLE, "Filter: "), COLS, A_NORMAL, view->name_filter);
		put(y, put(y, x, COLS, A_REVERSE, " ") + 2, COLS, A_DIM, "Enter keeps it, Esc drops it");
	} else {
		for (const struct key_binding *binding = key_bindings; binding->label; binding++) {
			if (x + width_of(binding->keys) + 1 + width_of(binding->label) > COLS)
				break;
			x = put(y, put(y, x, COLS, TITLE, binding->keys) + 1, COLS, A_NORMAL, binding->label) + 2;
		}
	}
}

void draw_view(struct view_state *view)
{
	erase();
	draw_title(view);
	draw_summary(view->window);
	if (view->shows_help)
		draw_help();
	else
		draw_panes(view);
	if (LINES >= HEADER_LINES + 2 + FOOTER_LINES)
		draw_footer(view);
	refresh();
}
