/*
 * Scenarios in which requests wait for a lock that the thread or process "janitor" holds. The janitor does other work
 * just before it takes the lock and just before it releases it, and neither of those is the cause.
 */
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/file.h>

#include "planted.h"

static pthread_mutex_t table_mutex = PTHREAD_MUTEX_INITIALIZER, log_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table_rwlock = PTHREAD_RWLOCK_INITIALIZER;
static atomic_bool table_flag;
/* Each process opens the file itself, because flock() locks belong to the open file. */
static int lock_fd = -1;

static void lock_mutex(void)
{
	pthread_mutex_lock(&table_mutex);
}

static void unlock_mutex(void)
{
	pthread_mutex_unlock(&table_mutex);
}

static void lock_to_read(void)
{
	pthread_rwlock_rdlock(&table_rwlock);
}

static void lock_to_write(void)
{
	pthread_rwlock_wrlock(&table_rwlock);
}

static void unlock_rwlock(void)
{
	pthread_rwlock_unlock(&table_rwlock);
}

static void spin_for_flag(void)
{
	while (atomic_exchange(&table_flag, true))
		burn(100);
}

static void clear_flag(void)
{
	table_flag = false;
}

static int lock_file(void)
{
	if (lock_fd < 0)
		lock_fd = open("table.lock", O_RDWR | O_CREAT, 0600);
	return lock_fd;
}

static void take_flock(void)
{
	CHECK(flock(lock_file(), LOCK_EX) == 0);
}

static void release_flock(void)
{
	CHECK(flock(lock_file(), LOCK_UN) == 0);
}

static void take_record_lock(void)
{
	CHECK(fcntl(lock_file(), F_SETLKW, &(struct flock){ .l_type = F_WRLCK }) == 0);
}

static void release_record_lock(void)
{
	CHECK(fcntl(lock_file(), F_SETLK, &(struct flock){ .l_type = F_UNLCK }) == 0);
}

struct lock_type {
	void (*take_for_request)(void);
	void (*take_for_janitor)(void);
	void (*release)(void);
	bool is_between_processes;
};

static const struct lock_type MUTEX = { lock_mutex, lock_mutex, unlock_mutex, false };

static struct lock_type lock;
static void (*work_under_lock)(void);

FRAME void look_up(void)
{
	lock.take_for_request();
	spin_us(20);
	lock.release();
}

FRAME void choose_entries(void)
{
	spin_us(3000);
}

FRAME void update_statistics(void)
{
	spin_us(500);
}

FRAME void maintain_table(void)
{
	choose_entries();
	lock.take_for_janitor();
	work_under_lock();
	update_statistics();
	lock.release();
}

FRAME void run_janitor(void)
{
	cause_stalls(maintain_table);
}

static void contend(struct lock_type type, void (*work)(void), unsigned victim_count)
{
	lock = type;
	work_under_lock = work;
	if (type.is_between_processes)
		start_process("janitor", run_janitor);
	else
		start_thread("janitor", run_janitor);
	run_victims(look_up, victim_count);
}

FRAME void rehash_table(void)
{
	spin_us(schedule.stall_us);
}

FRAME void back_off(void)
{
	sleep_us(schedule.stall_us);
}

static void mutex_compute(void)
{
	contend(MUTEX, rehash_table, 1);
}

static void mutex_sleep(void)
{
	contend(MUTEX, back_off, 1);
}

static void mutex_file_io(void)
{
	open_journal();
	contend(MUTEX, write_journal, 1);
}

/* The janitor wakes only the first of the waiters. Each of the others is woken by a fellow victim. */
static void mutex_convoy(void)
{
	contend(MUTEX, rehash_table, 6);
}

static int rotation_pipe[2], rotating_pipe[2];

FRAME void compress_log(void)
{
	spin_us(schedule.stall_us);
}

FRAME void run_archiver(void)
{
	for (;;) {
		receive_byte(rotation_pipe[0]);
		pthread_mutex_lock(&log_mutex);
		send_byte(rotating_pipe[1], 0);
		compress_log();
		pthread_mutex_unlock(&log_mutex);
	}
}

FRAME void append_to_log(void)
{
	send_byte(rotation_pipe[1], 0);
	receive_byte(rotating_pipe[0]);
	pthread_mutex_lock(&log_mutex);
	pthread_mutex_unlock(&log_mutex);
}

/* The janitor holds the table's mutex while it waits for the log's mutex, which the archiver holds. */
static void mutex_nested(void)
{
	CHECK(pipe(rotation_pipe) == 0 && pipe(rotating_pipe) == 0);
	start_thread("archiver", run_archiver);
	contend(MUTEX, append_to_log, 2);
}

static void rwlock_writer(void)
{
	contend((struct lock_type){ lock_to_read, lock_to_write, unlock_rwlock, false }, rehash_table, 3);
}

static void rwlock_reader(void)
{
	contend((struct lock_type){ lock_to_write, lock_to_read, unlock_rwlock, false }, rehash_table, 2);
}

static void spin_lock(void)
{
	contend((struct lock_type){ spin_for_flag, spin_for_flag, clear_flag, false }, rehash_table, 1);
}

static void file_flock(void)
{
	contend((struct lock_type){ take_flock, take_flock, release_flock, true }, rehash_table, 1);
}

static void file_fcntl(void)
{
	contend((struct lock_type){ take_record_lock, take_record_lock, release_record_lock, true }, back_off, 1);
}

const struct scenario LOCK_SCENARIOS[] = {
	{ "mutex_compute", mutex_compute },
	{ "mutex_sleep", mutex_sleep },
	{ "mutex_file_io", mutex_file_io },
	{ "mutex_convoy", mutex_convoy },
	{ "mutex_nested", mutex_nested },
	{ "rwlock_writer", rwlock_writer },
	{ "rwlock_reader", rwlock_reader },
	{ "spin_lock", spin_lock },
	{ "file_flock", file_flock },
	{ "file_fcntl", file_fcntl },
	{ 0 },
};
