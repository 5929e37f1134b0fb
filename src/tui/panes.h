/* The three lists of `top`: their rows, order and cursors. It knows nothing of the terminal. */
#pragma once

#include "base/array.h"
#include "base/units.h"
#include "tui/window.h"

#define PANE_COLUMN_LIMIT 6

/* From the top of the screen. */
enum pane_number {
	PANE_FUNCTIONS,
	PANE_CALLERS,
	PANE_SPANS,
	PANE_END
};

/* A column of numbers. They come before the name. */
struct pane_column {
	const char *title;
	int width;
	/* On a narrower screen it is left out, unless the rows are sorted by it. */
	int min_screen_width;
};

struct pane_row {
	/* It belongs to the window. */
	const char *name;
	/* A function's module, or who calls a caller most; or NULL. */
	char *detail;
	/* The length of its bar, from 0 to 1. */
	double share;
	double values[PANE_COLUMN_LIMIT];
	struct quantity cells[PANE_COLUMN_LIMIT];
};

/* Starts as all zeros. */
struct pane {
	const struct pane_column *columns;
	size_t column_count;
	/* The column that orders the rows, largest first, or `column_count` for their names. */
	size_t sort_column;
	/* An array. */
	ARRAY(struct pane_row) rows;
	size_t cursor;
	/* The name that the cursor follows as the rows change. Until it has been moved, it stays on the first row. */
	char *selected_name;
	/* For whoever draws it: the first row on the screen, and how many there is room for. */
	size_t first_shown;
	size_t shown_count;
};

void pane_deinit(struct pane *pane);

/* Each replaces the rows. The window may be NULL, and must outlive them. `filter` is a part of the names wanted. */
void pane_list_functions(struct pane *pane, const struct top_window *window, const char *name_filter);
void pane_list_callers(struct pane *pane, const struct top_window *window, const char *function);
void pane_list_spans(struct pane *pane, const struct top_window *window);

/* The name under the cursor, or NULL if there are no rows. */
const char *pane_current(const struct pane *pane);

/* Stops at either end. */
void pane_move(struct pane *pane, ptrdiff_t rows);

/* Each takes effect when the rows are next listed. With NULL, the cursor goes back to the first row. */
void pane_select(struct pane *pane, const char *name);
void pane_sort_by_next(struct pane *pane);
