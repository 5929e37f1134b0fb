/* Tests downloads from debuginfod, with a server of our own on the loopback interface. */
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "tests/support/binaries.h"

struct reply {
	int listener;
	const char *status;
	const char *body;
	size_t size_bytes;
	char request[1024];
};

static void *reply_once(void *context)
{
	struct reply *reply = context;
	AUTO(fclose) FILE *client = fdopen(accept(reply->listener, NULL, NULL), "w");
	if (!client)
		return NULL;
	recv(fileno(client), reply->request, sizeof(reply->request) - 1, 0);
	fprintf(client, "HTTP/1.1 %s\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n", reply->status,
	        reply->size_bytes);
	fwrite(reply->body, 1, reply->size_bytes, client);
	return NULL;
}

static const char *library_path(const char *name)
{
	static const char *directory;
	if (!directory)
		directory = build_in("library",
		                     "gcc -O2 -g -shared -fPIC -Wl,--build-id=0x5eed5eed $S/library.c -o full && "
		                     "strip full -o stripped");
	return text_of("%s/%s", directory, name);
}

static enum symbol_quality quality_with_search(struct debug_search *search)
{
	AUTO(binary_free) struct binary *binary = open_binary(library_path("stripped"));
	AUTO(symbols_free) struct symbols *symbols = symbols_create(search, binary, "/stripped", NULL);
	return symbols_quality(symbols);
}

static enum symbol_quality quality_with_reply(struct reply *reply)
{
	AUTO(debug_search_free) struct debug_search *search = debug_search_create(NULL, 0);
	pthread_t thread;
	pthread_create(&thread, NULL, reply_once, reply);
	enum symbol_quality quality = quality_with_search(search);
	shutdown(reply->listener, SHUT_RD);
	pthread_join(thread, NULL);
	assert_contains(reply->request, "GET /buildid/5eed5eed/debuginfo ");
	assert_string_equal(notices_of(search), "");
	return quality;
}

TEST(a_server_that_has_the_file_gives_lines)
{
	AUTO_CLOSE int listener = listen_as_debug_server("found");
	struct reply reply = { .listener = listener, .status = "200 OK" };
	reply.body = read_whole_file(library_path("full"), &reply.size_bytes);
	assert_int_equal(quality_with_reply(&reply), QUALITY_LINES);
}

TEST(a_server_that_lacks_the_file_causes_no_notice)
{
	AUTO_CLOSE int listener = listen_as_debug_server("lacking");
	struct reply reply = { .listener = listener, .status = "404 Not Found", .body = "" };
	assert_int_equal(quality_with_reply(&reply), QUALITY_EXPORTED);
}

/*
 * Waits for the thread of an abandoned download to end. Only then has it removed the cache entry that says that no
 * server has the file.
 */
static void await_abandoned_download(void)
{
	run_ok("timeout 60 sh -c 'while grep -qs spperf-download /proc/%d/task/*/comm; do sleep 0.01; done'", getpid());
}

TEST(a_silent_server_is_waited_for_once_and_leaves_nothing_in_the_cache)
{
	int listener = listen_as_debug_server("silent");
	AUTO(debug_search_free) struct debug_search *search = debug_search_create(NULL, 0);
	assert_int_equal(quality_with_search(search), QUALITY_EXPORTED);
	assert_contains(notices_of(search), "debuginfod did not answer within 3 s");
	assert_int_equal(quality_with_search(search), QUALITY_EXPORTED);
	assert_string_equal(notices_of(search), "");
	/* The limit holds for the process, so another search reports the failure without making a request. */
	AUTO_CLOSE int first_request = accept(listener, NULL, NULL);
	AUTO(debug_search_free) struct debug_search *other = debug_search_create(NULL, 0);
	assert_int_equal(quality_with_search(other), QUALITY_EXPORTED);
	assert_contains(notices_of(other), "debuginfod did not answer within 3 s");
	assert_int_equal(poll(&(struct pollfd){ listener, POLLIN, 0 }, 1, 0), 0);
	cleanup_fd(&first_request);
	close(listener);
	await_abandoned_download();

	AUTO_CLOSE int awake = listen_as_debug_server("silent");
	struct reply reply = { .listener = awake, .status = "200 OK" };
	reply.body = read_whole_file(library_path("full"), &reply.size_bytes);
	assert_int_equal(quality_with_reply(&reply), QUALITY_LINES);
}

/* The recorder's main thread blocks SIGINT, and downloads debug files for --span-func and --alloc. */
TEST(ctrl_c_ends_a_download_of_the_main_thread)
{
	int listener = listen_as_debug_server("interrupted");
	sigset_t interrupt;
	sigemptyset(&interrupt);
	sigaddset(&interrupt, SIGINT);
	library_path("stripped");
	pthread_sigmask(SIG_BLOCK, &interrupt, NULL);
	raise(SIGINT);
	AUTO(debug_search_free) struct debug_search *search = debug_search_create(NULL, 0);
	enum symbol_quality quality = quality_with_search(search);
	/* The signal must still be there for the recorder's loop. */
	assert_int_equal(sigtimedwait(&interrupt, NULL, &(struct timespec){ 0 }), SIGINT);
	pthread_sigmask(SIG_UNBLOCK, &interrupt, NULL);
	assert_int_equal(quality, QUALITY_EXPORTED);
	assert_contains(notices_of(search), "a signal interrupted a download");
	close(listener);
	await_abandoned_download();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_server_that_has_the_file_gives_lines),
		cmocka_unit_test(a_server_that_lacks_the_file_causes_no_notice),
		cmocka_unit_test(a_silent_server_is_waited_for_once_and_leaves_nothing_in_the_cache),
		cmocka_unit_test(ctrl_c_ends_a_download_of_the_main_thread),
	};
	return RUN_TESTS(tests);
}
