/* Strict C99, with a marker in a function that nothing calls, and one whose name is in a page that nothing touches. */
#include "linked.h"

void never_called(void);

void never_called(void)
{
	SPPERF_FUNCTION();
}

/* Far more than the kernel maps around a page that is touched. */
static const struct {
	char before[1 << 17], name[16], after[1 << 17];
} far_away = { { 1 }, "untouched", { 1 } };

int main(void)
{
	SPPERF_FUNCTION();
	inlined_twice();
	throw_and_catch();
#if SPPERF_ENABLED
	/* What SPPERF_MARK() does with a literal, whose place in the file a test cannot choose. */
	if (SPPERF_ACTIVE())
		spperf_v2_emit(SPPERF_V2_MARK, SPPERF_V2_HERE, far_away.name, 0);
#else
	SPPERF_MARK(far_away.name);
#endif
	return 0;
}
