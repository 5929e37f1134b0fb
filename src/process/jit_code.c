#include "process/jit_code.h"

#include "base/cleanup.h"
#include "base/memory.h"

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
	free(jit);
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
