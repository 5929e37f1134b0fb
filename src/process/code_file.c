#include "process/code_file.h"

#include "base/memory.h"
#include "unwind/table_loading.h"

struct code_file *code_file_create(enum module_kind kind, const char *path, struct binary *binary,
                                   struct target_root *root)
{
	struct code_file *file = NEW(struct code_file);
	file->references = 1;
	file->kind = kind;
	file->path = copy_string(path);
	file->root = target_root_retain(root);
	file->binary = binary;
	file->table = binary ? unwind_table_create(binary) : NULL;
	if (file->table)
		unwind_table_load_on_request(file->table);
	return file;
}

struct code_file *code_file_create_unread(const char *path)
{
	struct code_file *file = code_file_create(MODULE_FILE, path, NULL, NULL);
	file->table = unwind_table_create(NULL);
	return file;
}

bool code_file_is_ready(const struct code_file *file)
{
	return !file->request && !(file->table && unwind_table_lacks_data(file->table));
}

struct code_file *code_file_retain(struct code_file *file)
{
	file->references++;
	return file;
}

void code_file_release(struct code_file *file)
{
	if (!file || --file->references)
		return;
	if (file->jit_map)
		jit_map_free(file->jit_map);
	if (file->table)
		unwind_table_free(file->table);
	binary_free(file->binary);
	target_root_release(file->root);
	free(file->path);
	free(file);
}
