/* All that `top` shows, and what each key does to it. */
#pragma once

#include <wchar.h>

#include "tui/panes.h"

#define FILTER_LIMIT_BYTES 128

/* Starts as all zeros but for `target`. */
struct board {
	const char *target;
	/* NULL until the first has come. */
	struct snapshot *snapshot;
	/* What is wanted. The snapshot's own may lag behind. */
	struct focus focus;
	struct pane panes[PANE_END];
	enum pane_number active;
	char filter[FILTER_LIMIT_BYTES];
	bool is_typing;
	bool is_paused;
	bool shows_help;
	/* Printable, or NULL. The next key clears it. */
	char *message;
};

/* What a key asks of the board's owner. */
enum wish {
	WISH_NOTHING,
	/* The focus has changed, or whether it is paused. */
	WISH_AIM,
	WISH_SAVE,
	WISH_QUIT,
};

struct key {
	/* A character, or with `is_special` one of curses' KEY_ codes. */
	wint_t code;
	bool is_special;
};

struct key_help {
	const char *keys;
	/* For the line at the bottom, or NULL if it is only in the help. */
	const char *word;
	const char *meaning;
};

/* Ends in a row without keys. */
extern const struct key_help key_helps[];

void board_deinit(struct board *board);

/* Takes over the snapshot. */
void board_show(struct board *board, struct snapshot *snapshot);

PRINTF_LIKE(2) void board_say(struct board *board, const char *format, ...);

enum wish board_press(struct board *board, struct key key);
