/* Tests downloads from debuginfod, with a server of our own on the loopback interface. */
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

TEST(a_silent_server_is_waited_for_once_and_asked_again_by_the_next_search)
{
	int listener = listen_as_debug_server("silent");
	AUTO(debug_search_free) struct debug_search *search = debug_search_create(NULL, 0);
	assert_int_equal(quality_with_search(search), QUALITY_EXPORTED);
	assert_contains(notices_of(search), "debuginfod did not answer within 3 s");
	assert_int_equal(quality_with_search(search), QUALITY_EXPORTED);
	assert_string_equal(notices_of(search), "");
	close(listener);
	await_abandoned_download();

	AUTO_CLOSE int awake = listen_as_debug_server("silent");
	struct reply reply = { .listener = awake, .status = "200 OK" };
	reply.body = read_whole_file(library_path("full"), &reply.size_bytes);
	assert_int_equal(quality_with_reply(&reply), QUALITY_LINES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_server_that_has_the_file_gives_lines),
		cmocka_unit_test(a_server_that_lacks_the_file_causes_no_notice),
		cmocka_unit_test(a_silent_server_is_waited_for_once_and_asked_again_by_the_next_search),
	};
	return RUN_TESTS(tests);
}
