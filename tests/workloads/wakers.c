/*
 * wakers DIRECTORY: plays one scene after another. In each, a new thread with the scene's name blocks, and the main
 * thread, named "waker", ends that wait a few milliseconds later. It prints the port of each TCP listener.
 */
#include <arpa/inet.h>
#include <ctype.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "workload.h"

#define BLOCKED_US 3000
#define PAGE_BYTES 4096

/* The waiter uses the first descriptor, and the waker the second. */
static int ends[2];
static _Atomic pid_t waiter_tid;
static _Atomic uint32_t word;
static struct sockaddr_storage address;
static socklen_t address_bytes;
static char *page;

static long must(long result)
{
	if (result < 0) {
		perror("wakers");
		exit(1);
	}
	return result;
}

/* The file starts with the number of a system call only if the thread has left the run queue in that call. */
static void await_blocking(pid_t tid)
{
	char path[64], text[256];
	snprintf(path, sizeof(path), "/proc/%d/syscall", tid);
	do {
		sleep_us(BLOCKED_US);
		int fd = (int)must(open(path, O_RDONLY));
		text[must(read(fd, text, sizeof(text) - 1))] = '\0';
		close(fd);
	} while (!isdigit(text[0]));
	sleep_us(BLOCKED_US);
}

static void do_nothing(void)
{
}

static void open_pipe(void)
{
	must(pipe(ends));
}

static void open_eventfd(void)
{
	ends[1] = dup(ends[0] = eventfd(0, 0));
}

static void open_listener(int family)
{
	struct sockaddr_in four = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	struct sockaddr_un named = { AF_UNIX, "server.sock" };
	address_bytes = family == AF_INET ? sizeof(four) : sizeof(named);
	memcpy(&address, family == AF_INET ? (void *)&four : &named, address_bytes);
	ends[0] = socket(family, SOCK_STREAM, 0);
	ends[1] = socket(family, SOCK_STREAM, 0);
	must(bind(ends[0], (void *)&address, address_bytes));
	must(listen(ends[0], 1));
	must(getsockname(ends[0], (void *)&address, &address_bytes));
	if (family == AF_INET)
		printf("port %d\n", ntohs(((struct sockaddr_in *)&address)->sin_port));
}

static void open_tcp_listener(void)
{
	open_listener(AF_INET);
}

static void connect_to_listener(void)
{
	must(connect(ends[1], (void *)&address, address_bytes));
}

/* The waiter is the client. */
static void open_connection(int family)
{
	open_listener(family);
	connect_to_listener();
	int client = ends[1];
	ends[1] = (int)must(accept(ends[0], NULL, NULL));
	ends[0] = client;
}

static void open_tcp(void)
{
	open_connection(AF_INET);
}

static void open_unix(void)
{
	open_connection(AF_UNIX);
}

static void open_locked_file(void)
{
	for (int i = 0; i < 2; i++)
		ends[i] = (int)must(open("locked", O_RDWR | O_CREAT, 0600));
	must(flock(ends[1], LOCK_EX));
}

static void make_fifo(void)
{
	must(mkfifo("fifo", 0600));
}

static void open_semaphore(void)
{
	word = (uint32_t)must(semget(IPC_PRIVATE, 1, 0600));
}

static void open_fault_handler(void)
{
	ends[0] = (int)must(syscall(SYS_userfaultfd, 0));
	page = mmap(NULL, PAGE_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	must(ioctl(ends[0], UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	must(ioctl(ends[0], UFFDIO_REGISTER,
	           &(struct uffdio_register){
			   { (uintptr_t)page, (size_t)getpagesize() }, UFFDIO_REGISTER_MODE_MISSING, 0 }));
}

static void wait_in_read(void)
{
	char bytes[sizeof(struct uffd_msg)];
	must(read(ends[0], bytes, sizeof(bytes)));
}

static void wait_in_recv(void)
{
	must(recv(ends[0], &(char){ 0 }, 1, 0));
}

static void wait_in_accept(void)
{
	must(accept(ends[0], NULL, NULL));
}

static void wait_in_poll(void)
{
	must(poll(&(struct pollfd){ ends[0], POLLIN, 0 }, 1, -1));
}

/* Waits as PostgreSQL does for a latch or a client. */
static void wait_in_epoll(void)
{
	sigset_t urgent;
	sigemptyset(&urgent);
	sigaddset(&urgent, SIGURG);
	pthread_sigmask(SIG_BLOCK, &urgent, NULL);
	int epoll = epoll_create1(0);
	struct epoll_event event = { .events = EPOLLIN };
	must(epoll_ctl(epoll, EPOLL_CTL_ADD, signalfd(-1, &urgent, 0), &event));
	must(epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &event));
	must(epoll_wait(epoll, &event, 1, -1));
}

static void wait_in_futex(void)
{
	syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL);
}

static void wait_in_sleep(void)
{
	sleep_us(100000000);
}

static void wait_in_flock(void)
{
	must(flock(ends[0], LOCK_EX));
}

static void wait_in_open(void)
{
	must(open("fifo", O_RDONLY));
}

static void wait_in_semop(void)
{
	must(semop((int)word, &(struct sembuf){ 0, -1, 0 }, 1));
	semctl((int)word, 0, IPC_RMID);
}

static void wait_for_fault(void)
{
	wait_in_read();
	must(ioctl(ends[0], UFFDIO_ZEROPAGE,
	           &(struct uffdio_zeropage){ { (uintptr_t)page, (size_t)getpagesize() }, 0, 0 }));
}

static int exit_when_awaited(void *unused)
{
	prctl(PR_SET_NAME, "child");
	await_blocking(waiter_tid);
	_exit(unused != NULL);
}

static void wait_for_child(void)
{
	pid_t child = (pid_t)must(fork());
	if (!child)
		exit_when_awaited(NULL);
	waitpid(child, NULL, 0);
}

static void wait_in_vfork(void)
{
	static _Alignas(16) char stack[65536];
	must(clone(exit_when_awaited, stack + sizeof(stack), CLONE_VFORK | SIGCHLD, NULL));
}

FRAME void wake_by_write(void)
{
	must(write(ends[1], &(uint64_t){ 1 }, sizeof(uint64_t)));
}

/* The waiter keeps its pipe, but the descriptor's number now stands for another file. */
static void wake_after_reuse(void)
{
	must(dup2((int)must(open("decoy", O_RDWR | O_CREAT, 0600)), ends[0]));
	wake_by_write();
}

static void wake_by_futex(void)
{
	word = 1;
	syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
}

static void wake_by_signal(void)
{
	must(tgkill(getpid(), waiter_tid, SIGURG));
}

static void wake_by_unlock(void)
{
	must(flock(ends[1], LOCK_UN));
}

static void wake_by_open(void)
{
	must(open("fifo", O_WRONLY));
}

static void wake_by_semop(void)
{
	must(semop((int)word, &(struct sembuf){ 0, 1, 0 }, 1));
}

static void wake_by_fault(void)
{
	word = *(volatile uint8_t *)page;
}

static const struct scene {
	const char *name;
	void (*prepare)(void);
	void (*wait)(void);
	/* NULL if a child of the waiter ends the wait. */
	void (*wake)(void);
} scenes[] = {
	{ "futex", do_nothing, wait_in_futex, wake_by_futex },
	{ "pipe", open_pipe, wait_in_read, wake_by_write },
	{ "reused", open_pipe, wait_in_read, wake_after_reuse },
	{ "eventfd", open_eventfd, wait_in_read, wake_by_write },
	{ "unix", open_unix, wait_in_recv, wake_by_write },
	{ "tcp", open_tcp, wait_in_recv, wake_by_write },
	{ "poll", open_tcp, wait_in_poll, wake_by_write },
	{ "epoll", open_tcp, wait_in_epoll, wake_by_write },
	{ "accept", open_tcp_listener, wait_in_accept, connect_to_listener },
	{ "latch", open_pipe, wait_in_epoll, wake_by_signal },
	{ "signal", do_nothing, wait_in_sleep, wake_by_signal },
	{ "flock", open_locked_file, wait_in_flock, wake_by_unlock },
	{ "fifo", make_fifo, wait_in_open, wake_by_open },
	{ "semaphore", open_semaphore, wait_in_semop, wake_by_semop },
	{ "fault", open_fault_handler, wait_for_fault, wake_by_fault },
	{ "parent", do_nothing, wait_for_child, NULL },
	{ "vfork", do_nothing, wait_in_vfork, NULL },
};

static void *run_waiter(void *argument)
{
	const struct scene *scene = argument;
	prctl(PR_SET_NAME, scene->name);
	waiter_tid = gettid();
	scene->wait();
	return NULL;
}

static void ignore_signal(__attribute__((unused)) int number)
{
}

int main(int argument_count, char **arguments)
{
	must(chdir(arguments[argument_count - 1]));
	prctl(PR_SET_NAME, "waker");
	sigaction(SIGURG, &(struct sigaction){ .sa_handler = ignore_signal }, NULL);
	for (const struct scene *scene = scenes; scene < scenes + sizeof(scenes) / sizeof(*scenes); scene++) {
		scene->prepare();
		waiter_tid = 0;
		pthread_t waiter;
		pthread_create(&waiter, NULL, run_waiter, (void *)scene);
		while (!waiter_tid)
			sleep_us(1000);
		if (scene->wake) {
			await_blocking(waiter_tid);
			scene->wake();
		}
		pthread_join(waiter, NULL);
	}
	return 0;
}
