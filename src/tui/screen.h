/* The whole terminal, through curses. There is one, and it is put back as it was even if a signal kills us. */
#pragma once

#include "tui/view_state.h"

/* Call it before any other code handles signals: those that it finds unhandled restore the terminal first. */
struct error *screen_open(void);

/* It does nothing if the screen is not open. */
void screen_close(void);

/* False if no key is waiting. */
bool screen_read_key(struct key *key);

/* Whether the terminal has hung up. */
bool screen_is_gone(void);

/* It notes in each pane how much of it is shown. */
void screen_draw(struct board *board);

/* Restores the terminal without curses, for a program that is about to die. Safe in a signal handler. */
void screen_restore(void);
