#include "model/marker_function.h"

#include "base/map.h"
#include "base/templates.h"
#include "model/name_match.h"

static const struct function *containing_function(const struct catalog *catalog, const struct site *site)
{
	frame_id frame = catalog_location(catalog, site->marker)->frame;
	return catalog_function(catalog, catalog_frame(catalog, frame)->function);
}

struct site marker_function_apply(struct catalog *catalog, struct site site)
{
	const char *function = catalog_string(catalog, containing_function(catalog, &site)->details.short_name);
	if (!site.marker || !name_abbreviates(catalog_string(catalog, site.name), function))
		return site;
	/* All instances of a template share the marker, so the arguments of one instance would be wrong for the rest.
	 */
	AUTO_FREE char *qualified = replace_templates(function, "");
	site.details.long_name = catalog_add_string(catalog, qualified);
	site.details.flags = NAME_OF_FUNCTION | NAME_IS_PER_FILE;
	return site;
}

struct site_of_name {
	string_id key;
	const struct site *value;
};

string_id marker_function_find_undecided(const struct catalog *catalog)
{
	MAP(struct site_of_name) sites = NULL;
	string_id undecided = 0;
	for (site_id id = 1; !undecided && id < catalog_count(catalog, TABLE_SITES); id++) {
		const struct site *site = catalog_site(catalog, id), *earlier = map_get(sites, site->name);
		frame_id frame = catalog_location(catalog, site->marker)->frame;
		if (!site->marker || site->details.flags || catalog_frame(catalog, frame)->line)
			continue;
		if (earlier && (earlier->file != site->file || earlier->line != site->line))
			undecided = site->name;
		map_put(sites, site->name, site);
	}
	map_free(sites);
	return undecided;
}
