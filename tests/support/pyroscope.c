#include "tests/support/pyroscope.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <stdatomic.h>

#include "tests/support/process.h"

#define HEAD_LIMIT_BYTES 131072
#define BURST_BYTES 2e6
#define BYTES_PER_SECOND 4e6

struct mock_server {
	struct mock_server_options options;
	int listener;
	pthread_t thread;
	SSL_CTX *tls;
	const char *url;
	const char *certificate_path;
	atomic_uint request_count;
	/* The token bucket of the rate limit: the bytes that may still be sent, and when that was last updated. */
	double allowance_bytes;
	uint64_t allowance_ns;
	ARRAY(struct ingest) ingests;
};

struct http_response {
	int status;
	const char *message;
};

static bool read_head(BIO *connection, char *head)
{
	size_t length = 0;
	while (length + 1 < HEAD_LIMIT_BYTES && BIO_read(connection, head + length, 1) == 1)
		if (++length >= 4 && strcmp(head + length - 4, "\r\n\r\n") == 0)
			return true;
	return false;
}

/* Returns a new string with the text between `start` and the first character of `ends`, or "" if `start` is absent. */
static char *text_after(const char *head, const char *start, const char *ends)
{
	const char *found = strcasestr(head, start);
	found = found ? found + strlen(start) : "";
	return format_string("%.*s", (int)strcspn(found, ends), found);
}

static bool has_header(const char *head, const char *start, const char *wanted)
{
	AUTO_FREE char *value = text_after(head, start, "\r");
	return !wanted || strcmp(value, wanted) == 0;
}

static const char *name_problem(const char *name)
{
	const char *labels = strchr(name, '{');
	if (!labels || labels == name || strchr(name, '}') != name + strlen(name) - 1)
		return "name is not APP{key=value}";
	size_t count = 0;
	for (const char *label = labels + 1; *label && *label != '}'; label += strcspn(label, ",}") + 1, count++)
		if (strcspn(label, "=") >= strcspn(label, ",}"))
			return "a label has no value";
	return count > 30 ? "too many labels" : NULL;
}

static const char *limit_problem(const Pprof__Profile *profile)
{
	int64_t future_seconds = profile->time_nanos / (int64_t)NS_PER_SECOND - time(NULL);
	if (future_seconds < -3600 || future_seconds > 600)
		return "the profile's time is outside the ingestion window";
	return profile->n_sample > 16000 ? "too many samples" : NULL;
}

static bool is_within_rate(struct mock_server *server, size_t size_bytes)
{
	uint64_t now_ns = monotonic_ns();
	double earned_bytes = (double)(now_ns - server->allowance_ns) / 1e9 * BYTES_PER_SECOND;
	server->allowance_bytes = MIN(server->allowance_bytes + earned_bytes, BURST_BYTES);
	server->allowance_ns = now_ns;
	if ((double)size_bytes > server->allowance_bytes)
		return false;
	server->allowance_bytes -= (double)size_bytes;
	return true;
}

static struct http_response choose_response(struct mock_server *server, const char *head, const struct ingest *ingest)
{
	const struct mock_server_options *options = &server->options;
	if (++server->request_count <= options->failure_count)
		return (struct http_response){ options->failure_status,
			                       options->failure_message ?: "as the test asked" };
	if (!has_header(head, "\nAuthorization: ", options->authorization) ||
	    !has_header(head, "\nX-Scope-OrgID: ", options->tenant))
		return (struct http_response){ 401, "not allowed in with" };
	if (strncmp(head, "POST /ingest?", strlen("POST /ingest?")) != 0)
		return (struct http_response){ 404, "no such page" };
	if (name_problem(ingest->name))
		return (struct http_response){ 400, name_problem(ingest->name) };
	if (!strstr(head, "&format=pprof") || !strstr(head, "&from=") || !strstr(head, "&until="))
		return (struct http_response){ 422, "a parameter is missing" };
	if (pprof_problem(ingest->profile))
		return (struct http_response){ 422, pprof_problem(ingest->profile) };
	size_t size_bytes = pprof__profile__get_packed_size(ingest->profile);
	if (size_bytes > 4 << 20)
		return (struct http_response){ 413, "too large" };
	if (limit_problem(ingest->profile))
		return (struct http_response){ 422, limit_problem(ingest->profile) };
	return is_within_rate(server, size_bytes) ? (struct http_response){ 200, "" }
	                                          : (struct http_response){ 429, "rate limit" };
}

static void send_response(const struct mock_server *server, BIO *connection, struct http_response response,
                          const char *head)
{
	AUTO_FREE char *quoted = response.status == 401 ? text_after(head, "\nAuthorization:", "\r") : copy_string("");
	AUTO_FREE char *body = format_string("{\"code\":\"unknown\",\"message\":\"%s%s\"}", response.message, quoted);
	AUTO_FREE char *text =
		format_string("HTTP/1.1 %d -\r\nRetry-After: %u\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n%s",
	                      response.status, server->options.retry_after_seconds, strlen(body), body);
	if (response.status)
		BIO_puts(connection, text);
	/* Wait for the client to close the connection, which it does after the response or after its timeout. */
	for (char byte; BIO_read(connection, &byte, 1) == 1;)
		continue;
}

static void ingest_deinit(struct ingest *ingest)
{
	curl_free(ingest->name);
	if (ingest->profile)
		pprof__profile__free_unpacked(ingest->profile, NULL);
}

static void serve(struct mock_server *server, BIO *connection)
{
	AUTO_FREE char *head = NEW_ARRAY(char, HEAD_LIMIT_BYTES);
	if (!read_head(connection, head))
		return;
	AUTO_FREE char *length = text_after(head, "\nContent-Length: ", "\r");
	size_t size_bytes = strtoul(length, NULL, 10);
	AUTO_FREE char *body = NEW_ARRAY(char, size_bytes + 1);
	for (size_t filled = 0, count = 0; filled < size_bytes; filled += count)
		if (!BIO_read_ex(connection, body + filled, size_bytes - filled, &count))
			return;

	AUTO_FREE char *name = text_after(head, "?name=", "& ");
	struct ingest ingest = { curl_easy_unescape(NULL, name, 0, NULL), unpack_pprof(body, size_bytes) };
	struct http_response response = choose_response(server, head, &ingest);
	if (response.status == 200)
		arrput(server->ingests, ingest);
	else
		ingest_deinit(&ingest);
	send_response(server, connection, response, head);
}

static void *listen_for_clients(void *context)
{
	struct mock_server *server = context;
	sigset_t signals;
	sigfillset(&signals);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	for (int fd; (fd = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
		BIO *connection = BIO_new_socket(fd, BIO_CLOSE);
		if (server->tls)
			connection = BIO_push(BIO_new_ssl(server->tls, 0), connection);
		serve(server, connection);
		BIO_free_all(connection);
	}
	return NULL;
}

static void enable_tls(struct mock_server *server)
{
	require_program("openssl");
	const char *key_path = scratch_path("mock-server.key");
	server->certificate_path = scratch_path("mock-server.pem");
	run_ok("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=mock-server "
	       "-addext subjectAltName=IP:127.0.0.1 -keyout %s -out %s",
	       key_path, server->certificate_path);
	server->tls = SSL_CTX_new(TLS_server_method());
	assert_int_equal(SSL_CTX_use_certificate_file(server->tls, server->certificate_path, SSL_FILETYPE_PEM), 1);
	assert_int_equal(SSL_CTX_use_PrivateKey_file(server->tls, key_path, SSL_FILETYPE_PEM), 1);
}

struct mock_server *mock_server_start(struct mock_server_options options)
{
	/* Keep requests for loopback away from any proxy that the environment names. */
	setenv("no_proxy", "*", 1);
	struct mock_server *server = NEW(struct mock_server);
	server->options = options;
	if (options.tls)
		enable_tls(server);
	server->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t length = sizeof(address);
	assert_int_equal(bind(server->listener, (struct sockaddr *)&address, length), 0);
	assert_int_equal(getsockname(server->listener, (struct sockaddr *)&address, &length), 0);
	assert_int_equal(listen(server->listener, 16), 0);
	server->url = text_of("%s://127.0.0.1:%d", options.tls ? "https" : "http", ntohs(address.sin_port));
	assert_int_equal(pthread_create(&server->thread, NULL, listen_for_clients, server), 0);
	return server;
}

void mock_server_stop(struct mock_server *server)
{
	shutdown(server->listener, SHUT_RDWR);
	pthread_join(server->thread, NULL);
	close(server->listener);
	SSL_CTX_free(server->tls);
	FOR_EACH(ingest, server->ingests)
		ingest_deinit(ingest);
	arrfree(server->ingests);
	free(server);
}

const char *mock_server_url(const struct mock_server *server)
{
	return server->url;
}

const char *mock_server_certificate_path(const struct mock_server *server)
{
	return server->certificate_path;
}

unsigned mock_server_request_count(const struct mock_server *server)
{
	return server->request_count;
}

ARRAY(const struct ingest) mock_server_ingests(const struct mock_server *server)
{
	return server->ingests;
}

int64_t mock_server_total(const struct mock_server *server, const char *sample_type)
{
	int64_t total = 0;
	FOR_EACH(ingest, server->ingests) {
		const Pprof__Profile *profile = ingest->profile;
		for (size_t type = 0; type < profile->n_sample_type; type++) {
			if (strcmp(profile->string_table[profile->sample_type[type]->type], sample_type) != 0)
				continue;
			for (size_t i = 0; i < profile->n_sample; i++)
				total += profile->sample[i]->value[type];
		}
	}
	return total;
}
