/* The planted causes. Each root follows from the design of a workload in tests/workloads/planted, or of a query. */
#include "tests/support/planted.h"

/* clang-format off */
#define COMPUTES(thread_name, function_name) { .thread = (thread_name), .kind = "cpu", .function = (function_name) }
#define SLEEPS(thread_name, function_name) { .thread = (thread_name), .kind = "sleep", .function = (function_name) }
#define WRITES_JOURNAL(thread_name) { .thread = (thread_name), .function = "write_journal", .object = "journal" }
#define SCENARIO(name, through_names, ...) \
	{ name, record_scenario, NULL, { .roots = { __VA_ARGS__ }, .through = (through_names) } }

/* The threads and the callers on the way to the root, which several cases share. */
#define JANITOR "run_janitor cause_stalls maintain_table"
#define PHYSICS "run_thread run_worker run_job take_steps run_stage serve_events step_physics"
#define WORKERS "run_worker run_job"
#define BACKEND "proxy serve_queries serve_signals answer_once answer_query"
#define REQUEST "handle_request build_reply"
#define REDIS "aeMain aeProcessEvents readQueryFromClient processInputBuffer processCommand call"

#define SLOW_JOBS \
	COMPUTES("worker", "plan_routes"), COMPUTES("worker", "load_texture"), COMPUTES("worker", "emit_sparks")
#define RANKER(function) { .roots = { COMPUTES("ranker", function) } }
#define INDEXER { .roots = { COMPUTES("indexer", "sortIndex") } }

#define IDLE_TRANSACTION "UPDATE stock SET reserved = reserved + 1;\n\\sleep :stall_ms ms"
#define IDLE_HOLDER { .roots = { { .last_tag = "SET reserved" } } }
/* clang-format on */

const struct planted_case PLANTED_CASES[] = {
	SCENARIO("mutex_compute", JANITOR, COMPUTES("janitor", "rehash_table")),
	SCENARIO("mutex_sleep", JANITOR, SLEEPS("janitor", "back_off")),
	SCENARIO("mutex_file_io", JANITOR, WRITES_JOURNAL("janitor")),
	SCENARIO("mutex_convoy", JANITOR, COMPUTES("janitor", "rehash_table")),
	SCENARIO("mutex_nested", "janitor run_archiver", COMPUTES("archiver", "compress_log")),
	SCENARIO("rwlock_writer", JANITOR, COMPUTES("janitor", "rehash_table")),
	SCENARIO("rwlock_reader", JANITOR, COMPUTES("janitor", "rehash_table")),
	{ "spin_lock",
	  record_scenario,
	  NULL,
	  { .roots = { COMPUTES("janitor", "rehash_table") }, .through = JANITOR, .spins = true } },
	SCENARIO("file_flock", JANITOR, COMPUTES("janitor", "rehash_table")),
	SCENARIO("file_fcntl", JANITOR, SLEEPS("janitor", "back_off")),

	SCENARIO("condition_variable", PHYSICS, COMPUTES("physics", "resolve_contacts")),
	SCENARIO("timed_wait", PHYSICS, COMPUTES("physics", "resolve_contacts")),
	SCENARIO("job_system", WORKERS, SLOW_JOBS),
	SCENARIO("job_system_timed_wait", WORKERS, SLOW_JOBS),
	SCENARIO("barrier", PHYSICS, COMPUTES("physics", "resolve_contacts")),
	SCENARIO("semaphore_chain", PHYSICS " culling drawing", COMPUTES("physics", "resolve_contacts")),
	SCENARIO("thread_join", PHYSICS, COMPUTES("physics", "resolve_contacts")),
	SCENARIO("eventfd_epoll", PHYSICS, COMPUTES("physics", "resolve_contacts")),

	SCENARIO("pipe", BACKEND, COMPUTES("backend", "scan_table")),
	SCENARIO("unix_socket", BACKEND, SLEEPS("backend", "await_quota")),
	SCENARIO("loopback_tcp", BACKEND, COMPUTES("backend", "scan_table")),
	SCENARIO("tcp_proxy", BACKEND, COMPUTES("backend", "scan_table")),
	SCENARIO("signal", BACKEND, COMPUTES("backend", "scan_table")),
	SCENARIO("child_process", BACKEND, COMPUTES("backend", "scan_table")),
	SCENARIO("shell_pipeline", "sh wc", COMPUTES("md5sum", NULL)),
	{ "outside_peer",
	  record_scenario_with_outsider,
	  "outside_backend",
	  { .roots = { { .thread = "server", .outside_waker = "backend" } } } },

	SCENARIO("async_queue", "run_writer", COMPUTES("writer", "compact_store")),
	SCENARIO("async_backend", "loop run_backend", SLEEPS("backend", "fetch_remote_row")),

	SCENARIO("own_cpu", REQUEST, COMPUTES("server", "compress_reply")),
	SCENARIO("own_sleep", REQUEST, SLEEPS("server", "delay_retry")),
	SCENARIO("own_page_faults", REQUEST, COMPUTES("server", "touch_new_pages")),
	SCENARIO("own_file_io", REQUEST, WRITES_JOURNAL("server")),
	SCENARIO("cpu_hog", NULL, { .thread = "server", .kind = "runqueue", .cpu_holder = "encoder" }),
	{ "outside_cpu_hog",
	  record_scenario_with_outsider,
	  "outside_encoder",
	  { .roots = { { .thread = "server", .kind = "runqueue", .cpu_holder = "encoder" } } } },

	{ "python_gil", record_python, NULL, RANKER("rank_in_one_call") },
	{ "python_gil_convoy", record_python, NULL, RANKER("rank_in_one_call") },
	{ "python_gil_bytecode", record_python, NULL, RANKER("rank_in_bytecode") },
	{ "sqlite_connection", record_python, NULL, { .roots = { COMPUTES("ranker", "sqlite3_step") } } },
	{ "jvm_monitor", record_java, NULL, INDEXER },
	{ "jvm_reentrant_lock", record_java, NULL, INDEXER },

	{ "redis_keys",
	  record_redis,
	  "keys 'absent*'",
	  { .roots = { COMPUTES("redis-server", "keysCommand") }, .through = REDIS } },
	{ "redis_lua",
	  record_redis,
	  "eval \"for i = 1, tonumber(redis.call('get', KEYS[1])) do local x = i * i end\" 1 iterations",
	  { .roots = { COMPUTES("redis-server", "evalGenericCommand") }, .through = REDIS } },

	{ "postgres_row_lock", record_postgres, IDLE_TRANSACTION, IDLE_HOLDER },
	{ "postgres_row_lock_convoy", record_busy_postgres, IDLE_TRANSACTION, IDLE_HOLDER },
	{ "postgres_table_lock_compute",
	  record_busy_postgres,
	  "LOCK TABLE stock;\nCALL recount_stock(:stall_ms);",
	  { .roots = { COMPUTES(NULL, "ExecuteCallStmt") } } },
	{ "postgres_table_lock_sleep",
	  record_postgres,
	  "LOCK TABLE stock;\nSELECT pg_sleep(:stall_ms / 1000.0);",
	  { .roots = { { .function = "pg_sleep" } } } },
	{ 0 },
};
