#include "binary/dwarf/debug_server.h"

#include <elfutils/debuginfod.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/threads.h"

#define CHECK_INTERVAL_NS (100 * NS_PER_MS)

#define CHECK_SERVERS " (it was not asked again, so names may be missing; check or unset DEBUGINFOD_URLS)"

struct debug_server {
	debuginfod_client *client;
	/* A call has returned the failure that ended all downloads. */
	bool has_reported_failure;
};

/*
 * What is known about the servers in `urls`. It is global because the limits hold for the whole process, in which
 * symbolization and each kind of probe have their own debug_server.
 */
static struct {
	pthread_mutex_t lock;
	char *urls;
	uint64_t spent_ns;
	/* Why no more requests are made, or NULL. */
	char *failure;
} servers = { .lock = PTHREAD_MUTEX_INITIALIZER };

/*
 * elfutils' client can be cancelled only from its progress callback, and newer versions do not call that until a server
 * has answered. So each download runs on its own thread. If it takes too long, the caller stops waiting, and the thread
 * ends and cleans up by itself.
 */
struct download {
	debuginfod_client *client;
	char *build_id;
	long received_bytes;
	/* When the download started, or last received bytes. */
	_Atomic uint64_t progressed_ns;
	/*
	 * Set by the thread when it finishes, and by the caller when it gives up. If the caller sets it first, the
	 * thread frees the download and the client.
	 */
	atomic_bool is_over;
	/* The results: an errno value or 0, and the path of the downloaded file. */
	int code;
	char *path;
};

struct debug_server *debug_server_create(void)
{
	return NEW(struct debug_server);
}

void debug_server_free(struct debug_server *server)
{
	if (server && server->client)
		debuginfod_end(server->client);
	free(server);
}

static void download_free(struct download *download)
{
	free(download->build_id);
	free(download->path);
	free(download);
}

/* Returning true cancels the download. */
static int on_progress(debuginfod_client *client, long received_bytes, __attribute__((unused)) long total_bytes)
{
	struct download *download = debuginfod_get_user_data(client);
	/* Until a server has answered, the client has no URL, and `received_bytes` is only a count of calls. */
	if (debuginfod_get_url(client) && received_bytes != download->received_bytes) {
		download->received_bytes = received_bytes;
		download->progressed_ns = monotonic_ns();
	}
	return download->is_over;
}

/*
 * The client treats a cancelled download as a file that no server has, and records that as an empty file in its cache.
 * For the next ten minutes, neither spperf nor gdb would ask for the file again, and neither would say why. This
 * removes the empty file from each cache location that debuginfod-client-config(7) lists.
 */
static void remove_negative_cache_entry(const char *build_id)
{
	static const char *const caches[][2] = { { DEBUGINFOD_CACHE_PATH_ENV_VAR, "" },
		                                 { "HOME", "/.debuginfod_client_cache" },
		                                 { "XDG_CACHE_HOME", "/debuginfod_client" },
		                                 { "HOME", "/.cache/debuginfod_client" } };
	for (size_t i = 0; i < COUNT_OF(caches); i++) {
		const char *base = getenv(caches[i][0]);
		AUTO_FREE char *path = base ? format_string("%s%s/%s/debuginfo", base, caches[i][1], build_id) : NULL;
		struct stat status;
		if (path && lstat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0)
			unlink(path);
	}
}

static void *run_download(void *context)
{
	struct download *download = context;
	debuginfod_set_user_data(download->client, download);
	debuginfod_set_progressfn(download->client, on_progress);
	AUTO_CLOSE int fd = debuginfod_find_debuginfo(download->client, (const unsigned char *)download->build_id, 0,
	                                              &download->path);
	download->code = fd < 0 ? -fd : 0;
	if (atomic_exchange(&download->is_over, true)) {
		remove_negative_cache_entry(download->build_id);
		debuginfod_end(download->client);
		download_free(download);
	}
	return NULL;
}

/* Returns a copy of the failure that ended all downloads from these servers, or NULL. */
static struct error *earlier_failure(const char *urls)
{
	LOCK_SCOPE(&servers.lock);
	if (!servers.urls || strcmp(servers.urls, urls) != 0) {
		free(servers.urls);
		free(TAKE(servers.failure));
		servers.urls = copy_string(urls);
		servers.spent_ns = 0;
	}
	return servers.failure ? error_new("%s", servers.failure) : NULL;
}

static void remember_failure(const struct error *error)
{
	LOCK_SCOPE(&servers.lock);
	servers.failure = servers.failure ?: copy_string(error_message(error));
}

/* Adds to the time that downloads have taken, and returns whether they may go on. */
static bool spend(uint64_t duration_ns)
{
	LOCK_SCOPE(&servers.lock);
	servers.spent_ns += duration_ns;
	return servers.spent_ns <= DEBUG_SERVER_TOTAL_SECONDS * NS_PER_SECOND;
}

/* The recorder's main thread blocks these signals and reads them in its loop, which it cannot do while it waits here.
 */
static bool is_keeping_signal_waiting(void)
{
	sigset_t pending;
	return gettid() == getpid() && sigpending(&pending) == 0 &&
	       (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM));
}

/* Joins the thread. Fails without joining it if a time limit passes, or if the user wants to stop. */
static struct error *await_download(const struct download *download, pthread_t thread)
{
	for (;;) {
		uint64_t before_ns = monotonic_ns();
		struct timespec next_check = timespec_from_ns(clock_read_ns(CLOCK_REALTIME) + CHECK_INTERVAL_NS);
		bool has_ended = pthread_timedjoin_np(thread, NULL, &next_check) == 0;
		bool has_time = spend(monotonic_ns() - before_ns);
		if (has_ended)
			return NULL;
		if (monotonic_ns() > download->progressed_ns + DEBUG_SERVER_SILENCE_SECONDS * NS_PER_SECOND)
			return error_new("debuginfod did not answer within %d s" CHECK_SERVERS,
			                 DEBUG_SERVER_SILENCE_SECONDS);
		if (!has_time)
			return error_new("downloads from debuginfod took more than %d s" CHECK_SERVERS,
			                 DEBUG_SERVER_TOTAL_SECONDS);
		if (is_keeping_signal_waiting())
			return error_new("a signal interrupted a download from debuginfod, so names may be missing");
	}
}

static struct error *download_file(struct debug_server *server, const char *build_id, char **path)
{
	struct download *download = NEW(struct download);
	download->client = server->client;
	download->build_id = copy_string(build_id);
	download->progressed_ns = monotonic_ns();
	pthread_t thread;
	struct error *error = thread_start(&thread, "spperf-download", run_download, download);
	if (error) {
		download_free(download);
		return error;
	}
	error = await_download(download, thread);
	if (error && !atomic_exchange(&download->is_over, true)) {
		pthread_detach(thread);
		server->client = NULL;
		return error;
	}
	if (error)
		pthread_join(thread, NULL);
	error_free(error);
	int code = download->code;
	if (!code)
		*path = TAKE(download->path);
	download_free(download);
	if (!code || code == ENOENT)
		return NULL;
	remove_negative_cache_entry(build_id);
	return error_new("debuginfod failed: %s" CHECK_SERVERS, strerror(code));
}

struct error *debug_server_fetch(struct debug_server *server, const char *build_id, char **path)
{
	const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);
	if (server->has_reported_failure || !urls || !urls[strspn(urls, " ")])
		return NULL;
	struct error *error = earlier_failure(urls);
	if (!error && (server->client || (server->client = debuginfod_begin())))
		error = download_file(server, build_id, path);
	if (error)
		remember_failure(error);
	server->has_reported_failure = error;
	return error;
}
