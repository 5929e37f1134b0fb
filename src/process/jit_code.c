#include "process/jit_code.h"

#include <ctype.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/memory.h"
#include "base/text.h"

#define FOREIGN_LIMIT 1024

struct jit_code *jit_code_create(void)
{
	struct jit_code *jit = NEW(struct jit_code);
	pthread_mutex_init(&jit->lock, NULL);
	return jit;
}

void jit_code_free(struct jit_code *jit)
{
	if (!jit)
		return;
	FOR_EACH(code, jit->foreign)
		free(code->path);
	arrfree(jit->foreign);
	for (size_t i = 0; i < jit->dump_count; i++)
		free(jit->dumps[i].path);
	free(jit);
}

uint32_t jitdump_pid_in_path(const char *path)
{
	const char *name = path_basename(path);
	if (strncmp(name, "jit-", strlen("jit-")) != 0 || !isdigit((unsigned char)name[strlen("jit-")]))
		return 0;
	char *suffix;
	unsigned long pid = strtoul(name + strlen("jit-"), &suffix, 10);
	return pid <= UINT32_MAX && (strcmp(suffix, ".dump") == 0 || strcmp(suffix, ".dump (deleted)") == 0) ? pid : 0;
}

void jit_code_add_dump(struct jit_code *jit, const char *path, bool is_inherited)
{
	AUTO_FREE char *copy = copy_string(path);
	/* A rescan of /proc lists a file again after its deletion, with a suffix. */
	char *deleted = strstr(copy + (path_basename(copy) - copy), " (deleted)");
	if (deleted)
		*deleted = '\0';
	size_t count = jit->dump_count;
	for (size_t i = 0; i < count; i++)
		if (strcmp(jit->dumps[i].path, copy) == 0)
			return;
	if (count == JIT_DUMP_LIMIT)
		return;
	jit->dumps[count] = (struct mapped_dump){ TAKE(copy), is_inherited };
	jit->dump_count = count + 1;
}

void jit_code_add_foreign(struct jit_code *jit, struct foreign_code code)
{
	LOCK_SCOPE(&jit->lock);
	if (arrlen(jit->foreign) == FOREIGN_LIMIT)
		return;
	code.path = copy_string(code.path);
	arrput(jit->foreign, code);
}

struct foreign_code jit_code_find_foreign(struct jit_code *jit, uint64_t address)
{
	LOCK_SCOPE(&jit->lock);
	for (size_t i = arrlenu(jit->foreign); i-- > 0;)
		if (address >= jit->foreign[i].start && address < jit->foreign[i].end)
			return jit->foreign[i];
	return (struct foreign_code){ 0 };
}
