#include "process/code_file.h"

#include "base/memory.h"

struct code_file *code_file_create(enum module_kind kind, const char *path, struct binary *binary,
                                   struct target_root *root)
{
	struct code_file *file = NEW(struct code_file);
	file->references = 1;
	file->kind = kind;
	file->path = copy_string(path);
	file->root = target_root_retain(root);
	file->binary = binary;
	file->jit = kind == MODULE_JIT ? jit_code_create() : NULL;
	return file;
}

struct code_file *code_file_create_unread(const char *path)
{
	struct code_file *file = code_file_create(MODULE_FILE, path, NULL, NULL);
	file->is_unread = true;
	return file;
}

struct code_file *code_file_retain(struct code_file *file)
{
	file->references++;
	return file;
}

static void destroy_extension(struct file_extension *extension)
{
	if (extension)
		extension->destroy(extension);
}

void code_file_release(struct code_file *file)
{
	if (!file || --file->references)
		return;
	destroy_extension(file->extension);
	if (file->jit) {
		destroy_extension(file->jit->published_names);
		code_file_release(file->jit->parent);
		jit_code_free(file->jit);
	}
	binary_free(file->binary);
	target_root_release(file->root);
	free(file->problem);
	free(file->path);
	free(file);
}
