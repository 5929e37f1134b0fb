/* Tests that uprobes kill no process and do not affect unrecorded processes, whichever way the kernel attaches them. */
#include "tests/support/probe_harm.h"

int main(void)
{
	return run_probe_harm_tests();
}
