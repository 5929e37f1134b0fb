#include "binary/dwarf/debug_search.h"

#include <fts.h>
#include <limits.h>
#include <zlib.h>

#include "base/map.h"
#include "base/notices.h"
#include "base/text.h"
#include "binary/dwarf/debug_server.h"
#include "binary/dwarf/dwarf_view.h"

#define SYSTEM_DIRECTORY "/usr/lib/debug"
#define INDEXED_FILE_LIMIT 200000
#define CHECKSUM_LIMIT_BYTES (UINT64_C(4) << 30)
#define NOTICE_LIMIT 20

/* The paths of the files that have one build id. */
struct indexed_build {
	char *key;
	ARRAY(char *) value;
};

struct debug_search {
	ARRAY(char *) directories;
	/* All ELF files below the directories, by build id. It is built on first use. */
	MAP(struct indexed_build) index;
	bool is_indexed;
	struct debug_server *server;
	bool skips_downloads;
	/* Notices stay in the list after they were taken, so that its limit holds for the whole life of the search. */
	struct notices notices;
	size_t taken_notice_count;
};

/* How useful a file is for symbolizing, from least to most. */
enum debug_content {
	CONTENT_NO_FILE,
	CONTENT_STRIPPED,
	CONTENT_SYMBOLS,
	CONTENT_DWARF
};

/* The state of the look-up of one debug file, while one path after another is tried. */
struct file_lookup {
	struct debug_search *search;
	const char *build_id;
	/* The file name and the CRC-32 in the binary's .gnu_debuglink. The name is NULL if it has no such section. */
	const char *link_name;
	uint32_t link_checksum;
	/* The most useful matching file so far. The look-up tries no more paths once this file has DWARF. */
	struct located_binary best;
	enum debug_content best_content;
	/* The first file that had symbols and was at an expected path, but belongs to another build. For a notice. */
	char *mismatched_path;
	/* The first path that we were not allowed to open, and the user that we tried it as. For a notice. */
	char *denied_path;
	uid_t denied_uid;
	/* The look-up opens no file on a user's FUSE mount. */
	bool avoids_user_mounts;
	/* `denied_path` was not opened for that reason. */
	bool is_denied_path_on_user_mount;
};

struct debug_search *debug_search_create(const char *const *directories, size_t count)
{
	struct debug_search *search = NEW(struct debug_search);
	for (size_t i = 0; i < count; i++)
		arrput(search->directories, copy_string(directories[i]));
	search->server = debug_server_create();
	search->notices.limit = NOTICE_LIMIT + 1;
	return search;
}

void debug_search_disable_downloads(struct debug_search *search)
{
	search->skips_downloads = true;
}

void debug_search_free(struct debug_search *search)
{
	if (!search)
		return;
	FOR_EACH(build, search->index)
		strings_free(build->value);
	map_free_with_keys(search->index);
	debug_server_free(search->server);
	strings_free(search->directories);
	notices_clear(&search->notices);
	free(search);
}

void debug_search_add_notice(struct debug_search *search, const char *format, ...)
{
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	notices_add(&search->notices, "%s", text);
}

ARRAY(char *) debug_search_take_notices(struct debug_search *search)
{
	ARRAY(char *) taken = NULL;
	for (size_t i = search->taken_notice_count; i < arrlenu(search->notices.lines); i++) {
		/* The last line of a full list is generic, and the caller merges these lines with other notices. */
		const char *line = i < NOTICE_LIMIT ? search->notices.lines[i]
		                                    : "further problems with debug files are not listed";
		arrput(taken, copy_string(line));
	}
	search->taken_notice_count = arrlenu(search->notices.lines);
	return taken;
}

void located_binary_release(struct located_binary *located)
{
	binary_free(located->binary);
	free(located->path);
	target_root_release(located->root);
	*located = (struct located_binary){ 0 };
}

/* NULL on any failure. Most candidates do not exist, so the only reason worth reporting is that access was denied. */
static struct binary *open_or_note_denial(const struct target_root *root, const char *path, bool avoids_user_mounts,
                                          bool *is_denied)
{
	AUTO_CLOSE int fd = -1;
	struct stat status;
	struct binary *binary = NULL;
	struct error *error = avoids_user_mounts ? target_root_open_file(root, path, &fd)
	                                         : target_root_open_on_any_mount(root, path, &fd, &status);
	error = error ?: binary_open(fd, &binary);
	*is_denied = error && error_errno(error) == EACCES;
	error_free(error);
	return binary;
}

static struct binary *open_candidate(const struct target_root *root, const char *path)
{
	bool is_denied;
	return open_or_note_denial(root, path, false, &is_denied);
}

static bool has_checksum(const struct binary *binary, uint32_t checksum)
{
	struct cursor file = binary_bytes(binary);
	if (file.left > CHECKSUM_LIMIT_BYTES)
		return false;
	uLong sum = 0;
	while (file.left) {
		size_t size_bytes = MIN(file.left, 16 << 20);
		sum = crc32(sum, cursor_bytes(&file, size_bytes), size_bytes);
		binary_release_pages(binary);
	}
	return sum == checksum;
}

static bool is_same_build(const struct file_lookup *lookup, const struct binary *candidate)
{
	if (*lookup->build_id && *binary_build_id(candidate))
		return strcmp(lookup->build_id, binary_build_id(candidate)) == 0;
	return lookup->link_name && has_checksum(candidate, lookup->link_checksum);
}

static enum debug_content content_of(const struct binary *binary)
{
	if (binary_has_dwarf(binary, DWARF_FOR_NAMES))
		return CONTENT_DWARF;
	return binary_has_section(binary, ".symtab") ? CONTENT_SYMBOLS : CONTENT_STRIPPED;
}

/*
 * Makes the file at the formatted path the best one, if it is of the right build and more useful than the best so far.
 */
PRINTF_LIKE(3) static void try_path(struct file_lookup *lookup, struct target_root *root, const char *format, ...)
{
	if (lookup->best_content == CONTENT_DWARF)
		return;
	AUTO_FREE char *path = FORMAT_ARGUMENTS(format);
	bool is_denied;
	AUTO(binary_free)
	struct binary *candidate = open_or_note_denial(root, path, lookup->avoids_user_mounts, &is_denied);
	if (is_denied && !lookup->denied_path) {
		lookup->denied_path = copy_string(path);
		lookup->denied_uid = target_root_uid(root);
		lookup->is_denied_path_on_user_mount =
			lookup->avoids_user_mounts && target_root_is_on_user_mount(root, path);
	}
	enum debug_content content = candidate ? content_of(candidate) : CONTENT_NO_FILE;
	if (content <= lookup->best_content)
		return;
	if (is_same_build(lookup, candidate)) {
		located_binary_release(&lookup->best);
		lookup->best = (struct located_binary){ TAKE(candidate), TAKE(path), target_root_retain(root) };
		lookup->best_content = content;
	} else if (content > CONTENT_STRIPPED && !lookup->mismatched_path) {
		lookup->mismatched_path = TAKE(path);
	}
}

static void try_build_id_directory(struct file_lookup *lookup, struct target_root *root, const char *directory)
{
	if (strlen(lookup->build_id) > 2)
		try_path(lookup, root, "%s/.build-id/%.2s/%s.debug", directory, lookup->build_id, lookup->build_id + 2);
}

static void index_file(struct debug_search *search, const char *path)
{
	AUTO(binary_free) struct binary *binary = open_candidate(NULL, path);
	if (!binary || !*binary_build_id(binary))
		return;
	struct indexed_build *build = map_find(search->index, binary_build_id(binary));
	if (!build)
		build = map_find_or_add(search->index, copy_string(binary_build_id(binary)));
	arrput(build->value, copy_string(path));
}

static void index_directory(struct debug_search *search, char *directory)
{
	FTS *tree = fts_open((char *[]){ directory, NULL }, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
	if (!tree)
		return;
	size_t count = 0;
	for (FTSENT *entry; count < INDEXED_FILE_LIMIT && (entry = fts_read(tree)); count++)
		if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
			index_file(search, entry->fts_path);
	if (count == INDEXED_FILE_LIMIT)
		debug_search_add_notice(search,
		                        "only the first %d files in %s were searched (name a directory inside it)",
		                        INDEXED_FILE_LIMIT, directory);
	fts_close(tree);
}

/* Tries the conventional names in each --debug-dir, and then any file below those directories that has the build id. */
static void try_debug_directories(struct file_lookup *lookup, const char *path)
{
	struct debug_search *search = lookup->search;
	FOR_EACH(directory, search->directories) {
		try_build_id_directory(lookup, NULL, *directory);
		if (lookup->link_name)
			try_path(lookup, NULL, "%s/%s", *directory, lookup->link_name);
		try_path(lookup, NULL, "%s/%s.debug", *directory, path_basename(path));
		try_path(lookup, NULL, "%s/%s", *directory, path_basename(path));
	}
	if (lookup->best_content == CONTENT_DWARF || !*lookup->build_id)
		return;
	if (!search->is_indexed) {
		search->is_indexed = true;
		FOR_EACH(directory, search->directories)
			index_directory(search, *directory);
	}
	ARRAY(char *) paths = map_get(search->index, lookup->build_id);
	FOR_EACH(indexed, paths)
		try_path(lookup, NULL, "%s", *indexed);
}

static void try_system_directory(struct file_lookup *lookup, struct target_root *root)
{
	if (root)
		try_build_id_directory(lookup, root, SYSTEM_DIRECTORY);
	try_build_id_directory(lookup, NULL, SYSTEM_DIRECTORY);
}

static void try_debuginfod(struct file_lookup *lookup)
{
	if (lookup->best_content == CONTENT_DWARF || !*lookup->build_id || lookup->search->skips_downloads)
		return;
	AUTO_FREE char *path = NULL;
	struct error *error = debug_server_fetch(lookup->search->server, lookup->build_id, &path);
	if (error)
		debug_search_add_notice(lookup->search, "%s", error_message(error));
	error_free(error);
	if (path)
		try_path(lookup, NULL, "%s", path);
}

/* Returns the best file, or all zeros if its content is less than `required`. `path` names the binary in notices. */
static struct located_binary finish_lookup(struct file_lookup *lookup, const char *path, enum debug_content required)
{
	if (lookup->best_content < required)
		located_binary_release(&lookup->best);
	if (lookup->mismatched_path && lookup->best_content < CONTENT_SYMBOLS)
		debug_search_add_notice(lookup->search, "%s was not used: it is from another build than %s",
		                        lookup->mismatched_path, path);
	if (lookup->is_denied_path_on_user_mount && lookup->best_content < CONTENT_SYMBOLS)
		debug_search_add_notice(
			lookup->search,
			"the debug file of %s may be %s, but spperf uses no file on a user's FUSE mount "
			"to set probes (give a copy to --debug-dir)",
			path, lookup->denied_path);
	else if (lookup->denied_path && lookup->best_content < CONTENT_SYMBOLS)
		debug_search_add_notice(lookup->search,
		                        "the debug file of %s may be %s, but user %u may not open that (make it "
		                        "readable, or give a copy to --debug-dir)",
		                        path, lookup->denied_path, lookup->denied_uid);
	free(lookup->mismatched_path);
	free(lookup->denied_path);
	return lookup->best;
}

/* The length of a path's directory part, including the last slash. It is an int for use with "%.*s". */
static int directory_length(const char *path)
{
	return (int)(path_basename(path) - path);
}

static struct cursor link_section(const struct binary *binary, const char *name)
{
	AUTO(elf_end) Elf *elf = binary_elf(binary);
	GElf_Shdr header;
	struct cursor section = elf_section_bytes(elf_find_section(elf, name, &header));
	section.left = MIN(section.left, PATH_MAX);
	return section;
}

/*
 * Returns the base name in .gnu_debuglink, which the caller frees, or NULL. The section has a file name, padded to a
 * multiple of four bytes, and then that file's CRC-32.
 */
static char *read_debug_link(const struct binary *binary, uint32_t *checksum)
{
	struct cursor link = link_section(binary, ".gnu_debuglink");
	const char *name = cursor_string(&link);
	cursor_bytes(&link, name ? 3 - strlen(name) % 4 : 0);
	*checksum = cursor_fixed(&link, 4);
	return link.failed ? NULL : copy_string(path_basename(name));
}

static struct located_binary find_debug_file(struct debug_search *search, const struct located_binary *stripped,
                                             bool avoids_user_mounts)
{
	const char *path = stripped->path;
	struct file_lookup lookup = { .search = search,
		                      .build_id = binary_build_id(stripped->binary),
		                      .avoids_user_mounts = avoids_user_mounts };
	AUTO_FREE char *link_name = read_debug_link(stripped->binary, &lookup.link_checksum);
	lookup.link_name = link_name;

	try_debug_directories(&lookup, path);
	try_system_directory(&lookup, stripped->root);
	if (link_name) {
		try_path(&lookup, stripped->root, "%.*s%s", directory_length(path), path, link_name);
		try_path(&lookup, stripped->root, "%.*s.debug/%s", directory_length(path), path, link_name);
		try_path(&lookup, stripped->root, SYSTEM_DIRECTORY "%.*s%s", directory_length(path), path, link_name);
	}
	try_debuginfod(&lookup);
	return finish_lookup(&lookup, path, CONTENT_SYMBOLS);
}

struct located_binary debug_search_for(struct debug_search *search, const struct located_binary *stripped)
{
	return find_debug_file(search, stripped, false);
}

struct located_binary debug_search_for_probes(struct debug_search *search, const struct located_binary *stripped)
{
	return find_debug_file(search, stripped, true);
}

struct located_binary debug_search_directories(struct debug_search *search, const char *build_id, const char *path)
{
	struct file_lookup lookup = { .search = search, .build_id = build_id };
	if (*build_id && !build_id[strspn(build_id, "0123456789abcdef")])
		try_debug_directories(&lookup, path);
	return finish_lookup(&lookup, path, CONTENT_STRIPPED);
}

struct binary *debug_search_for_shared(struct debug_search *search, const struct located_binary *debug_file)
{
	/* The section has the shared file's path, and then its build id. */
	struct cursor link = link_section(debug_file->binary, ".gnu_debugaltlink");
	AUTO_FREE char *name = copy_string(cursor_string(&link));
	if (!name || !link.left)
		return NULL;
	AUTO_FREE char *build_id = build_id_to_hex(link.at, link.left);
	struct file_lookup lookup = { .search = search, .build_id = build_id };
	try_path(&lookup, debug_file->root, "%.*s%s", name[0] == '/' ? 0 : directory_length(debug_file->path),
	         debug_file->path, name);
	try_system_directory(&lookup, debug_file->root);
	try_debug_directories(&lookup, name);
	if (!lookup.best_content)
		try_debuginfod(&lookup);

	struct located_binary found = finish_lookup(&lookup, debug_file->path, CONTENT_STRIPPED);
	if (!found.binary)
		debug_search_add_notice(search, "%s is missing, so some calls inlined in %s are not shown", name,
		                        debug_file->path);
	struct binary *shared = TAKE(found.binary);
	located_binary_release(&found);
	return shared;
}

bool debug_search_for_split(struct debug_search *search, const struct located_binary *owner, const char *path,
                            bool (*accept)(void *context, struct binary *candidate), void *context)
{
	ARRAY(char *) paths = NULL;
	arrput(paths, copy_string(path));
	arrput(paths, format_string("%.*s%s", directory_length(owner->path), owner->path, path_basename(path)));
	/* The paths so far come from the target, so they are opened in its root. Those that follow are ours. */
	ptrdiff_t named_by_owner = arrlen(paths);
	FOR_EACH(directory, search->directories)
		arrput(paths, format_string("%s/%s", *directory, path_basename(path)));

	bool found = false;
	for (ptrdiff_t i = 0; i < arrlen(paths) && !found; i++) {
		AUTO(binary_free)
		struct binary *candidate = open_candidate(i < named_by_owner ? owner->root : NULL, paths[i]);
		found = candidate && accept(context, candidate);
	}
	strings_free(paths);
	return found;
}

struct binary *debug_search_system(const char *build_id)
{
	struct file_lookup lookup = { .build_id = build_id };
	try_system_directory(&lookup, NULL);
	struct binary *found = TAKE(lookup.best.binary);
	located_binary_release(&lookup.best);
	free(lookup.mismatched_path);
	free(lookup.denied_path);
	return found;
}
