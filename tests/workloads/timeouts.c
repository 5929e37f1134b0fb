/*
 * Waits that timers and disks end. All threads share one CPU with the thread "bystander", which those interrupts find
 * running in user code, in a system call or in a page fault.
 *
 *	timeouts timers       "sleeper", "locker", "poller", "receiver" and "alarmed" each time out ROUND_COUNT times
 *	timeouts disk FILE    "faulter" reads FILE through a mapping, with none of it in the page cache
 *	timeouts retries      with no bystander: ROUND_COUNT times, "retrier" times out in 11 tries of 200 us, and
 *	                      the main thread then ends its next try
 *	timeouts move         with no bystander: "mover" keeps "moved" from a CPU for 20 ms, and sends it to another
 */
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "workload.h"

#define ROUND_COUNT 20
#define TRY_COUNT 12
#define FILE_BYTES (2 << 20)

static _Atomic uint32_t word, last_word;
static _Atomic bool is_finished;
static int sockets[2];

static void *run_bystander(void *unused)
{
	prctl(PR_SET_NAME, "bystander");
	char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (;;) {
		burn(2000);
		syscall(SYS_futex, &(uint32_t){ 0 }, FUTEX_WAKE_PRIVATE, 1);
		*(volatile char *)page = 1;
		madvise(page, 1, MADV_DONTNEED);
	}
	return unused;
}

static void time_out_once(const char *name, const sigset_t *alarm_set)
{
	if (strcmp(name, "sleeper") == 0) {
		sleep_us(2000);
	} else if (strcmp(name, "locker") == 0) {
		syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){ 0, 2000000 });
	} else if (strcmp(name, "poller") == 0) {
		poll(&(struct pollfd){ sockets[0], POLLIN, 0 }, 1, 2);
	} else if (strcmp(name, "receiver") == 0) {
		recv(sockets[0], &(char){ 0 }, 1, 0);
	} else {
		setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 4000 }, NULL);
		sigwaitinfo(alarm_set, NULL);
	}
}

static sigset_t block_alarm(void)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGALRM);
	pthread_sigmask(SIG_BLOCK, &set, NULL);
	return set;
}

static void *run_timeouts(void *name)
{
	prctl(PR_SET_NAME, name);
	sigset_t alarm_set = block_alarm();
	for (int round = 0; round < ROUND_COUNT; round++)
		time_out_once(name, &alarm_set);
	return NULL;
}

static void play_timers(void)
{
	char *names[] = { "sleeper", "locker", "poller", "receiver", "alarmed" };
	pthread_t threads[5];
	socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
	/* This timeout uses the timer wheel, and the others use high-resolution timers. */
	setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ 0, 2000 }, sizeof(struct timeval));
	for (int i = 0; i < 5; i++)
		pthread_create(&threads[i], NULL, run_timeouts, names[i]);
	for (int i = 0; i < 5; i++)
		pthread_join(threads[i], NULL);
}

static void play_disk(const char *path)
{
	static char bytes[FILE_BYTES];
	prctl(PR_SET_NAME, "faulter");
	int fd = open(path, O_RDWR | O_CREAT, 0600);
	memset(bytes, 1, sizeof(bytes));
	if (write(fd, bytes, sizeof(bytes)) != sizeof(bytes) || fsync(fd) != 0)
		abort();
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	char *mapped = mmap(NULL, FILE_BYTES, PROT_READ, MAP_SHARED, fd, 0);
	madvise(mapped, FILE_BYTES, MADV_RANDOM);
	for (size_t offset = 0; offset < FILE_BYTES; offset += 16384)
		word += ((volatile uint8_t *)mapped)[offset];
}

FRAME void try_futex(void *futex, long timeout_us)
{
	syscall(SYS_futex, futex, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){ 0, timeout_us * 1000 });
}

/* The last try is on another futex, so that the main thread can end that one and no other. */
static void *run_retrier(void *unused)
{
	prctl(PR_SET_NAME, "retrier");
	for (int try = 1; try <= ROUND_COUNT * TRY_COUNT; try++)
		try_futex(try % TRY_COUNT ? &word : &last_word, try % TRY_COUNT ? 200 : 900000);
	is_finished = true;
	return unused;
}

static void play_retries(void)
{
	pthread_t retrier;
	pthread_create(&retrier, NULL, run_retrier, NULL);
	/* This keeps the main thread from preempting the retrier just before it blocks. */
	sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });
	while (!is_finished) {
		sleep_us(200);
		syscall(SYS_futex, &last_word, FUTEX_WAKE_PRIVATE, 1);
	}
	pthread_join(retrier, NULL);
}

static void *run_moved(void *unused)
{
	prctl(PR_SET_NAME, "moved");
	while (!is_finished)
		word++;
	return unused;
}

/* The main thread never leaves its CPU between the start of the other thread's wait and the end. */
static void play_move(const cpu_set_t *all_cpus, const cpu_set_t *own_cpu)
{
	cpu_set_t other_cpus;
	CPU_XOR(&other_cpus, all_cpus, own_cpu);
	pthread_t moved;
	pthread_create(&moved, NULL, run_moved, NULL);
	prctl(PR_SET_NAME, "mover");
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }) != 0)
		abort();
	for (int round = 0; round < 3; round++) {
		pthread_setaffinity_np(moved, sizeof(*own_cpu), own_cpu);
		for (uint32_t before = word; word == before;)
			sleep_us(1000);
		spin_us(20000);
		pthread_setaffinity_np(moved, sizeof(other_cpus), &other_cpus);
		uint64_t end_us = clock_us(CLOCK_MONOTONIC) + 50000;
		for (uint32_t before = word; word == before && clock_us(CLOCK_MONOTONIC) < end_us;)
			;
	}
	is_finished = true;
	pthread_join(moved, NULL);
}

int main(int argument_count, char **arguments)
{
	cpu_set_t all_cpus, cpus;
	sched_getaffinity(0, sizeof(all_cpus), &all_cpus);
	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
	if (strcmp(arguments[1], "retries") == 0) {
		play_retries();
		return 0;
	}
	if (strcmp(arguments[1], "move") == 0) {
		play_move(&all_cpus, &cpus);
		return 0;
	}
	block_alarm();
	pthread_create(&(pthread_t){ 0 }, NULL, run_bystander, NULL);
	if (argument_count > 2)
		play_disk(arguments[2]);
	else
		play_timers();
	return 0;
}
