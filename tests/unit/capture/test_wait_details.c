/* Tests how the recorder names the object of a wait, and picks the thread that had the CPU. */
#include <arpa/inet.h>

#include "capture/sources/wait_holder.h"
#include "capture/sources/wait_object.h"
#include "tests/support/testing.h"

/* The name for a record whose `names` are the bytes of a string literal, with its last NUL. */
#define NAME_OF(kind, literal) name_of(kind, (struct socket_details){ 0 }, literal, sizeof(literal))

static const char *name_of(enum object_kind kind, struct socket_details socket, const char *names, size_t length)
{
	struct object_record record = { .kind = kind, .length = (uint32_t)length, .socket = socket };
	memset(record.names, 'x', sizeof(record.names));
	memcpy(record.names, names, length);
	char *name = wait_object_name(&record);
	return name ? keep(name) : "(none)";
}

TEST(a_path_is_put_together_from_its_components)
{
	assert_string_equal(NAME_OF(OBJECT_PATH, "app.log\0log\0var"), "/var/log/app.log");
	assert_string_equal(NAME_OF(OBJECT_PATH_END, "app.log\0log"), ".../log/app.log");
	assert_string_equal(name_of(OBJECT_PATH, (struct socket_details){ 0 }, "", 0), "/");
	assert_string_equal(name_of(OBJECT_PATH_END, (struct socket_details){ 0 }, "", 0), "(none)");
}

TEST(a_file_outside_any_directory_has_the_kernel_s_name)
{
	assert_string_equal(NAME_OF(OBJECT_NAME, "[timerfd]"), "timerfd");
	assert_string_equal(NAME_OF(OBJECT_NAME, "memfd:cache"), "memfd:cache");
	assert_string_equal(NAME_OF(OBJECT_NAME, "/"), "(none)");
}

static const char *internet_name(int family, const char *address, uint16_t peer_port, bool is_listening)
{
	struct socket_details socket = {
		.family = family, .peer_port = htons(peer_port), .local_port = 53, .is_listening = is_listening
	};
	assert_int_equal(inet_pton(family, address, peer_port ? socket.peer_address : socket.local_address), 1);
	return name_of(OBJECT_SOCKET, socket, "", 0);
}

TEST(an_internet_socket_is_named_by_its_peer_or_else_by_its_own_address)
{
	assert_string_equal(internet_name(AF_INET, "10.0.0.7", 5432, false), "10.0.0.7:5432");
	assert_string_equal(internet_name(AF_INET6, "::1", 80, false), "[::1]:80");
	assert_string_equal(internet_name(AF_INET6, "::ffff:10.0.0.7", 80, false), "10.0.0.7:80");
	assert_string_equal(internet_name(AF_INET6, "::", 0, true), "listening socket [::]:53");
	assert_string_equal(internet_name(AF_INET, "0.0.0.0", 0, false), "socket 0.0.0.0:53");
}

TEST(a_unix_socket_is_named_by_its_path_if_it_has_one)
{
	struct socket_details socket = { .family = AF_UNIX };
	assert_string_equal(name_of(OBJECT_SOCKET, socket, "/run/db", 8), "UNIX socket /run/db");
	assert_string_equal(name_of(OBJECT_SOCKET, socket, "\0bus", 4), "UNIX socket @bus");
	assert_string_equal(name_of(OBJECT_SOCKET, socket, "", 0), "UNIX socket");
}

static struct cpu_run run_of(uint32_t tid, uint64_t start_ns, uint64_t end_ns)
{
	return (struct cpu_run){ end_ns, end_ns - start_ns, { .tid = tid }, false };
}

static uint32_t holder_of(const struct cpu_runs_record *record)
{
	const struct cpu_run *run = wait_holder_find(record);
	return run ? run->thread.tid : 0;
}

TEST(the_holder_has_the_largest_sum_within_the_stay)
{
	/* Thread 2 ran longest, but mostly before the stay. Thread 4 has the longest run in it, and thread 5 the last.
	 */
	struct cpu_runs_record record = { .header.thread.tid = 1,
		                          .start_ns = 1000,
		                          .end_ns = 2000,
		                          .runs = { run_of(2, 0, 1100), run_of(3, 1100, 1350), run_of(4, 1350, 1700),
		                                    run_of(3, 1700, 1950), run_of(5, 1950, 2000) } };
	assert_int_equal(holder_of(&record), 3);
}

TEST(a_cpu_that_mostly_ran_nothing_has_no_holder)
{
	struct cpu_runs_record record = {
		.header.thread.tid = 1, .start_ns = 1000, .end_ns = 2000, .runs = { run_of(2, 1800, 2000) }
	};
	assert_int_equal(holder_of(&record), 0);
}

TEST(a_stay_that_is_longer_than_the_log_is_judged_by_its_end)
{
	struct cpu_runs_record record = { .header.thread.tid = 1, .start_ns = 1000, .end_ns = 9000 };
	for (uint64_t i = 1; i < CPU_RUN_LIMIT; i++)
		record.runs[i] = run_of(i % 3 ? 2 : 3, 9000 - 10 * i, 9010 - 10 * i);
	assert_int_equal(holder_of(&record), 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_path_is_put_together_from_its_components),
		cmocka_unit_test(a_file_outside_any_directory_has_the_kernel_s_name),
		cmocka_unit_test(an_internet_socket_is_named_by_its_peer_or_else_by_its_own_address),
		cmocka_unit_test(a_unix_socket_is_named_by_its_path_if_it_has_one),
		cmocka_unit_test(the_holder_has_the_largest_sum_within_the_stay),
		cmocka_unit_test(a_cpu_that_mostly_ran_nothing_has_no_holder),
		cmocka_unit_test(a_stay_that_is_longer_than_the_log_is_judged_by_its_end),
	};
	return RUN_TESTS(tests);
}
