#include "model/distinct_names.h"

#include <inttypes.h>
#include <string.h>

#include "base/map.h"

/* A function or a site. Its strings belong to the catalog. */
struct named_row {
	uint32_t id;
	const char *short_name;
	/* These two are "" if they are unknown. */
	const char *long_name;
	const char *path;
	uint32_t line;
	uint32_t flags;
};

/* What is added to one short name to tell its rows apart. */
struct lengthening {
	const char *key;
	bool uses_long_name;
	/* How many components of the source file's path, counted from its end. */
	uint32_t path_depth;
	bool uses_line;
};

/*
 * The part of a path after its last "../" or "./". A file that is included from different directories is spelled in
 * different ways, which agree only in that part.
 */
static const char *reliable_part(const char *path)
{
	const char *part = path;
	for (const char *at = path; at; at = strchr(at, '/') ? strchr(at, '/') + 1 : NULL) {
		size_t dots = strspn(at, ".");
		if (dots <= 2 && dots && at[dots] == '/')
			part = at + dots + 1;
	}
	return part + strspn(part, "/");
}

static const char *last_components(const char *path, uint32_t depth)
{
	const char *start = path + strlen(path);
	while (start > path && (start[-1] != '/' || --depth))
		start--;
	return start;
}

/*
 * Orders paths by their components, starting with the last. Sets `*depth` to the number of components that tell the two
 * apart, or to 0 if one path is the end of the other, so that they may name the same file.
 */
static int compare_paths(const char *left, const char *right, uint32_t *depth)
{
	*depth = 1;
	for (size_t left_at = strlen(left), right_at = strlen(right);; left_at--, right_at--) {
		/* The start of a path counts as a slash, and a slash sorts before all other characters. */
		int left_letter = !left_at || left[left_at - 1] == '/' ? 0 : (unsigned char)left[left_at - 1];
		int right_letter = !right_at || right[right_at - 1] == '/' ? 0 : (unsigned char)right[right_at - 1];
		if (left_letter != right_letter)
			return COMPARE(left_letter, right_letter);
		if (!left_at || !right_at) {
			*depth = 0;
			return COMPARE(left_at, right_at);
		}
		*depth += !left_letter;
	}
}

static int compare_rows(const void *left_row, const void *right_row)
{
	const struct named_row *left = left_row, *right = right_row;
	uint32_t depth;
	int order = strcmp(left->short_name, right->short_name) ?: strcmp(left->long_name, right->long_name);
	order = order ?: compare_paths(left->path, right->path, &depth);
	return order ?: COMPARE(left->line, right->line);
}

static struct named_row describe_row(const struct catalog *catalog, uint32_t id, const struct name_details *details,
                                     string_id file, uint32_t line)
{
	return (struct named_row){ .id = id,
		                   .short_name = catalog_string(catalog, details->short_name),
		                   .long_name = catalog_string(catalog, details->long_name),
		                   .path = reliable_part(catalog_string(catalog, file)),
		                   .line = line,
		                   .flags = details->flags };
}

/* The sorted functions, or the sorted sites that are named after functions. The caller frees the array. */
static ARRAY(struct named_row) list_rows(const struct catalog *catalog, enum catalog_table table)
{
	ARRAY(struct named_row) rows = NULL;
	for (uint32_t id = 1; id < catalog_count(catalog, table); id++) {
		if (table == TABLE_FUNCTIONS) {
			const struct function *function = catalog_function(catalog, id);
			arrput(rows, describe_row(catalog, id, &function->details, function->file, 0));
		} else if (catalog_site(catalog, id)->details.flags & NAME_OF_FUNCTION) {
			const struct site *site = catalog_site(catalog, id);
			arrput(rows, describe_row(catalog, id, &site->details, site->file, site->line));
		}
	}
	ARRAY_SORT(rows, compare_rows);
	return rows;
}

/* The number of rows from `first` on that have the same short name, or with `by_long_name` both of its names. */
static size_t count_equal(const struct named_row *first, const struct named_row *end, bool by_long_name)
{
	const struct named_row *row = first;
	while (row < end && row->short_name == first->short_name &&
	       (!by_long_name || row->long_name == first->long_name))
		row++;
	return (size_t)(row - first);
}

/* Adds to `lengthening` what is needed to tell apart rows that their names do not. */
static void examine_locations(const struct named_row *rows, size_t count, struct lengthening *lengthening)
{
	bool has_static = false, has_global_without_file = false;
	uint32_t path_depth = 0;
	const struct named_row *previous = NULL;
	for (const struct named_row *row = rows; row < rows + count; row++) {
		has_static |= row->flags & NAME_IS_PER_FILE && *row->path;
		has_global_without_file |= !(row->flags & NAME_IS_PER_FILE) && !*row->path;
		if (previous && *row->path) {
			uint32_t depth;
			compare_paths(previous->path, row->path, &depth);
			path_depth = MAX(path_depth, depth);
			lengthening->uses_line |= !depth && previous->line && previous->line != row->line;
		}
		previous = *row->path ? row : previous;
	}
	if (has_static)
		lengthening->path_depth = MAX(lengthening->path_depth, MAX(path_depth, has_global_without_file));
}

static void find_collisions(ARRAY(const struct named_row) rows, MAP(struct lengthening) *lengthenings)
{
	for (size_t first = 0, count; first < arrlenu(rows); first += count) {
		count = count_equal(rows + first, rows + arrlen(rows), false);
		const struct named_row *end = rows + first + count;
		const struct lengthening *known = map_find(*lengthenings, rows[first].short_name);
		struct lengthening lengthening = known ? *known : (struct lengthening){ .key = rows[first].short_name };
		size_t long_name_count = 0;
		for (const struct named_row *row = rows + first; row < end; row += count_equal(row, end, true)) {
			long_name_count += *row->long_name != '\0';
			examine_locations(row, count_equal(row, end, true), &lengthening);
		}
		/* A function in C has no long name, so only its file tells it from the one function in C++. */
		if (long_name_count == 1)
			examine_locations(rows + first, count, &lengthening);
		lengthening.uses_long_name |= long_name_count > 1;
		if (lengthening.uses_long_name || lengthening.path_depth || lengthening.uses_line)
			map_put_entry(*lengthenings, lengthening);
	}
}

static char *lengthen(const struct named_row *row, const struct lengthening *lengthening)
{
	const char *name = lengthening->uses_long_name && *row->long_name ? row->long_name : row->short_name;
	const char *file = last_components(row->path, MAX(lengthening->path_depth, 1));
	if (lengthening->uses_line && row->line)
		return format_string("%s (%s:%" PRIu32 ")", name, file, row->line);
	if (lengthening->path_depth && row->flags & NAME_IS_PER_FILE && *file)
		return format_string("%s (%s)", name, file);
	return copy_string(name);
}

static void rename_rows(struct catalog *catalog, enum catalog_table table, ARRAY(const struct named_row) rows,
                        MAP(struct lengthening) lengthenings)
{
	FOR_EACH(row, rows) {
		const struct lengthening *lengthening = map_find(lengthenings, row->short_name);
		AUTO_FREE char *longer = lengthening ? lengthen(row, lengthening) : NULL;
		string_id name = catalog_add_string(catalog, longer ?: row->short_name);
		(table == TABLE_FUNCTIONS ? catalog_rename_function : catalog_rename_site)(catalog, row->id, name);
	}
}

static const enum catalog_table named_tables[] = { TABLE_FUNCTIONS, TABLE_SITES };

void distinct_names_assign(struct catalog *catalog)
{
	for (size_t i = 0; i < COUNT_OF(named_tables); i++) {
		AUTO_ARRAY(struct named_row) rows = list_rows(catalog, named_tables[i]);
		MAP(struct lengthening) lengthenings = NULL;
		find_collisions(rows, &lengthenings);
		rename_rows(catalog, named_tables[i], rows, lengthenings);
		map_free(lengthenings);
	}
}

struct known_text {
	const char *key;
};

/* Whether `catalog` has a module with a build id that `other` lacks, or a file without a build id. */
static bool has_other_build(const struct catalog *catalog, const struct catalog *other)
{
	MAP(struct known_text) builds = NULL;
	for (module_id id = 1; id < catalog_count(other, TABLE_MODULES); id++)
		if (catalog_module(other, id)->build_id)
			map_find_or_add(builds, catalog_string(other, catalog_module(other, id)->build_id));
	bool is_found = false;
	for (module_id id = 1; id < catalog_count(catalog, TABLE_MODULES); id++) {
		const struct module *module = catalog_module(catalog, id);
		is_found |=
			module->kind == MODULE_FILE && !map_contains(builds, catalog_string(catalog, module->build_id));
	}
	map_free(builds);
	return is_found;
}

/* Gives the old rows of each short name the lines of the new rows, if the two lists differ in nothing else. */
static void adopt_lines(ARRAY(struct named_row) old, ARRAY(const struct named_row) new)
{
	for (size_t old_at = 0, new_at = 0; old_at < arrlenu(old) && new_at < arrlenu(new);) {
		int order = strcmp(old[old_at].short_name, new[new_at].short_name);
		size_t old_count = order <= 0 ? count_equal(old + old_at, old + arrlen(old), false) : 0;
		size_t new_count = order >= 0 ? count_equal(new + new_at, new + arrlen(new), false) : 0;
		bool is_alike = old_count == new_count;
		for (size_t i = 0; is_alike && i < old_count; i++) {
			const struct named_row *before = &old[old_at + i], *after = &new[new_at + i];
			is_alike = strcmp(before->long_name, after->long_name) == 0 &&
			           strcmp(last_components(before->path, 1), last_components(after->path, 1)) == 0;
		}
		for (size_t i = 0; is_alike && i < old_count; i++)
			old[old_at + i].line = new[new_at + i].line;
		old_at += old_count;
		new_at += new_count;
	}
}

/* The only name in a catalog that ends in a given bare name, or NULL if several do. */
struct qualified_name {
	const char *key;
	const char *value;
};

/*
 * Gives sites with a bare name, such as `update`, the one name in `other` that qualifies it: `Physics::update`. If the
 * catalog has that name too, the bare name is another span's, and stays.
 */
static void adopt_qualified_names(struct catalog *catalog, const struct catalog *other)
{
	MAP(struct qualified_name) qualified = NULL;
	for (site_id id = 1; id < catalog_count(other, TABLE_SITES); id++) {
		const struct site *site = catalog_site(other, id);
		const char *name = catalog_string(other, site->name);
		const char *bare = catalog_string(other, site->details.short_name), *colon = strrchr(bare, ':');
		bare = colon && site->details.flags & NAME_OF_FUNCTION ? colon + 1 : bare;
		const struct qualified_name *known = map_find(qualified, bare);
		map_put(qualified, bare, !known || known->value == name ? name : NULL);
	}
	MAP(struct known_text) taken = NULL;
	for (site_id id = 1; id < catalog_count(catalog, TABLE_SITES); id++)
		map_find_or_add(taken, catalog_string(catalog, catalog_site(catalog, id)->name));
	for (site_id id = 1; id < catalog_count(catalog, TABLE_SITES); id++) {
		const struct site *site = catalog_site(catalog, id);
		bool may_be_bare = !site->details.flags || site->marker;
		const char *name = may_be_bare ? map_get(qualified, catalog_string(catalog, site->name)) : NULL;
		if (name && !map_contains(taken, name))
			catalog_rename_site(catalog, id, catalog_add_string(catalog, name));
	}
	map_free(taken);
	map_free(qualified);
}

void distinct_names_assign_alike(struct catalog *old, struct catalog *new)
{
	bool is_rebuilt = has_other_build(old, new) && has_other_build(new, old);
	for (size_t i = 0; i < COUNT_OF(named_tables); i++) {
		AUTO_ARRAY(struct named_row) old_rows = list_rows(old, named_tables[i]);
		AUTO_ARRAY(struct named_row) new_rows = list_rows(new, named_tables[i]);
		MAP(struct lengthening) lengthenings = NULL;
		find_collisions(old_rows, &lengthenings);
		find_collisions(new_rows, &lengthenings);
		if (is_rebuilt)
			adopt_lines(old_rows, new_rows);
		rename_rows(old, named_tables[i], old_rows, lengthenings);
		rename_rows(new, named_tables[i], new_rows, lengthenings);
		map_free(lengthenings);
	}
	adopt_qualified_names(old, new);
	adopt_qualified_names(new, old);
}
