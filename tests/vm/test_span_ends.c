/* The tests of tests/support/span_ends.h, on stock kernels and on arm64. */
#include "tests/support/span_ends.h"

int main(void)
{
	return run_span_end_tests();
}
