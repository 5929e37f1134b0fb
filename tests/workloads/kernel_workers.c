/*
 * Makes io_uring and vhost each add a worker thread to this process. Such threads never run user code, so their stacks
 * must have only kernel frames. The program takes no arguments, prints "ready", and sleeps until it is killed. It needs
 * /dev/vhost-net. On older kernels, vhost's worker is a separate kernel thread instead.
 */
#include <fcntl.h>
#include <linux/io_uring.h>
#include <linux/vhost.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "workload.h"

int main(void)
{
	struct io_uring_params polled = { .flags = IORING_SETUP_SQPOLL, .sq_thread_idle = 50 };
	if (syscall(SYS_io_uring_setup, 4, &polled) < 0) {
		perror("io_uring_setup");
		return 1;
	}
	if (ioctl(open("/dev/vhost-net", O_RDWR), VHOST_SET_OWNER) != 0) {
		perror("/dev/vhost-net");
		return 1;
	}
	say_ready();
	pause();
	return 0;
}
