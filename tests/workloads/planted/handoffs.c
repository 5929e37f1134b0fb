/* Scenarios in which every request waits for work on other threads of its process, and that work is sometimes slow. */
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "planted.h"

#define JOBS_PER_REQUEST 6
#define RETRY_NS 2000000

static atomic_bool is_slow_step;

FRAME void resolve_contacts(void)
{
	spin_us(schedule.stall_us);
}

FRAME void integrate(void)
{
	spin_us(150);
}

FRAME void step_physics(void)
{
	if (is_slow_step)
		resolve_contacts();
	integrate();
}

/* A pool of workers. A request submits jobs, and waits on a condition variable until all of them have run. */
static struct {
	pthread_mutex_t mutex;
	pthread_cond_t has_jobs;
	pthread_cond_t is_idle;
	void (*jobs[JOBS_PER_REQUEST])(void);
	unsigned queued_count;
	unsigned unfinished_count;
	/* The request waits with a short timeout, again and again. */
	bool retries;
} pool = { .mutex = PTHREAD_MUTEX_INITIALIZER,
	   .has_jobs = PTHREAD_COND_INITIALIZER,
	   .is_idle = PTHREAD_COND_INITIALIZER };

FRAME void run_job(void (*job)(void))
{
	job();
}

FRAME void run_worker(void)
{
	pthread_mutex_lock(&pool.mutex);
	for (;;) {
		while (pool.queued_count == 0)
			pthread_cond_wait(&pool.has_jobs, &pool.mutex);
		void (*job)(void) = pool.jobs[--pool.queued_count];
		pthread_mutex_unlock(&pool.mutex);
		run_job(job);
		pthread_mutex_lock(&pool.mutex);
		if (--pool.unfinished_count == 0)
			pthread_cond_signal(&pool.is_idle);
	}
}

static void wait_briefly(void)
{
	struct timespec deadline;
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += (deadline.tv_nsec + RETRY_NS) / 1000000000;
	deadline.tv_nsec = (deadline.tv_nsec + RETRY_NS) % 1000000000;
	pthread_cond_timedwait(&pool.is_idle, &pool.mutex, &deadline); /* NOLINT: the caller has the loop. */
}

FRAME void run_jobs(void (*const *jobs)(void), unsigned count)
{
	pthread_mutex_lock(&pool.mutex);
	for (unsigned i = 0; i < count; i++)
		pool.jobs[i] = jobs[i];
	pool.queued_count = pool.unfinished_count = count;
	pthread_cond_broadcast(&pool.has_jobs);
	while (pool.unfinished_count > 0) {
		if (pool.retries)
			wait_briefly();
		else
			pthread_cond_wait(&pool.is_idle, &pool.mutex);
	}
	pthread_mutex_unlock(&pool.mutex);
}

FRAME void submit_physics(bool is_slow)
{
	is_slow_step = is_slow;
	run_jobs((void (*[])(void)){ step_physics }, 1);
}

static void condition_variable(void)
{
	start_thread("physics", run_worker);
	run_requests(submit_physics);
}

static void timed_wait(void)
{
	pool.retries = true;
	condition_variable();
}

FRAME void animate(void)
{
	spin_us(80);
}

FRAME void plan_routes(void)
{
	spin_us(schedule.stall_us);
}

FRAME void load_texture(void)
{
	touch_new_pages();
}

FRAME void emit_sparks(void)
{
	spin_us(schedule.stall_us);
}

FRAME void submit_frame(bool is_slow)
{
	static void (*const slow_jobs[])(void) = { plan_routes, load_texture, emit_sparks };
	static unsigned slow_count;
	void (*jobs[JOBS_PER_REQUEST])(void);
	for (unsigned i = 0; i < JOBS_PER_REQUEST; i++)
		jobs[i] = animate;
	if (is_slow) {
		jobs[slow_count % JOBS_PER_REQUEST] = slow_jobs[slow_count % 3];
		slow_count++;
	}
	run_jobs(jobs, JOBS_PER_REQUEST);
}

/* Three different slow jobs take turns. */
static void job_system(void)
{
	for (int i = 0; i < 3; i++)
		start_thread("worker", run_worker);
	run_requests(submit_frame);
}

static void job_system_timed_wait(void)
{
	pool.retries = true;
	job_system();
}

static pthread_barrier_t step_begins, step_ends;

FRAME void take_steps(void (*step)(void))
{
	for (;;) {
		pthread_barrier_wait(&step_begins);
		step();
		pthread_barrier_wait(&step_ends);
	}
}

static void run_physics_steps(void)
{
	take_steps(step_physics);
}

static void run_animation_steps(void)
{
	take_steps(animate);
}

FRAME void step_together(bool is_slow)
{
	is_slow_step = is_slow;
	pthread_barrier_wait(&step_begins);
	pthread_barrier_wait(&step_ends);
}

static void barrier(void)
{
	pthread_barrier_init(&step_begins, NULL, 4);
	pthread_barrier_init(&step_ends, NULL, 4);
	start_thread("animation", run_animation_steps);
	start_thread("physics", run_physics_steps);
	start_thread("animation", run_animation_steps);
	run_requests(step_together);
}

static sem_t physics_may_run, culling_may_run, drawing_may_run, frame_is_drawn;

FRAME void run_stage(sem_t *input, void (*work)(void), sem_t *output)
{
	for (;;) {
		sem_wait(input);
		work();
		sem_post(output);
	}
}

static void run_physics_stage(void)
{
	run_stage(&physics_may_run, step_physics, &culling_may_run);
}

static void run_culling_stage(void)
{
	run_stage(&culling_may_run, animate, &drawing_may_run);
}

static void run_drawing_stage(void)
{
	run_stage(&drawing_may_run, animate, &frame_is_drawn);
}

FRAME void run_stages(bool is_slow)
{
	is_slow_step = is_slow;
	sem_post(&physics_may_run);
	sem_wait(&frame_is_drawn);
}

/* The request is woken by the last of three stages, and the first stage is the slow one. */
static void semaphore_chain(void)
{
	sem_init(&physics_may_run, 0, 0);
	sem_init(&culling_may_run, 0, 0);
	sem_init(&drawing_may_run, 0, 0);
	sem_init(&frame_is_drawn, 0, 0);
	start_thread("physics", run_physics_stage);
	start_thread("culling", run_culling_stage);
	start_thread("drawing", run_drawing_stage);
	run_requests(run_stages);
}

FRAME void fork_and_join(bool is_slow)
{
	is_slow_step = is_slow;
	pthread_t physics = start_thread("physics", step_physics), animation = start_thread("animation", animate);
	pthread_join(animation, NULL);
	pthread_join(physics, NULL);
}

static void thread_join(void)
{
	run_requests(fork_and_join);
}

static int work_event, result_event, result_poll;

FRAME void serve_events(void)
{
	for (eventfd_t count; eventfd_read(work_event, &count) == 0;) {
		step_physics();
		CHECK(eventfd_write(result_event, 1) == 0);
	}
}

FRAME void poll_for_result(bool is_slow)
{
	is_slow_step = is_slow;
	CHECK(eventfd_write(work_event, 1) == 0);
	struct epoll_event event;
	while (epoll_wait(result_poll, &event, 1, -1) != 1)
		continue;
	eventfd_t count;
	CHECK(eventfd_read(result_event, &count) == 0);
}

static void eventfd_epoll(void)
{
	work_event = eventfd(0, 0);
	result_event = eventfd(0, 0);
	result_poll = epoll_create1(0);
	CHECK(epoll_ctl(result_poll, EPOLL_CTL_ADD, result_event, &(struct epoll_event){ .events = EPOLLIN }) == 0);
	start_thread("physics", serve_events);
	run_requests(poll_for_result);
}

const struct scenario HANDOFF_SCENARIOS[] = {
	{ "condition_variable", condition_variable },
	{ "timed_wait", timed_wait },
	{ "job_system", job_system },
	{ "job_system_timed_wait", job_system_timed_wait },
	{ "barrier", barrier },
	{ "semaphore_chain", semaphore_chain },
	{ "thread_join", thread_join },
	{ "eventfd_epoll", eventfd_epoll },
	{ 0 },
};
