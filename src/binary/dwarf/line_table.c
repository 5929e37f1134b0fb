#include "binary/dwarf/line_table.h"

#include <dwarf.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/map.h"

#define NO_FILE UINT32_MAX

/* It holds up to the next row's address. */
struct line_row {
	uint64_t address;
	uint32_t file;
	uint32_t line;
};

/* Units reach one header by different paths, and its functions must not differ by that. */
static void remove_dots(char *path)
{
	char *start = path + (path[0] == '/'), *end = start;
	size_t removable = 0;
	for (char *rest = start, *part; (part = strsep(&rest, "/"));) {
		bool is_parent = strcmp(part, "..") == 0;
		if (is_parent && removable) {
			removable--;
			end = memrchr(start, '/', end - start) ?: start;
		} else if (*part && strcmp(part, ".") != 0) {
			removable += !is_parent;
			if (end > start)
				*end++ = '/';
			size_t length = strlen(part);
			end = (char *)memmove(end, part, length) + length;
		}
	}
	*end = '\0';
}

static const char *add_path(MAP(struct path_set) *paths, const char *folder, const char *name)
{
	/* libdw makes up the second for the file 0 that DWARF 4 does not have. */
	if (!name || strcmp(name, "???") == 0)
		return NULL;
	/* A relative folder, as reproducible builds record it, is already part of the names inside it. */
	bool is_whole = !folder || name[0] == '/' || (folder[0] != '/' && strncmp(name, folder, strlen(folder)) == 0);
	AUTO_FREE char *path = format_string("%.4096s%s%.4096s", is_whole ? "" : folder, is_whole ? "" : "/", name);
	remove_dots(path);
	const struct path_set *known = map_find(*paths, path);
	return known ? known->key : map_find_or_add(*paths, TAKE(path))->key;
}

static const char *folder_of(Dwarf_Die *unit)
{
	Dwarf_Attribute found;
	return dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &found));
}

const char *unit_file(Dwarf_Die *unit, uint64_t number, MAP(struct path_set) *paths)
{
	Dwarf_Files *files;
	size_t count;
	if (dwarf_getsrcfiles(unit, &files, &count) != 0 || number >= count)
		return NULL;
	return add_path(paths, folder_of(unit), dwarf_filesrc(files, number, NULL, NULL));
}

static void add_row(struct line_table *table, Dwarf_Line *source)
{
	struct line_row row = { .file = NO_FILE };
	Dwarf_Files *files;
	size_t file;
	int line = 0;
	bool is_end = true;
	dwarf_lineaddr(source, &row.address);
	dwarf_lineendsequence(source, &is_end);
	if (!is_end && dwarf_line_file(source, &files, &file) == 0 && dwarf_lineno(source, &line) == 0)
		row = (struct line_row){ row.address, file, line };

	/* Of the rows at one address, the last describes the instruction. */
	if (arrlen(table->rows) && arrlast(table->rows).address == row.address)
		(void)arrpop(table->rows);
	if (!arrlen(table->rows) || arrlast(table->rows).file != row.file || arrlast(table->rows).line != row.line)
		arrput(table->rows, row);
}

size_t line_table_init(struct line_table *table, Dwarf_Die *unit, MAP(struct path_set) *paths)
{
	Dwarf_Lines *lines;
	Dwarf_Files *files;
	size_t line_count, file_count;
	if (dwarf_getsrclines(unit, &lines, &line_count) != 0 || dwarf_getsrcfiles(unit, &files, &file_count) != 0)
		return 0;
	const char *folder = folder_of(unit);
	for (size_t i = 0; i < file_count; i++) {
		const char *path = add_path(paths, folder, dwarf_filesrc(files, i, NULL, NULL));
		arrput(table->files, path);
	}
	for (size_t i = 0; i < line_count; i++)
		add_row(table, dwarf_onesrcline(lines, i));
	return line_count;
}

void line_table_deinit(struct line_table *table)
{
	arrfree(table->rows);
	arrfree(table->files);
}

const char *line_table_file(const struct line_table *table, uint64_t number)
{
	return number < arrlenu(table->files) ? table->files[number] : NULL;
}

void line_table_find(const struct line_table *table, uint64_t address, const char **file, uint32_t *line)
{
	const struct line_row *first = table->rows;
	size_t count = arrlenu(table->rows);
	for (; count > 1; count -= count / 2)
		if (first[count / 2].address <= address)
			first += count / 2;
	if (count && first->address <= address && first->file != NO_FILE) {
		*file = line_table_file(table, first->file);
		*line = first->line;
	}
}
