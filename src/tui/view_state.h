/* Everything that `top` shows, and how each key changes it. */
#pragma once

#include "tui/panes.h"
#include "tui/screen.h"

#define FILTER_LIMIT_BYTES 128

/* Starts as all zeros, except for `target`. */
struct view_state {
	const char *target;
	/* The window on the screen, or NULL until the first one has been analysed. */
	struct top_window *window;
	/*
	 * The filter that the user has chosen. `window` still reflects the previous filter until the worker delivers a
	 * new window.
	 */
	struct top_filter filter;
	struct pane panes[PANE_END];
	enum pane_number active;
	/* Only functions whose name contains this text are listed. */
	char name_filter[FILTER_LIMIT_BYTES];
	/* Keys edit `name_filter`. */
	bool is_typing;
	bool is_paused;
	bool shows_help;
	/* A printable line for the bottom of the screen, or NULL. The next key clears it. */
	char *message;
};

/* What the caller of view_state_handle_key() has to do. */
enum key_action {
	ACTION_NONE,
	/* `filter` or `is_paused` may have changed, and the worker must be told. */
	ACTION_SET_FILTER,
	ACTION_SAVE,
	ACTION_QUIT,
};

struct key_binding {
	const char *keys;
	/* The key's label in the bottom line, or NULL if the key appears only on the help screen. */
	const char *label;
	const char *description;
};

/* Ends in an entry whose `keys` is NULL. */
extern const struct key_binding key_bindings[];

void view_state_deinit(struct view_state *view);

/* Shows this window, which may be NULL, and takes ownership of it. */
void view_state_set_window(struct view_state *view, struct top_window *window);

PRINTF_LIKE(2) void view_state_set_message(struct view_state *view, const char *format, ...);

enum key_action view_state_handle_key(struct view_state *view, struct key_press key);
