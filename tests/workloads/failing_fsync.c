/* Runs a command in which fsync() fails, as it does on a network file system that finds its server's disk full. */
#include <errno.h>
#include <unistd.h>

#include "filter.h"

int main(int count, char **arguments)
{
	if (count > 1 && install_filter(SYS_fsync, SECCOMP_RET_ERRNO | EIO, SECCOMP_RET_ALLOW))
		execvp(arguments[1], arguments + 1);
	return 127;
}
