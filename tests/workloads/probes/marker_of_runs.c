/*
 * Creates the file that -DMARK names as soon as it is loaded, whether it was built as a program or as a library. A test
 * checks that the file is absent, to show that spperf did not run this code.
 */
#include <fcntl.h>

#ifndef MARK
#define MARK "ran"
#endif

__attribute__((constructor)) static void leave_mark(void)
{
	creat(MARK, 0600);
}

int main(void)
{
	return 0;
}
