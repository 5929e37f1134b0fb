/* Probes kill no process and spare those that are not recorded, whichever way the kernel attaches them. */
#include "tests/support/probe_harm.h"

int main(void)
{
	return run_probe_harm_tests();
}
