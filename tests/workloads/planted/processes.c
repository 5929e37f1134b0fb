/* Scenarios in which every request waits for another process, which is sometimes slow. */
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "planted.h"

/* md5sum takes about a microsecond for this many bytes. */
#define HASHED_BYTES_PER_US 600

/* The two directions of a connection, as one of its ends sees them. */
struct channel {
	int input;
	int output;
};

static struct channel client, backend;
static void (*slow_work)(void);

FRAME void scan_table(void)
{
	spin_us(schedule.stall_us);
}

FRAME void await_quota(void)
{
	sleep_us(schedule.stall_us);
}

FRAME void format_reply(void)
{
	spin_us(150);
}

FRAME void answer_query(bool is_slow)
{
	if (is_slow)
		slow_work();
	format_reply();
}

FRAME void serve_queries(void)
{
	for (char is_slow; read(backend.input, &is_slow, 1) == 1;) {
		answer_query(is_slow);
		send_byte(backend.output, 0);
	}
}

FRAME void query_backend(bool is_slow)
{
	send_byte(client.output, (char)is_slow);
	receive_byte(client.input);
}

static struct channel channel_of(int socket_fd)
{
	CHECK(socket_fd >= 0);
	return (struct channel){ socket_fd, socket_fd };
}

static void connect_over_tcp(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t length = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	CHECK(bind(listener, (struct sockaddr *)&address, length) == 0 && listen(listener, 1) == 0);
	CHECK(getsockname(listener, (struct sockaddr *)&address, &length) == 0);
	client = channel_of(socket(AF_INET, SOCK_STREAM, 0));
	CHECK(connect(client.output, (struct sockaddr *)&address, length) == 0);
	backend = channel_of(accept(listener, NULL, NULL));
	close(listener);
}

static void run_with_backend(void (*work)(void))
{
	slow_work = work;
	start_process("backend", serve_queries);
	run_requests(query_backend);
}

static void pipes(void)
{
	int queries[2], replies[2];
	CHECK(pipe(queries) == 0 && pipe(replies) == 0);
	client = (struct channel){ replies[0], queries[1] };
	backend = (struct channel){ queries[0], replies[1] };
	run_with_backend(scan_table);
}

static void unix_socket(void)
{
	int ends[2];
	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
	client = channel_of(ends[0]);
	backend = channel_of(ends[1]);
	run_with_backend(await_quota);
}

static void loopback_tcp(void)
{
	connect_over_tcp();
	run_with_backend(scan_table);
}

FRAME void forward_queries(void)
{
	struct channel downstream = backend;
	connect_over_tcp();
	start_process("backend", serve_queries);
	for (;;) {
		query_backend(receive_byte(downstream.input));
		send_byte(downstream.output, 0);
	}
}

static void tcp_proxy(void)
{
	slow_work = scan_table;
	connect_over_tcp();
	start_process("proxy", forward_queries);
	run_requests(query_backend);
}

static const struct sockaddr_un SERVER_ADDRESS = { .sun_family = AF_UNIX, .sun_path = "server.socket" };

static void connect_to_server(void)
{
	client = channel_of(socket(AF_UNIX, SOCK_STREAM, 0));
	CHECK(connect(client.output, (const struct sockaddr *)&SERVER_ADDRESS, sizeof(SERVER_ADDRESS)) == 0);
}

/* The test starts this server for the scenario "outside_peer", and does not record it. */
static void outside_backend(void)
{
	name_thread("backend");
	slow_work = scan_table;
	int listener = socket(AF_UNIX, SOCK_STREAM, 0);
	CHECK(bind(listener, (const struct sockaddr *)&SERVER_ADDRESS, sizeof(SERVER_ADDRESS)) == 0);
	CHECK(listen(listener, 1) == 0);
	say_ready();
	backend = channel_of(accept(listener, NULL, NULL));
	serve_queries();
}

static void outside_peer(void)
{
	connect_to_server();
	run_requests(query_backend);
}

FRAME void get_from_redis(void)
{
	const char command[] = "GET absent\r\n", nil[] = "$-1\r\n";
	char reply[sizeof(nil)] = "";
	CHECK(write(client.output, command, strlen(command)) == (ssize_t)strlen(command));
	CHECK(recv(client.input, reply, strlen(nil), MSG_WAITALL) > 0 && strcmp(reply, nil) == 0);
}

/* The test starts Redis, and another client that causes the stalls. */
static void redis_client(void)
{
	connect_to_server();
	run_victims(get_from_redis, 1);
}

static siginfo_t accept_signal(void)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	siginfo_t info;
	while (sigwaitinfo(&signals, &info) != SIGUSR1)
		continue;
	return info;
}

FRAME void serve_signals(void)
{
	for (;;) {
		siginfo_t info = accept_signal();
		answer_query(info.si_value.sival_int);
		CHECK(kill(info.si_pid, SIGUSR1) == 0);
	}
}

static pid_t signalled_pid;

FRAME void signal_backend(bool is_slow)
{
	CHECK(sigqueue(signalled_pid, SIGUSR1, (union sigval){ .sival_int = is_slow }) == 0);
	accept_signal();
}

static void signals(void)
{
	slow_work = scan_table;
	signalled_pid = start_process("backend", serve_signals);
	run_requests(signal_backend);
}

static void await_child(pid_t pid)
{
	int status;
	CHECK(waitpid(pid, &status, 0) == pid && status == 0);
}

static bool is_slow_child;

static void answer_once(void)
{
	answer_query(is_slow_child);
}

FRAME void run_child(bool is_slow)
{
	is_slow_child = is_slow;
	await_child(start_process("backend", answer_once));
}

static void child_process(void)
{
	slow_work = scan_table;
	run_requests(run_child);
}

static char pipeline_command[100];

static void execute_shell(void)
{
	CHECK(execl("/bin/sh", "sh", "-c", pipeline_command, (char *)NULL) == 0);
}

FRAME void run_pipeline(bool is_slow)
{
	snprintf(pipeline_command, sizeof(pipeline_command), "head -c %lu /dev/zero | md5sum | wc -c >/dev/null",
	         is_slow ? schedule.stall_us * HASHED_BYTES_PER_US : 1000);
	await_child(start_process("sh", execute_shell));
}

/* The slow command is in the middle: `head` waits for room in its pipe, and `wc` waits for input. */
static void shell_pipeline(void)
{
	run_requests(run_pipeline);
}

const struct scenario PROCESS_SCENARIOS[] = {
	{ "pipe", pipes },
	{ "unix_socket", unix_socket },
	{ "loopback_tcp", loopback_tcp },
	{ "tcp_proxy", tcp_proxy },
	{ "outside_backend", outside_backend },
	{ "outside_peer", outside_peer },
	{ "redis_client", redis_client },
	{ "signal", signals },
	{ "child_process", child_process },
	{ "shell_pipeline", shell_pipeline },
	{ 0 },
};
