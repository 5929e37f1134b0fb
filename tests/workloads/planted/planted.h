/*
 * What the scenarios of `planted` share. In each scenario, most instances of the span "request" are fast, and a few
 * are stalled for one known reason. tests/support/planted_cases.c lists the root cause of each scenario.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <unistd.h>

#include "../workload.h"
#include "spperf.h"

/* Ends the program unless the condition holds, so that a broken scenario is not mistaken for a wrong answer. */
#define CHECK(condition) ((condition) ? (void)0 : fail_check(#condition))

struct scenario {
	const char *name;
	void (*run)(void);
};

/* Each of these tables ends with an entry that has no name. */
extern const struct scenario LOCK_SCENARIOS[], HANDOFF_SCENARIOS[], PROCESS_SCENARIOS[], ASYNC_SCENARIOS[],
	RESOURCE_SCENARIOS[];

struct schedule {
	uint64_t stall_us;
	/* The time without a stall that precedes and follows each stall. */
	uint64_t gap_us;
	unsigned stall_count;
};

extern struct schedule schedule;

__attribute__((noreturn)) void fail_check(const char *condition);

/* The process is killed when the thread that started it exits. */
pid_t start_process(const char *name, void (*run)(void));
pthread_t start_thread(const char *name, void (*run)(void));
void name_thread(const char *name);

/* Prints "ready", and waits until the file "go" exists, which the test creates once it is recording. */
void await_start(void);

/*
 * The next three functions call await_start(), and return at the end of the schedule.
 *
 * This one calls `step` about once a millisecond, and passes true when a stall is due.
 */
void follow_schedule(void (*step)(bool is_slow));

/* Like follow_schedule(), with a span around each call. */
void run_requests(void (*request)(bool is_slow));

/* Runs requests on `thread_count` threads, while another thread or process causes the stalls with cause_stalls(). */
void run_victims(void (*request)(void), unsigned thread_count);

/* Waits for the start, and then calls `stall` whenever a stall is due. */
void cause_stalls(void (*stall)(void));

/* A step of follow_schedule() calls this while a stall goes on that an earlier step began. */
void restart_gap(void);

/* When a schedule that starts now will end, on the monotonic clock. */
uint64_t schedule_end_us(void);

/* Takes page faults for the length of a stall. */
void touch_new_pages(void);

/* Creates the file that write_journal() writes to. Its name contains "journal". */
void open_journal(void);

/* Writes to the disk and waits for it, for the length of a stall. */
void write_journal(void);

static inline void send_byte(int fd, char byte)
{
	CHECK(write(fd, &byte, 1) == 1);
}

static inline char receive_byte(int fd)
{
	char byte;
	CHECK(read(fd, &byte, 1) == 1);
	return byte;
}
