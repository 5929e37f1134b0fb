/*
 * usage: without_bpf COMMAND...
 *
 * Runs a command in which bpf() fails with ENOSYS, as it does on a kernel that was built without that system call.
 */
#include <errno.h>
#include <unistd.h>

#include "filter.h"

int main(int count, char **arguments)
{
	if (count > 1 && install_filter(SYS_bpf, SECCOMP_RET_ERRNO | ENOSYS, SECCOMP_RET_ALLOW))
		execvp(arguments[1], arguments + 1);
	return 127;
}
