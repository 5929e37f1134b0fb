#include "report/short_path.h"

#include <string.h>

#include "report/name_rank.h"
#include "report/printer.h"

/* So many of the innermost names that are not generic have the first claim to the room, whoever's code they are. */
#define INNER_NAMES 3

struct shown_name {
	const char *text;
	enum name_rank rank;
	/* System functions come before it, such as the iterators that lead to a closure. They are never shown. */
	bool follows_gap;
	bool is_distinctive;
	/* The path's `source` follows it. */
	bool is_own;
	bool is_kept;
};

struct short_path {
	ARRAY(struct shown_name) names;
	/* NULL if it is not to be shown. */
	const char *call;
	/* Such as "app.py:12", or NULL. */
	const char *source;
	size_t columns;
};

static ARRAY(struct shown_name) shown_names_of(const struct call_path *path)
{
	ARRAY(struct shown_name) names = NULL;
	bool follows_gap = false;
	for (size_t i = path->first_shown, last = arrlenu(path->names) - 1; i <= last; i++) {
		if (i < last && path->is_system && path->is_system[i]) {
			follows_gap = names != NULL;
			continue;
		}
		bool is_own = path->own.file && i == path->own.index;
		struct shown_name name = {
			.text = is_own ? path->own.short_name : path->names[i],
			.rank = name_rank_of(path->names[i], path->is_library && path->is_library[i]),
			.follows_gap = follows_gap,
			.is_distinctive = path->distinctive > path->first_shown && i >= path->distinctive,
			.is_own = is_own,
			.is_kept = true
		};
		/* One level of a recursion tells as much as all of them. */
		if (names && arrlast(names).text == name.text)
			arrlast(names).rank = RANK_UNNAMED;
		arrput(names, name);
		follows_gap = false;
	}
	return names;
}

static void append(ARRAY(char) *text, const char *separator, const char *word)
{
	for (const char *at = *text ? separator : ""; *at; at++)
		arrput(*text, *at);
	for (const char *at = word; *at; at++)
		arrput(*text, *at);
}

/* Returns a new string with the names that are kept. */
static char *join_kept_names(const struct short_path *path)
{
	AUTO_ARRAY(char) text = NULL;
	bool has_gap = false;
	FOR_EACH(name, path->names) {
		has_gap |= name->follows_gap || !name->is_kept;
		if (!name->is_kept)
			continue;
		/* A distinctive name that stands alone before a gap heads the line without an ellipsis of its own. */
		bool is_heading = !text && name->is_distinctive && name < &arrlast(path->names) && !name[1].is_kept;
		if (has_gap && !is_heading)
			append(&text, " > ", "…");
		append(&text, " > ", name->text);
		if (name->is_own)
			append(&text, " at ", path->source);
		has_gap = false;
	}
	if (has_gap)
		append(&text, " > ", "…");
	if (path->call) {
		append(&text, " (", path->call);
		append(&text, "", ")");
	}
	arrput(text, '\0');
	return shorten_if_wider(text, path->columns);
}

static bool fits(const struct short_path *path)
{
	AUTO_FREE char *text = join_kept_names(path);
	return text_columns(text) <= path->columns;
}

/* Keeps the innermost name of at least this rank. Returns false if there is none. */
static bool keep_innermost(struct short_path *path, enum name_rank rank)
{
	for (size_t i = arrlenu(path->names); i > 0; i--) {
		if (path->names[i - 1].rank >= rank)
			return path->names[i - 1].is_kept = true;
	}
	return false;
}

/* Keeps the first telling name from the distinctive one on, or else the distinctive one itself. */
static void keep_distinctive(struct short_path *path)
{
	struct shown_name *best = NULL;
	FOR_EACH(name, path->names) {
		if (name->is_distinctive && (!best || (best->rank < RANK_LIBRARY && name->rank >= RANK_LIBRARY)))
			best = name;
		name->is_distinctive = false;
	}
	if (best)
		best->is_kept = best->is_distinctive = true;
}

static bool keep_if_fitting(struct short_path *path, struct shown_name *name)
{
	if (!name->is_kept) {
		name->is_kept = true;
		name->is_kept = fits(path);
	}
	return name->is_kept;
}

/* Keeps the innermost names that are not generic, and then the generic function that the last of them called. */
static void keep_inner_names(struct short_path *path)
{
	struct shown_name *called = NULL;
	size_t count = 0;
	for (size_t i = arrlenu(path->names); i > 0 && count < INNER_NAMES; i--) {
		struct shown_name *name = &path->names[i - 1];
		if (name->rank == RANK_GENERIC && !count)
			called = name;
		if (name->rank >= RANK_LIBRARY)
			count = keep_if_fitting(path, name) ? count + 1 : INNER_NAMES;
	}
	if (called && count)
		keep_if_fitting(path, called);
}

/* Keeps the names of this rank from the innermost outwards. Returns false if they do not all fit. */
static bool keep_while_fitting(struct short_path *path, enum name_rank rank)
{
	for (size_t i = arrlenu(path->names); i > 0; i--) {
		if (path->names[i - 1].rank == rank && !keep_if_fitting(path, &path->names[i - 1]))
			return false;
	}
	return true;
}

/* `ends_in_call` says that the last name called a library function, and so is not where the time itself was spent. */
static void choose_names(struct short_path *path, bool ends_in_call)
{
	FOR_EACH(name, path->names)
		name->is_kept = name->is_own;
	keep_distinctive(path);
	keep_innermost(path, RANK_OWN);
	if (!keep_innermost(path, RANK_LIBRARY) || (!ends_in_call && arrlast(path->names).rank != RANK_UNNAMED))
		arrlast(path->names).is_kept = true;
	keep_inner_names(path);
	if (keep_while_fitting(path, RANK_OWN) && keep_while_fitting(path, RANK_LIBRARY) &&
	    keep_while_fitting(path, RANK_GENERIC))
		keep_while_fitting(path, RANK_UNNAMED);
}

/* Returns a new string such as "json.dumps", given the function `dumps` in ".../python3.11/json/__init__.py". */
static char *with_python_package(const char *function, const char *file)
{
	const char *package = strstr(file, "-packages/") ?: strstr(file, "/python3.");
	package = package ? strchr(package + 1, '/') : NULL;
	if (!package)
		return copy_string(function);
	return format_string("%.*s.%s", (int)strcspn(package + 1, "/."), package + 1, function);
}

static char *describe_called(const struct call_path *path)
{
	/* A method's class says enough. */
	if (path->call && path->python_call_file && !strchr(path->call, '.'))
		return with_python_package(path->call, path->python_call_file);
	return copy_string(path->call);
}

char *describe_call_path(const struct call_path *whole_path, bool with_call, size_t columns)
{
	AUTO_ARRAY(struct shown_name) names = whole_path->names ? shown_names_of(whole_path) : NULL;
	if (!names)
		return copy_string("[no stack]");
	AUTO_FREE char *call = with_call ? describe_called(whole_path) : NULL;
	AUTO_FREE char *source = own_function_source(&whole_path->own);
	struct short_path path = { names, call, source, columns };
	if (!fits(&path))
		choose_names(&path, whole_path->call != NULL);
	return join_kept_names(&path);
}
