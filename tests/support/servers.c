#include "tests/support/servers.h"

#include <netinet/in.h>
#include <signal.h>
#include <sys/stat.h>

#include "tests/support/postgres.h"

#define NOBODY 65534
#define CATALOG_BYTES 60000

struct running_server {
	struct child child;
	int stop_signal;
};

static ARRAY(struct running_server) running;

static void stop_later(struct child child, int stop_signal)
{
	arrput(running, ((struct running_server){ child, stop_signal }));
}

int stop_servers(void **state)
{
	(void)state;
	while (arrlen(running)) {
		struct running_server server = arrpop(running);
		stop(&server.child, server.stop_signal);
	}
	return 0;
}

uint16_t free_port(void)
{
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	assert_int_equal(bind(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	assert_int_equal(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) }), 0);
	return ntohs(address.sin_port);
}

static const char *new_directory(const char *name)
{
	require_root();
	static unsigned serial;
	const char *path = scratch_path(text_of("%s-%u", name, serial++));
	assert_int_equal(mkdir(path, 0755), 0);
	assert_int_equal(chown(path, NOBODY, NOBODY), 0);
	return path;
}

static void write_text(const char *directory, const char *name, const char *text)
{
	write_whole_file(text_of("%s/%s", directory, name), text, strlen(text));
}

/*
 * Runs `program`, and waits until it prints `ready`. Anyone on the machine can connect to it, so a server that has a
 * directory for its files runs there as nobody. It gets SIGTERM if the test program is killed.
 */
static struct child launch(const char *directory, const char *program, const char *arguments, const char *ready,
                           int stop_signal)
{
	require_root();
	require_program(program);
	const char *as_nobody =
		directory ? text_of("--reuid %d --regid %d --clear-groups env -C %s", NOBODY, NOBODY, directory) : "";
	struct child child = start("setpriv --pdeathsig TERM %s %s %s", as_nobody, program, arguments);
	stop_later(child, stop_signal);
	await_output(&child, ready);
	return child;
}

/* The pid that follows `prefix` in the log of a server. */
static pid_t logged_pid(const struct child *child, const char *prefix)
{
	const char *log = read_whole_file(child->err_path, NULL);
	assert_contains(log, prefix);
	return (pid_t)strtol(strstr(log, prefix) + strlen(prefix), NULL, 10);
}

/* Random text in four letters has many short matches, and gzip tries them all. */
static const char *catalog_text(void)
{
	char *text = keep(NEW_ARRAY(char, CATALOG_BYTES + 1));
	unsigned short seed[3] = { 1, 2, 3 };
	for (size_t i = 0; i < CATALOG_BYTES; i++)
		text[i] = "acgt"[nrand48(seed) >> 29];
	text[CATALOG_BYTES] = '\0';
	return text;
}

#define NGINX_CONFIGURATION                                                                                            \
	"daemon off; worker_processes 1; pid nginx.pid; error_log stderr notice;\n"                                    \
	"events {}\n"                                                                                                  \
	"http {\n"                                                                                                     \
	"  access_log off; sendfile on; keepalive_requests 1000000000; default_type text/html;\n"                      \
	"  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp;\n"          \
	"  scgi_temp_path temp;\n"                                                                                     \
	"  server {\n"                                                                                                 \
	"    listen 127.0.0.1:%u; root .;\n"                                                                           \
	"    location = /catalog { gzip on; gzip_comp_level 9; }\n"                                                    \
	"    %s\n"                                                                                                     \
	"  }\n"                                                                                                        \
	"}\n"

static struct server launch_nginx(const char *more_locations)
{
	const char *directory = new_directory("nginx");
	uint16_t port = free_port();
	write_text(directory, "nginx.conf", text_of(NGINX_CONFIGURATION, port, more_locations));
	write_text(directory, "stock", text_of("%-600s\n", WIRE_SECRET));
	write_text(directory, "catalog", catalog_text());
	const char *started = "start worker process ";
	struct child master =
		launch(directory, "/usr/sbin/nginx", text_of("-p %s -c nginx.conf", directory), started, SIGTERM);
	return (struct server){ &HTTP_WIRE, port, master.pid, logged_pid(&master, started), { 0 } };
}

struct server start_nginx(void)
{
	return launch_nginx("");
}

struct server start_redis(void)
{
	uint16_t port = free_port();
	const char *directory = new_directory("redis");
	const char *arguments = text_of("--bind 127.0.0.1 --port %u --save '' --enable-debug-command local", port);
	pid_t pid = launch(directory, "redis-server", arguments, "Ready to accept connections", SIGKILL).pid;
	return (struct server){ &REDIS_WIRE, port, pid, pid, { 0 } };
}

#define STOCK_TABLE "CREATE TABLE shop.stock (id integer PRIMARY KEY, sold integer, reserved integer, note text)"
#define STOCK_ROW "INSERT INTO shop.stock VALUES (1, 0, 0, '" WIRE_SECRET "')"

struct server start_postgres_shop(void)
{
	uint16_t port = free_port();
	struct child postmaster = start_postgres_on_port(port);
	stop_later(postmaster, SIGINT);
	send_one_request(&POSTGRES_WIRE, port,
	                 "DROP SCHEMA IF EXISTS shop CASCADE; CREATE SCHEMA shop;" STOCK_TABLE ";" STOCK_ROW ";"
	                 "CREATE PROCEDURE shop.recount_stock(duration_ms integer) LANGUAGE plpgsql AS $$\n"
	                 "DECLARE deadline timestamptz = clock_timestamp() + duration_ms * interval '1 ms';\n"
	                 "BEGIN\n"
	                 "  UPDATE shop.stock SET reserved = 0;\n"
	                 "  WHILE clock_timestamp() < deadline LOOP END LOOP;\n"
	                 "END $$");
	return (struct server){ &POSTGRES_WIRE, port, postmaster.pid, 0, { 0 } };
}

/* Without its grant tables, MariaDB starts in an empty directory, which saves the seconds of mariadb-install-db. */
struct server start_mariadb(void)
{
	uint16_t port = free_port();
	const char *directory = new_directory("mariadb");
	const char *arguments = text_of(
		"--no-defaults --skip-grant-tables --skip-name-resolve --bind-address=127.0.0.1 --port=%u "
		"--datadir=%s --tmpdir=%s --socket=%s/socket --debug-no-sync --aria-pagecache-buffer-size=1M "
		"--key-buffer-size=64K --innodb-buffer-pool-size=8M --innodb-log-file-size=4M "
		"--innodb-log-buffer-size=2M --innodb-data-file-path=ibdata1:4M:autoextend "
		"--innodb-temp-data-file-path=ibtmp1:4M:autoextend --innodb-doublewrite=0 --innodb-flush-method=nosync "
		"--innodb-flush-log-at-trx-commit=0 --innodb-use-native-aio=0 --innodb-stats-persistent=0",
		port, directory, directory, directory);
	pid_t pid = launch(directory, "/usr/sbin/mariadbd", arguments, "ready for connections", SIGKILL).pid;
	send_one_request(&MYSQL_WIRE, port, "CREATE DATABASE shop");
	send_one_request(&MYSQL_WIRE, port, STOCK_TABLE);
	send_one_request(&MYSQL_WIRE, port, STOCK_ROW);
	return (struct server){ &MYSQL_WIRE, port, pid, pid, { 0 } };
}

/* `handler` is Python that defines serve_path(path, query). Each worker prints a line once it has loaded that. */
static struct child launch_gunicorn(const char *address, unsigned worker_count, const char *handler)
{
	const char *directory = new_directory("gunicorn");
	write_text(directory, "shop.py",
	           text_of("%s\n"
	                   "def application(environ, start_response):\n"
	                   "    serve_path(environ['PATH_INFO'], environ['QUERY_STRING'])\n"
	                   "    start_response('200 OK', [('Content-Length', '3')])\n"
	                   "    return [b'ok\\n']\n",
	                   handler));
	write_text(directory, "settings.py",
	           "def post_worker_init(worker):\n"
	           "    print('worker', worker.age, 'is ready', flush=True)\n");
	const char *arguments =
		text_of("--config settings.py --worker-tmp-dir . -b %s -w %u shop", address, worker_count);
	struct child master = launch(directory, "/usr/bin/gunicorn", arguments, "worker 1 is ready", SIGTERM);
	for (unsigned worker = 2; worker <= worker_count; worker++)
		await_output(&master, text_of("worker %u is ready", worker));
	return master;
}

struct server start_gunicorn(void)
{
	uint16_t port = free_port();
	struct child master =
		launch_gunicorn(text_of("127.0.0.1:%u", port), 1,
	                        "import hashlib\n"
	                        "def serve_path(path, query):\n"
	                        "    if path == '/login':\n"
	                        "        hashlib.pbkdf2_hmac('sha256', query.encode(), b'salt', 100000)\n");
	return (struct server){ &HTTP_WIRE, port, master.pid, logged_pid(&master, "Booting worker with pid: "), { 0 } };
}

struct server start_three_tiers(void)
{
	struct server postgres = start_postgres_shop();
	const char *handler =
		text_of("import psycopg2\n"
	                "database = psycopg2.connect(host='127.0.0.1', port=%u, user='test', dbname='postgres')\n"
	                "database.autocommit = True\n"
	                "def serve_path(path, query):\n"
	                "    with database.cursor() as cursor:\n"
	                "        if path == '/recount':\n"
	                "            cursor.execute('CALL shop.recount_stock(40)')\n"
	                "        else:\n"
	                "            cursor.execute('UPDATE shop.stock SET sold = sold + 1, note = %%s', [query])\n",
	                postgres.port);
	const char *path = text_of("%s/socket", new_directory("socket"));
	struct child gunicorn = launch_gunicorn(text_of("unix:%s", path), 2, handler);
	struct server nginx = launch_nginx(text_of("location /shop/ { proxy_pass http://unix:%s:/; }", path));
	nginx.backend_pids[0] = gunicorn.pid;
	nginx.backend_pids[1] = postgres.pid;
	return nginx;
}

struct server start_http_server(const char *program, const char *arguments, uint16_t port, const char *ready)
{
	return (struct server){ &HTTP_WIRE, port, launch(NULL, program, arguments, ready, SIGTERM).pid, 0, { 0 } };
}

struct server start_node(void)
{
	uint16_t port = free_port();
	pid_t pid = launch(NULL, "node", text_of("tests/workloads/servers/shop.mjs %u", port), "ready\n", SIGKILL).pid;
	return (struct server){ &HTTP_WIRE, port, pid, pid, { 0 } };
}

struct server start_go_server(void)
{
	require_program("go");
	uint16_t port = free_port();
	pid_t pid = launch(NULL, built_path("workloads/servers/shop"), text_of("%u", port), "ready\n", SIGKILL).pid;
	return (struct server){ &HTTP_WIRE, port, pid, pid, { 0 } };
}
