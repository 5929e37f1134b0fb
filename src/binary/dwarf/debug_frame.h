/* Opens .debug_frame, which holds the call frame information of code that was compiled without .eh_frame. */
#pragma once

#include "binary/dwarf/dwarf_view.h"

/*
 * A view that has only .debug_frame, for dwarf_getcfi(). The section is the binary's own, or else that of its debug
 * file in our own /usr/lib/debug/.build-id. NULL if neither has one. The caller frees the view.
 */
struct dwarf_view *dwarf_view_of_frames(struct binary *binary);
