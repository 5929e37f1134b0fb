#include "binary/dwarf/debug_frame.h"

#include "binary/dwarf/debug_search.h"

struct dwarf_view *dwarf_view_of_frames(struct binary *binary)
{
	if (binary_has_dwarf(binary, DWARF_FOR_FRAMES))
		return dwarf_view_open(binary, DWARF_FOR_FRAMES);
	AUTO(binary_free) struct binary *debug_file = debug_search_system(binary_build_id(binary));
	return debug_file ? dwarf_view_open(debug_file, DWARF_FOR_FRAMES) : NULL;
}
