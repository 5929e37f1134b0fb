/* Takes over the terminal through curses, reads keys from it, and restores it afterwards. A process has one screen. */
#pragma once

#include <wchar.h>

#include "base/error.h"

struct key_press {
	/* A character, or one of the KEY_ codes of curses if `is_special` is set. */
	wint_t code;
	bool is_special;
};

/*
 * Installs a handler for every signal that has its default disposition and would kill the process. The handler restores
 * the terminal and raises the signal again. Call this before screen_open(), or curses handles SIGINT and SIGTERM
 * itself.
 */
void screen_restore_on_fatal_signals(void);

/*
 * Fails unless stdin and stdout are a terminal that can position its cursor. As in any curses program, curses then
 * handles SIGWINCH and SIGTSTP.
 */
struct error *screen_open(void);

/* Restores the terminal. Does nothing if the screen is not open. */
void screen_close(void);

/* Returns false if no key is waiting. It does not block. */
bool screen_read_key(struct key_press *key);

/* Whether the terminal has hung up. */
bool screen_is_gone(void);

/* Restores the terminal without curses, for a process that is about to die. Safe in a signal handler. */
void screen_restore(void);
