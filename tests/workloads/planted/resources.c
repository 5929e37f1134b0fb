/* Scenarios in which a request waits for no other thread's work: it needs the CPU, memory, the disk or a timer. */
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "planted.h"

#define PAGE_BYTES 4096
#define REGION_BYTES (8 << 20)
#define JOURNAL_BYTES (4 << 20)

void touch_new_pages(void)
{
	for (uint64_t end_us = clock_us(CLOCK_THREAD_CPUTIME_ID) + schedule.stall_us;
	     clock_us(CLOCK_THREAD_CPUTIME_ID) < end_us;) {
		char *region = mmap(NULL, REGION_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		CHECK(region != MAP_FAILED);
		madvise(region, REGION_BYTES, MADV_NOHUGEPAGE);
		for (size_t offset = 0; offset < REGION_BYTES; offset += PAGE_BYTES)
			((volatile char *)region)[offset] = 1;
		munmap(region, REGION_BYTES);
	}
}

static int journal_fd;
static char *journal_block;

void open_journal(void)
{
	/* Direct I/O keeps the thread waiting for the disk, where buffered writes would keep it copying. */
	journal_fd = open("journal", O_WRONLY | O_CREAT | O_DIRECT, 0600);
	journal_block = aligned_alloc(PAGE_BYTES, JOURNAL_BYTES);
	CHECK(journal_fd >= 0 && journal_block);
	memset(journal_block, 'j', JOURNAL_BYTES);
}

void write_journal(void)
{
	for (uint64_t end_us = clock_us(CLOCK_MONOTONIC) + schedule.stall_us; clock_us(CLOCK_MONOTONIC) < end_us;)
		CHECK(pwrite(journal_fd, journal_block, JOURNAL_BYTES, 0) == JOURNAL_BYTES &&
		      fdatasync(journal_fd) == 0);
}

static void (*slow_work)(void);

FRAME void render_reply(void)
{
	spin_us(200);
}

FRAME void build_reply(bool is_slow)
{
	if (is_slow)
		slow_work();
	render_reply();
}

static void run_alone(void (*work)(void))
{
	slow_work = work;
	run_requests(build_reply);
}

FRAME void compress_reply(void)
{
	spin_us(schedule.stall_us);
}

FRAME void delay_retry(void)
{
	sleep_us(schedule.stall_us);
}

static void own_cpu(void)
{
	run_alone(compress_reply);
}

static void own_sleep(void)
{
	run_alone(delay_retry);
}

static void own_page_faults(void)
{
	run_alone(touch_new_pages);
}

static void own_file_io(void)
{
	open_journal();
	run_alone(write_journal);
}

static void pin_to_last_cpu(void)
{
	cpu_set_t cpus;
	CHECK(sched_getaffinity(0, sizeof(cpus), &cpus) == 0);
	for (int cpu = 0; CPU_COUNT(&cpus) > 1; cpu++)
		CPU_CLR(cpu, &cpus);
	CHECK(sched_setaffinity(0, sizeof(cpus), &cpus) == 0);
}

FRAME void encode_video(void)
{
	spin_us(schedule.stall_us);
}

/* At the highest priority, the hog leaves the requests about 1% of their CPU. */
FRAME void run_hog(void)
{
	pin_to_last_cpu();
	CHECK(setpriority(PRIO_PROCESS, (id_t)gettid(), -20) == 0);
	cause_stalls(encode_video);
}

/* The requests follow each other without a pause, so that the hog always delays one of them. */
static void pinned_requests(void)
{
	pin_to_last_cpu();
	await_start();
	for (uint64_t end_us = schedule_end_us(); clock_us(CLOCK_MONOTONIC) < end_us;) {
		SPPERF_SCOPE("request");
		render_reply();
		sleep_us(1000);
	}
}

static void cpu_hog(void)
{
	start_thread("encoder", run_hog);
	pinned_requests();
}

/* The test starts this process for the scenario "outside_cpu_hog", and does not record it. */
static void outside_encoder(void)
{
	name_thread("encoder");
	say_ready();
	run_hog();
}

const struct scenario RESOURCE_SCENARIOS[] = {
	{ "own_cpu", own_cpu },
	{ "own_sleep", own_sleep },
	{ "own_page_faults", own_page_faults },
	{ "own_file_io", own_file_io },
	{ "cpu_hog", cpu_hog },
	{ "outside_cpu_hog", pinned_requests },
	{ "outside_encoder", outside_encoder },
	{ 0 },
};
