/* The tests of tests/support/span_ends.h, on the build machine. */
#include "tests/support/span_ends.h"

int main(void)
{
	return run_span_end_tests();
}
