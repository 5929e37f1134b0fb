#include "binary/dwarf/line_table.h"

#include <dwarf.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/map.h"

#define NO_FILE UINT32_MAX

/* A row applies from its address up to the next row's. A row with NO_FILE ends a sequence. */
struct line_row {
	uint64_t address;
	uint32_t file;
	uint32_t line;
};

/*
 * Resolves `.` and `..` in a path, in place and without looking at the file system. Different units reach the same
 * header by different paths, and that must not make one function of the header look like several.
 */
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

static const char *intern_path(MAP(struct interned_path) *paths, const char *directory, const char *name)
{
	/* DWARF 4 has no file number 0, and libdw calls that file "???". */
	if (!name || strcmp(name, "???") == 0)
		return NULL;
	/* Reproducible builds record a relative compilation directory, and libdw's names may already start with it. */
	bool is_complete = !directory || name[0] == '/' ||
	                   (directory[0] != '/' && strncmp(name, directory, strlen(directory)) == 0);
	AUTO_FREE char *path =
		format_string("%.4096s%s%.4096s", is_complete ? "" : directory, is_complete ? "" : "/", name);
	remove_dots(path);
	const struct interned_path *known = map_find(*paths, path);
	return known ? known->key : map_find_or_add(*paths, TAKE(path))->key;
}

static const char *compilation_directory(Dwarf_Die *unit)
{
	Dwarf_Attribute found;
	return dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &found));
}

const char *unit_file(Dwarf_Die *unit, uint64_t number, MAP(struct interned_path) *paths)
{
	Dwarf_Files *files;
	size_t count;
	if (dwarf_getsrcfiles(unit, &files, &count) != 0 || number >= count)
		return NULL;
	return intern_path(paths, compilation_directory(unit), dwarf_filesrc(files, number, NULL, NULL));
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

	/* If several rows have the same address, only the last one describes the instruction. */
	if (arrlen(table->rows) && arrlast(table->rows).address == row.address)
		(void)arrpop(table->rows);
	if (!arrlen(table->rows) || arrlast(table->rows).file != row.file || arrlast(table->rows).line != row.line)
		arrput(table->rows, row);
}

size_t line_table_init(struct line_table *table, Dwarf_Die *unit, MAP(struct interned_path) *paths)
{
	Dwarf_Lines *lines;
	Dwarf_Files *files;
	size_t line_count, file_count;
	if (dwarf_getsrclines(unit, &lines, &line_count) != 0 || dwarf_getsrcfiles(unit, &files, &file_count) != 0)
		return 0;
	const char *directory = compilation_directory(unit);
	for (size_t i = 0; i < file_count; i++) {
		const char *path = intern_path(paths, directory, dwarf_filesrc(files, i, NULL, NULL));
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
