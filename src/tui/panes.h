/*
 * The three lists (panes) that `top` shows: their rows, sort order and cursor. Nothing here draws or uses the terminal.
 */
#pragma once

#include "base/array.h"
#include "base/units.h"
#include "tui/window.h"

#define PANE_COLUMN_LIMIT 6

/* In order from the top of the screen. */
enum pane_number {
	PANE_FUNCTIONS,
	PANE_CALLERS,
	PANE_SPANS,
	PANE_END
};

/* A column of numbers. These columns are drawn to the left of the name. */
struct pane_column {
	const char *title;
	int width;
	/* On a narrower screen the column is hidden, unless the rows are sorted by it. */
	int min_screen_width;
};

struct pane_row {
	/* Owned by the window that the row was listed from. */
	const char *name;
	/*
	 * For a function, its module. For a caller, the usual call path that leads to it. For a route, the route and
	 * perhaps the name of its process. NULL for a span.
	 */
	char *detail;
	/* For one route of the span `name`: that route, which the window owns. Otherwise NULL. */
	const char *route;
	/* For a function of a language, which colours its name. */
	enum language language;
	/* The length of the row's bar, from 0 to 1. */
	double share;
	/* For each column, the value to sort by and the text to show. */
	double values[PANE_COLUMN_LIMIT];
	struct quantity cells[PANE_COLUMN_LIMIT];
};

/* Starts as all zeros. */
struct pane {
	const struct pane_column *columns;
	size_t column_count;
	/* The column that the rows are sorted by, largest first. With `column_count`, they are sorted by name. */
	size_t sort_column;
	ARRAY(struct pane_row) rows;
	size_t cursor;
	/*
	 * The name of the row that the cursor follows when the rows change. If NULL, the cursor stays on the first row.
	 */
	char *selected_name;
	/* That row's detail if it is a route, and otherwise NULL. */
	char *selected_route;
	/* Set when the pane is drawn: the first row on the screen, and how many rows fit. */
	size_t first_shown;
	size_t shown_count;
};

void pane_deinit(struct pane *pane);

/*
 * Each of these replaces the pane's rows. `window` may be NULL, and must outlive the rows. Only functions whose name
 * contains `name_filter` are listed, ignoring case. If `function` is NULL, no callers are listed.
 */
void pane_list_functions(struct pane *pane, const struct top_window *window, const char *name_filter);
void pane_list_callers(struct pane *pane, const struct top_window *window, const char *function);
void pane_list_spans(struct pane *pane, const struct top_window *window);

/* The name under the cursor, or NULL if there are no rows. */
const char *pane_current(const struct pane *pane);

/* Moves the cursor by this many rows, stopping at either end, and selects the row that it lands on. */
void pane_move(struct pane *pane, ptrdiff_t rows);

/* These two take effect when the rows are next listed. Selecting NULL puts the cursor back on the first row. */
void pane_select(struct pane *pane, const char *name);
void pane_sort_by_next(struct pane *pane);
