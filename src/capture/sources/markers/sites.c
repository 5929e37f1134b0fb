#include "capture/sources/markers/sites.h"

#include <string.h>

#include "base/map.h"
#include "base/text.h"
#include "capture/sources/markers/signature.h"

#define MODULE_LIMIT 256
#define RECENT_BITS 10
#define LOCATION_LIMIT 1024
#define ELLIPSIS "…"
#define NAME_SIZE (MARKER_NAME_LIMIT + sizeof(ELLIPSIS))
/* An estimate of the memory that the tables use for each site, not counting its strings. */
#define SITE_OVERHEAD_BYTES 256
/* Stands in for the name's address when the site of a function is cached in `recent`. */
#define FUNCTION_KEY UINT64_MAX

/*
 * Identifies a string by its file and its ELF address. If the string is in no known module, `binary` is NULL and
 * `address` is its address in the process.
 */
struct string_key {
	const struct binary *binary;
	uint64_t address;
};

struct literal_key {
	struct string_key location;
	struct string_key name;
};

struct site_by_address {
	struct literal_key key;
	site_id value;
};

struct site_by_text {
	/* "FILE:LINE", a newline, and the name. The map owns the string. */
	char *key;
	site_id value;
};

/* An entry of a direct-mapped cache from a record's two addresses to its site. */
struct recent_site {
	uint64_t generation;
	uint64_t location_address;
	uint64_t name;
	site_id site;
};

struct marker_sites {
	const struct marker_host *host;
	struct catalog *catalog;
	const struct marker_address_space *space;
	/*
	 * Incremented by marker_sites_select_space(). That invalidates all of `recent`, whose addresses have a meaning
	 * only in the address space that was selected when they were cached.
	 */
	uint64_t generation;
	struct recent_site recent[1 << RECENT_BITS];
	/* Holds only the sites whose two strings are both in files, where an address never changes its meaning. */
	MAP(struct site_by_address) by_address;
	MAP(struct site_by_text) by_text;
	/* In `catalog`, a site's `marker` is not a location, but an index into this array plus 1. */
	ARRAY(struct marker_place) places;
	size_t used_bytes;
};

struct marker_sites *marker_sites_create(const struct marker_host *host)
{
	struct marker_sites *sites = NEW(struct marker_sites);
	sites->host = host;
	sites->catalog = catalog_create();
	return sites;
}

void marker_sites_free(struct marker_sites *sites)
{
	map_free(sites->by_address);
	map_free_with_keys(sites->by_text);
	arrfree(sites->places);
	catalog_free(sites->catalog);
	free(sites);
}

const struct catalog *marker_sites_catalog(const struct marker_sites *sites)
{
	return sites->catalog;
}

void marker_address_space_add(struct marker_address_space *space, struct marker_module module)
{
	for (ptrdiff_t i = arrlen(space->modules) - 1; i >= 0; i--) {
		if (space->modules[i].binary == module.binary && space->modules[i].bias == module.bias) {
			arrdel(space->modules, i);
			break;
		}
	}
	if (arrlen(space->modules) == MODULE_LIMIT)
		arrdel(space->modules, 0);
	arrput(space->modules, module);
}

void marker_sites_select_space(struct marker_sites *sites, const struct marker_address_space *space)
{
	sites->space = space;
	sites->generation++;
}

static const struct marker_module *find_module(const struct marker_address_space *space, uint64_t address)
{
	for (ptrdiff_t i = arrlen(space->modules) - 1; address && i >= 0; i--) {
		const struct marker_module *module = &space->modules[i];
		size_t size_bytes;
		if (binary_bytes_at(module->binary, address - module->bias, &size_bytes))
			return module;
	}
	return NULL;
}

static struct string_key locate(const struct marker_address_space *space, uint64_t address)
{
	const struct marker_module *module = find_module(space, address);
	return (struct string_key){ module ? module->binary : NULL, address - (module ? module->bias : 0) };
}

/*
 * Copies at most `limit` bytes of the target's string at `address` to `to`, adds a NUL, and returns the length. It
 * reads the module's file, or the target's memory if the string is in no known module or the file is no longer intact.
 */
static size_t read_string(const struct marker_sites *sites, uint64_t address, char *to, size_t limit)
{
	struct string_key key = locate(sites->space, address);
	size_t length = 0;
	const char *bytes = key.binary ? (const char *)binary_bytes_at(key.binary, key.address, &length) : NULL;
	if (bytes) {
		length = strnlen(bytes, MIN(length, limit));
		memcpy(to, bytes, length);
	}
	if (!bytes || !binary_is_intact(key.binary))
		length = address ? sites->host->read_memory(sites->host->context, address, to, limit) : 0;
	to[length] = 0;
	return strlen(to);
}

static site_id add_site(struct marker_sites *sites, const char *location, size_t location_length, const char *name)
{
	const char *colon = memrchr(location, ':', location_length);
	struct site site = {
		.name = catalog_add_string(sites->catalog, *name ? name : "[unnamed]"),
		.file = catalog_add_bytes(sites->catalog, location,
		                          colon ? (size_t)(colon - location) : location_length),
		.line = colon ? strtoul(colon + 1, NULL, 10) : 0,
	};
	return catalog_add_site(sites->catalog, site);
}

site_id marker_sites_of_text(struct marker_sites *sites, uint64_t location_address, const char *name, size_t length)
{
	char key[LOCATION_LIMIT + 1 + NAME_SIZE];
	size_t location_length = read_string(sites, location_address, key, LOCATION_LIMIT);
	key[location_length] = '\n';
	char *shown = key + location_length + 1;
	size_t kept = text_truncated_length(name, length, MARKER_NAME_LIMIT);
	stpcpy(mempcpy(shown, name, kept), kept < length ? ELLIPSIS : "");

	ptrdiff_t index = map_position(sites->by_text, key);
	if (index >= 0)
		return sites->by_text[index].value;
	sites->used_bytes += SITE_OVERHEAD_BYTES + 2 * (location_length + kept);
	site_id site = add_site(sites, key, location_length, shown);
	map_put(sites->by_text, copy_string(key), site);
	return site;
}

/* Adds a copy of the site `plain` that is named after a function. A file is used only if `plain` has none. */
static site_id add_function_site(struct marker_sites *sites, site_id plain, struct source_frame function)
{
	size_t before_bytes = catalog_memory_bytes(sites->catalog);
	struct site site = *catalog_site(sites->catalog, plain);
	site.file = site.file ?: catalog_add_string(sites->catalog, function.function_file);
	site.details = (struct name_details){ .long_name = catalog_add_string(sites->catalog, function.long_name),
		                              .flags = NAME_OF_FUNCTION | (function.is_static ? NAME_IS_PER_FILE : 0) };
	site_id id = catalog_add_site(sites->catalog, site);
	sites->used_bytes += catalog_memory_bytes(sites->catalog) - before_bytes;
	return id;
}

static site_id find_signature(struct marker_sites *sites, uint64_t location_address, uint64_t signature_address)
{
	char signature[SIGNATURE_LIMIT + 1];
	read_string(sites, signature_address, signature, SIGNATURE_LIMIT);
	AUTO_SIGNATURE_NAMES struct signature_names names = signature_parse(signature);
	site_id plain = marker_sites_of_text(sites, location_address, names.name, strlen(names.name));
	/* A signature does not say whether the function is static. */
	return add_function_site(sites, plain,
	                         (struct source_frame){ .long_name = names.long_name, .is_static = true });
}

/* Whether __func__ could have this value. */
static bool may_name_function(const char *name)
{
	return strncmp(name, "operator", strlen("operator")) == 0 || !strpbrk(name, " .:/-");
}

static site_id add_place(struct marker_sites *sites, struct site site, struct marker_place place)
{
	arrput(sites->places, place);
	site.marker = (location_id)arrlenu(sites->places);
	return catalog_add_site(sites->catalog, site);
}

static site_id find_name(struct marker_sites *sites, uint64_t location_address, uint64_t name_address, bool is_scope)
{
	char name[MARKER_NAME_LIMIT + 2];
	size_t length = read_string(sites, name_address, name, MARKER_NAME_LIMIT + 1);
	site_id site = marker_sites_of_text(sites, location_address, name, length);
	const struct marker_module *module = find_module(sites->space, location_address);
	if (!is_scope || !module || !module->version_1_file || !may_name_function(name) ||
	    find_module(sites->space, name_address) != module)
		return site;
	return add_place(sites, *catalog_site(sites->catalog, site),
	                 (struct marker_place){ module->version_1_file, location_address - module->bias });
}

static site_id find_literal(struct marker_sites *sites, uint64_t location_address, uint64_t name_address,
                            enum literal_kind kind)
{
	struct literal_key key = { locate(sites->space, location_address), locate(sites->space, name_address) };
	ptrdiff_t index = map_position(sites->by_address, key);
	if (index >= 0)
		return sites->by_address[index].value;

	site_id site = kind == LITERAL_SIGNATURE
	                       ? find_signature(sites, location_address, name_address)
	                       : find_name(sites, location_address, name_address, kind == LITERAL_SCOPE_NAME);
	if (key.location.binary && key.name.binary) {
		map_put(sites->by_address, key, site);
		sites->used_bytes += SITE_OVERHEAD_BYTES;
	}
	return site;
}

/* Returns the cache entry for a pair of addresses. On a miss, the entry's site is 0, and the caller fills it in. */
static struct recent_site *find_recent(struct marker_sites *sites, uint64_t location_address, uint64_t name)
{
	struct recent_site *slot =
		&sites->recent[(location_address * 31 + name) * 0x9e3779b97f4a7c15 >> (64 - RECENT_BITS)];
	if (slot->generation != sites->generation || slot->location_address != location_address || slot->name != name)
		*slot = (struct recent_site){ .generation = sites->generation,
			                      .location_address = location_address,
			                      .name = name };
	return slot;
}

site_id marker_sites_of_literal(struct marker_sites *sites, uint64_t location_address, uint64_t name_address,
                                enum literal_kind kind)
{
	struct recent_site *slot = find_recent(sites, location_address, name_address);
	if (!slot->site)
		slot->site = find_literal(sites, location_address, name_address, kind);
	return slot->site;
}

site_id marker_sites_of_function(struct marker_sites *sites, uint64_t address, uint64_t time_ns)
{
	struct recent_site *slot = find_recent(sites, address, FUNCTION_KEY);
	if (!slot->site) {
		struct source_frame function =
			sites->host->name_function(sites->host->context, sites->space->pid, address, time_ns);
		site_id plain = marker_sites_of_text(sites, 0, function.function, strlen(function.function));
		slot->site = add_function_site(sites, plain, function);
	}
	return slot->site;
}

struct marker_place marker_sites_place(const struct marker_sites *sites, site_id id)
{
	location_id marker = catalog_site(sites->catalog, id)->marker;
	return marker ? sites->places[marker - 1] : (struct marker_place){ 0 };
}

site_id marker_sites_export(const struct marker_sites *sites, site_id id, struct catalog *to, location_id marker)
{
	struct site site = *catalog_site(sites->catalog, id);
	site.name = catalog_add_string(to, catalog_string(sites->catalog, site.name));
	site.file = catalog_add_string(to, catalog_string(sites->catalog, site.file));
	site.details.long_name = catalog_add_string(to, catalog_string(sites->catalog, site.details.long_name));
	site.marker = marker;
	return catalog_add_site(to, site);
}

site_id marker_sites_copy(struct marker_sites *sites, const struct marker_sites *from, site_id id)
{
	site_id copy = marker_sites_export(from, id, sites->catalog, 0);
	struct marker_place place = marker_sites_place(from, id);
	return place.file ? add_place(sites, *catalog_site(sites->catalog, copy), place) : copy;
}

bool marker_sites_are_full(const struct marker_sites *sites)
{
	return sites->used_bytes > MARKER_SITES_LIMIT_BYTES;
}
