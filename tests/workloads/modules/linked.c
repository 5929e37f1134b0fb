/*
 * The C half of the program that linked.h describes, in strict C99. It has a marker in a function that nothing calls,
 * which the linker may discard, and a marker whose name is in a page that the program never touches.
 */
#include "linked.h"

void never_called(void);

void never_called(void)
{
	SPPERF_FUNCTION();
}

/* The padding is far larger than the range that the kernel maps around a page fault, so `name` stays unmapped. */
static const struct {
	char before[1 << 17], name[16], after[1 << 17];
} far_away = { { 1 }, "untouched", { 1 } };

int main(void)
{
	SPPERF_FUNCTION();
	inlined_twice();
	throw_and_catch();
#if SPPERF_ENABLED
	/* Does what SPPERF_MARK() does for a string literal. A real literal could not be put in an untouched page. */
	if (SPPERF_ACTIVE())
		spperf_v2_emit(SPPERF_V2_MARK, SPPERF_V2_HERE, far_away.name, 0);
#else
	SPPERF_MARK(far_away.name);
#endif
	return 0;
}
