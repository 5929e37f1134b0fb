#include "tests/support/server_cases.h"

#include <signal.h>

#include "base/clock.h"
#include "tests/support/profile.h"

#define ORDINARY_CONNECTIONS 4
#define WARM_UP_MS 150
/* The pauses after an ordinary request and after a planted cause, which lasts for about STALL_MS. */
#define PAUSE_MS 4
#define GAP_MS 80
#define STALL_MS 40

static struct server start_full_redis(void)
{
	struct server redis = start_redis();
	send_one_request(&REDIS_WIRE, redis.port, "DEBUG POPULATE 150000");
	return redis;
}

/* clang-format off */
#define STEP(request_text, pause) { .request = { .text = (request_text) }, .pause_ms = (pause) }
#define GET(path, pause) { { STEP(path "?token=" WIRE_SECRET, pause) } }
#define SELL "UPDATE shop.stock SET sold = sold + 1 WHERE note = "
#define SELL_TAG "UPDATE shop.stock SET sold = sold + ? WHERE note = ?"
#define COMPUTES(function_name) { .kind = "cpu", .function = (function_name) }

const struct server_case SERVER_CASES[] = {
	{
		.name = "nginx",
		.start = start_nginx,
		.ordinary = GET("/stock", PAUSE_MS),
		.planted = GET("/catalog", GAP_MS),
		.tag = "GET /stock",
		.root = COMPUTES("deflate"),
		.stalls_others = true,
	},
	{
		.name = "redis",
		.start = start_full_redis,
		.ordinary = { { STEP("SET " WIRE_SECRET " " WIRE_SECRET, PAUSE_MS),
		                STEP("GET " WIRE_SECRET, PAUSE_MS) } },
		.planted = { { STEP("KEYS " WIRE_SECRET "*", GAP_MS) } },
		.tag = "SET",
		.root = COMPUTES("keysCommand"),
		.stalls_others = true,
	},
	{
		/* A session is idle in a transaction that has locked the row. */
		.name = "postgresql",
		.start = start_postgres_shop,
		.ordinary = { { STEP(SELL "'" WIRE_SECRET "'", PAUSE_MS), { { SELL "$1", WIRE_SECRET }, PAUSE_MS } } },
		.planted = { { STEP("BEGIN", 0), STEP("UPDATE shop.stock SET reserved = 1", STALL_MS),
		               STEP("COMMIT", GAP_MS) } },
		.tag = SELL_TAG,
		.root = { .last_tag = "SET reserved" },
		.stalls_others = true,
	},
	{
		/* A slow statement has locked the row. */
		.name = "mariadb",
		.start = start_mariadb,
		.ordinary = { { STEP(SELL "'" WIRE_SECRET "'", PAUSE_MS),
		                STEP("SELECT note FROM shop.stock", PAUSE_MS) } },
		.planted = { { STEP("UPDATE shop.stock SET reserved = BENCHMARK(80000, MD5(note))", GAP_MS) } },
		.tag = SELL_TAG,
		.root = COMPUTES("Item_func_benchmark::val_int"),
		.stalls_others = true,
	},
	{
		/* The worker closes each connection after one reply, so requests queue before they are accepted. */
		.name = "gunicorn",
		.start = start_gunicorn,
		.ordinary = GET("/stock", PAUSE_MS),
		.planted = GET("/login", GAP_MS),
		.tag = "GET /stock",
		.root = COMPUTES("serve_path"),
		.stalls_others = true,
	},
	{
		.name = "node",
		.start = start_node,
		.ordinary = GET("/stock", PAUSE_MS),
		.planted = GET("/login", GAP_MS),
		.tag = "GET /stock",
		.root = COMPUTES("handleRequest"),
		.stalls_others = true,
	},
	{
		.name = "go",
		.start = start_go_server,
		.ordinary = GET("/stock", 2 * PAUSE_MS),
		.planted = GET("/login", GAP_MS),
		.tag = "GET /stock",
		.root = COMPUTES("main.hashPassword"),
	},
	{
		/* One worker of gunicorn waits for the procedure, and the other for the row that it has locked. */
		.name = "three_tiers",
		.start = start_three_tiers,
		.ordinary = GET("/shop/stock", PAUSE_MS),
		.planted = GET("/shop/recount", GAP_MS),
		.tag = "GET /shop/stock",
		.root = { .thread = "server", .kind = "cpu", .function = "ExecuteCallStmt" },
	},
	{ 0 },
};
/* clang-format on */

const struct server_case *find_server_case(const char *name)
{
	const struct server_case *found = SERVER_CASES;
	while (found->name && strcmp(found->name, name) != 0)
		found++;
	assert_non_null(found->name);
	return found;
}

static struct child start_why(const char *recording, const struct server *server)
{
	const char *pids = text_of("%d", server->pid);
	for (size_t i = 0; i < COUNT_OF(server->backend_pids) && server->backend_pids[i]; i++)
		pids = text_of("%s,%d", pids, server->backend_pids[i]);
	struct child why = start("spperf why --json -d 10m -o %s -p %s", recording, pids);
	await_output(&why, "Recording ");
	return why;
}

static yajl_val requests_of(const char *recording, const struct server *server)
{
	const char *selection = server->backend_pids[0] ? text_of("--pid %d", server->worker_pid) : "";
	const char *text = run_ok("spperf spans --json %s %s", selection, recording).out;
	yajl_val row = json_find(json_parse(text), "spans", "name", text_of("%s request", server->protocol->name));
	if (!row)
		fail_msg("there is no %s request in %.500s", server->protocol->name, text);
	return row;
}

struct server_run run_server_case(const struct server_case *server_case, unsigned duration_ms)
{
	struct server server = server_case->start();
	AUTO(load_client_free) struct load_client *client = load_client_create(server.protocol, server.port);
	pid_t planted_pid = load_client_connect(client, &server_case->planted);
	for (int i = 0; i < ORDINARY_CONNECTIONS; i++)
		load_client_connect(client, &server_case->ordinary);
	load_client_run(client, WARM_UP_MS);

	struct server_run result = { .recording = fresh_recording_path() };
	struct child why = start_why(result.recording, &server);
	result.client = load_client_run(client, duration_ms);
	struct outcome outcome = stop(&why, SIGINT);
	if (outcome.status != 0)
		fail_msg("spperf why exited with %d: %s", outcome.status, outcome.err);
	result.explanation = json_parse(outcome.out);
	result.messages = outcome.err;
	result.requests = requests_of(result.recording, &server);
	result.planted_rounds = load_client_rounds(client, 0);
	for (int i = 1; i <= ORDINARY_CONNECTIONS; i++)
		result.ordinary_rounds += load_client_rounds(client, i);

	struct truth truth = { .roots = { server_case->root }, .skips_waits_for_cpu = true };
	if (!server_case->root.thread)
		truth.roots[0].pid = planted_pid ? planted_pid : server.worker_pid;
	result.judgement = judge_explanation(result.explanation, &truth);
	return result;
}

double allowed_difference_ns(uint64_t client_ns)
{
	return MAX(0.1 * (double)client_ns, 200.0 * NS_PER_US);
}
