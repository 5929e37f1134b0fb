/* All that `top` shows, and what each key does to it. */
#pragma once

#include "tui/panes.h"
#include "tui/screen.h"

#define FILTER_LIMIT_BYTES 128

/* Starts as all zeros but for `target`. */
struct view_state {
	const char *target;
	/* NULL until the first has come. */
	struct top_window *window;
	/* What is wanted. The window's own may lag behind. */
	struct top_filter filter;
	struct pane panes[PANE_END];
	enum pane_number active;
	char name_filter[FILTER_LIMIT_BYTES];
	bool is_typing;
	bool is_paused;
	bool shows_help;
	/* Printable, or NULL. The next key clears it. */
	char *message;
};

/* What a key asks of the view's owner. */
enum key_action {
	ACTION_NONE,
	/* The filter has changed, or whether it is paused. */
	ACTION_SET_FILTER,
	ACTION_SAVE,
	ACTION_QUIT,
};

struct key_binding {
	const char *keys;
	/* For the line at the bottom, or NULL if it is only in the help. */
	const char *word;
	const char *meaning;
};

/* Ends in a row without keys. */
extern const struct key_binding key_bindings[];

void view_state_deinit(struct view_state *view);

/* Takes over the window. */
void view_state_set_window(struct view_state *view, struct top_window *window);

PRINTF_LIKE(2) void view_state_set_message(struct view_state *view, const char *format, ...);

enum key_action view_state_handle_key(struct view_state *view, struct key_press key);
