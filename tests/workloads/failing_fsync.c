/*
 * usage: failing_fsync COMMAND...
 *
 * Runs a command in which every fsync() fails with EIO. That is how a network file system can report that its server's
 * disk is full.
 */
#include <errno.h>
#include <unistd.h>

#include "filter.h"

int main(int count, char **arguments)
{
	if (count > 1 && install_filter(SYS_fsync, SECCOMP_RET_ERRNO | EIO, SECCOMP_RET_ALLOW))
		execvp(arguments[1], arguments + 1);
	return 127;
}
