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
	/* Notices stay in the list after they were taken, so that its limit holds for the whole life of the search. */
	struct notices notices;
	size_t taken_notice_count;
};

enum worth {
	WORTH_NOTHING,
	WORTH_IDENTITY,
	WORTH_SYMBOLS,
	WORTH_DWARF
};

/* One search for one file. */
struct quest {
	struct debug_search *search;
	const char *build_id;
	/* From the debug link, or NULL. */
	const char *link_name;
	uint32_t link_checksum;
	struct located_binary best;
	enum worth worth;
	/* A file that was in the right place, and is of another build. */
	char *mismatch;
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

/* Most candidates do not exist, so why one fails is of no interest. */
static struct binary *open_candidate(const struct target_root *root, const char *path)
{
	AUTO_CLOSE int fd = -1;
	struct binary *binary = NULL;
	error_free(target_root_open_file(root, path, &fd));
	if (fd >= 0)
		error_free(binary_open(fd, &binary));
	return binary;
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

static bool matches(const struct quest *quest, const struct binary *candidate)
{
	if (*quest->build_id && *binary_build_id(candidate))
		return strcmp(quest->build_id, binary_build_id(candidate)) == 0;
	return quest->link_name && has_checksum(candidate, quest->link_checksum);
}

static enum worth worth_of(const struct binary *binary)
{
	if (binary_has_dwarf(binary, DWARF_FOR_NAMES))
		return WORTH_DWARF;
	return binary_has_section(binary, ".symtab") ? WORTH_SYMBOLS : WORTH_IDENTITY;
}

PRINTF_LIKE(3) static void consider(struct quest *quest, struct target_root *root, const char *format, ...)
{
	if (quest->worth == WORTH_DWARF)
		return;
	AUTO_FREE char *path = FORMAT_ARGUMENTS(format);
	AUTO(binary_free) struct binary *candidate = open_candidate(root, path);
	enum worth worth = candidate ? worth_of(candidate) : WORTH_NOTHING;
	if (worth <= quest->worth)
		return;
	if (matches(quest, candidate)) {
		located_binary_release(&quest->best);
		quest->best = (struct located_binary){ TAKE(candidate), TAKE(path), target_root_retain(root) };
		quest->worth = worth;
	} else if (worth > WORTH_IDENTITY && !quest->mismatch) {
		quest->mismatch = TAKE(path);
	}
}

static void consider_build_id_folder(struct quest *quest, struct target_root *root, const char *directory)
{
	if (strlen(quest->build_id) > 2)
		consider(quest, root, "%s/.build-id/%.2s/%s.debug", directory, quest->build_id, quest->build_id + 2);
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
	FTS *walk = fts_open((char *[]){ directory, NULL }, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
	if (!walk)
		return;
	size_t count = 0;
	for (FTSENT *entry; count < INDEXED_FILE_LIMIT && (entry = fts_read(walk)); count++)
		if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
			index_file(search, entry->fts_path);
	if (count == INDEXED_FILE_LIMIT)
		debug_search_add_notice(search, "only the first %d files in %s were searched (name a folder inside it)",
		                        INDEXED_FILE_LIMIT, directory);
	fts_close(walk);
}

/* The usual places first, and then every file below the directories, whatever its name. */
static void consider_directories(struct quest *quest, const char *path)
{
	struct debug_search *search = quest->search;
	FOR_EACH(directory, search->directories) {
		consider_build_id_folder(quest, NULL, *directory);
		if (quest->link_name)
			consider(quest, NULL, "%s/%s", *directory, quest->link_name);
		consider(quest, NULL, "%s/%s.debug", *directory, path_basename(path));
		consider(quest, NULL, "%s/%s", *directory, path_basename(path));
	}
	if (quest->worth == WORTH_DWARF || !*quest->build_id)
		return;
	if (!search->is_indexed) {
		search->is_indexed = true;
		FOR_EACH(directory, search->directories)
			index_directory(search, *directory);
	}
	ARRAY(char *) paths = map_get(search->index, quest->build_id);
	FOR_EACH(indexed, paths)
		consider(quest, NULL, "%s", *indexed);
}

static void consider_system(struct quest *quest, struct target_root *root)
{
	if (root)
		consider_build_id_folder(quest, root, SYSTEM_DIRECTORY);
	consider_build_id_folder(quest, NULL, SYSTEM_DIRECTORY);
}

static void consider_server(struct quest *quest)
{
	if (quest->worth == WORTH_DWARF || !*quest->build_id)
		return;
	AUTO_FREE char *path = NULL;
	struct error *error = debug_server_fetch(quest->search->server, quest->build_id, &path);
	if (error)
		debug_search_add_notice(quest->search, "%s", error_message(error));
	error_free(error);
	if (path)
		consider(quest, NULL, "%s", path);
}

static struct located_binary end_quest(struct quest *quest, const char *path, enum worth least)
{
	if (quest->worth < least)
		located_binary_release(&quest->best);
	if (quest->mismatch && quest->worth < WORTH_SYMBOLS)
		debug_search_add_notice(quest->search, "%s was not used: it is from another build than %s",
		                        quest->mismatch, path);
	free(quest->mismatch);
	return quest->best;
}

/* For "%.*s": the length of a path's folder, with its last slash. */
static int folder_length(const char *path)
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

/* A file's name, padded to four bytes, and its CRC-32. */
static char *read_debug_link(const struct binary *binary, uint32_t *checksum)
{
	struct cursor link = link_section(binary, ".gnu_debuglink");
	const char *name = cursor_string(&link);
	cursor_bytes(&link, name ? 3 - strlen(name) % 4 : 0);
	*checksum = cursor_fixed(&link, 4);
	return link.failed ? NULL : copy_string(path_basename(name));
}

struct located_binary debug_search_for(struct debug_search *search, const struct located_binary *stripped)
{
	const char *path = stripped->path;
	struct quest quest = { .search = search, .build_id = binary_build_id(stripped->binary) };
	AUTO_FREE char *link_name = read_debug_link(stripped->binary, &quest.link_checksum);
	quest.link_name = link_name;

	consider_directories(&quest, path);
	consider_system(&quest, stripped->root);
	if (link_name) {
		consider(&quest, stripped->root, "%.*s%s", folder_length(path), path, link_name);
		consider(&quest, stripped->root, "%.*s.debug/%s", folder_length(path), path, link_name);
		consider(&quest, stripped->root, SYSTEM_DIRECTORY "%.*s%s", folder_length(path), path, link_name);
	}
	consider_server(&quest);
	return end_quest(&quest, path, WORTH_SYMBOLS);
}

struct located_binary debug_search_directories(struct debug_search *search, const char *build_id, const char *path)
{
	struct quest quest = { .search = search, .build_id = build_id };
	if (*build_id && !build_id[strspn(build_id, "0123456789abcdef")])
		consider_directories(&quest, path);
	return end_quest(&quest, path, WORTH_IDENTITY);
}

struct binary *debug_search_for_shared(struct debug_search *search, const struct located_binary *debug_file)
{
	/* A path, and then a build id. */
	struct cursor link = link_section(debug_file->binary, ".gnu_debugaltlink");
	AUTO_FREE char *name = copy_string(cursor_string(&link));
	if (!name || !link.left)
		return NULL;
	AUTO_FREE char *build_id = build_id_to_hex(link.at, link.left);
	struct quest quest = { .search = search, .build_id = build_id };
	consider(&quest, debug_file->root, "%.*s%s", name[0] == '/' ? 0 : folder_length(debug_file->path),
	         debug_file->path, name);
	consider_system(&quest, debug_file->root);
	consider_directories(&quest, name);
	if (!quest.worth)
		consider_server(&quest);

	struct located_binary found = end_quest(&quest, debug_file->path, WORTH_IDENTITY);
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
	arrput(paths, format_string("%.*s%s", folder_length(owner->path), owner->path, path_basename(path)));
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
	struct quest quest = { .build_id = build_id };
	consider_system(&quest, NULL);
	struct binary *found = TAKE(quest.best.binary);
	located_binary_release(&quest.best);
	free(quest.mismatch);
	return found;
}
