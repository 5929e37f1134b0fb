#include <semaphore.h>
#include <stdatomic.h>

#include "base/work_queue.h"
#include "tests/support/process.h"

/* A job that blocks until its gate is opened. */
struct gated_job {
	sem_t gate;
	atomic_bool has_started;
	atomic_bool has_finished;
	atomic_bool is_released;
};

static void run_job(void *context)
{
	struct gated_job *job = context;
	job->has_started = true;
	sem_wait(&job->gate);
}

static void finish_job(void *context)
{
	((struct gated_job *)context)->has_finished = true;
}

static void release_job(void *context)
{
	((struct gated_job *)context)->is_released = true;
}

static struct gated_job *add_job(struct work_queue *queue, uint64_t key, bool is_open)
{
	struct gated_job *job = keep(NEW(struct gated_job));
	sem_init(&job->gate, 0, is_open);
	work_queue_add(queue, (struct job){ job, key, run_job, finish_job, release_job });
	return job;
}

static void await_flag(const atomic_bool *flag)
{
	for (int tries = 0; !*flag; tries++, sleep_ms(1))
		assert_true(tries < 60000);
}

TEST(a_blocked_job_holds_back_only_the_jobs_with_its_key)
{
	struct work_queue *queue = work_queue_create("test");
	assert_ok(work_queue_start(queue));
	struct gated_job *blocked = add_job(queue, 1, false), *behind = add_job(queue, 1, true);
	for (uint64_t key = 2; key < 10; key++)
		await_flag(&add_job(queue, key, true)->has_finished);
	assert_false(behind->has_started);
	sem_post(&blocked->gate);
	await_flag(&behind->has_finished);
	assert_true(blocked->has_finished);
	work_queue_free(queue);
}

TEST(freeing_does_not_wait_for_a_blocked_job_which_then_never_finishes)
{
	struct work_queue *queue = work_queue_create("test");
	assert_ok(work_queue_start(queue));
	struct gated_job *blocked = add_job(queue, 1, false), *behind = add_job(queue, 1, true);
	await_flag(&blocked->has_started);
	work_queue_free(queue);
	assert_true(behind->is_released && !behind->has_started);
	assert_false(blocked->is_released);
	sem_post(&blocked->gate);
	await_flag(&blocked->is_released);
	assert_false(blocked->has_finished);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_blocked_job_holds_back_only_the_jobs_with_its_key),
		cmocka_unit_test(freeing_does_not_wait_for_a_blocked_job_which_then_never_finishes),
	};
	return RUN_TESTS(tests);
}
