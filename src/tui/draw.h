/* Draws the view state of `top` on the curses screen. */
#pragma once

#include "tui/view_state.h"

/* The screen must be open. This also scrolls each pane to its cursor, and stores in it how many rows fit. */
void draw_view(struct view_state *view);
