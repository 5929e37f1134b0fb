#include "query/placeholder.h"

stack_id add_placeholder(struct catalog *catalog, stack_id caller, const char *name)
{
	string_id name_id = catalog_add_string(catalog, name);
	function_id function = catalog_add_function(catalog, (struct function){ .name = name_id });
	frame_id frame = catalog_add_frame(catalog, (struct frame){ .function = function });
	struct location location = { .address = UINT64_MAX, .generation = name_id, .frame = frame };
	return catalog_add_stack(catalog, caller, catalog_add_location(catalog, location));
}
