#include "remote/transport.h"

#include <ctype.h>
#include <curl/curl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <yajl/yajl_tree.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/gzip.h"
#include "base/text.h"

/* By default, the server accepts 4 MB of uncompressed profile data a second. */
#define PACE_NS_PER_BYTE 250

#define FIRST_BACKOFF_NS (250 * NS_PER_MS)
#define BACKOFF_LIMIT_NS (30 * NS_PER_SECOND)
#define RESPONSE_LIMIT_BYTES 65536
#define MESSAGE_LIMIT_BYTES 400

struct transport {
	const struct destination *destination;
	uint64_t retries;
	/*
	 * There is only one transfer at a time. It uses a multi handle because another thread can wake that to cancel.
	 */
	CURLM *multi;
	CURL *request;
	struct curl_slist *headers;
	atomic_bool cancelled;
	/* The earliest time for the next request, as set by pacing or by the backoff after a failure. */
	uint64_t next_request_ns;
	/* The body of the latest response, truncated to RESPONSE_LIMIT_BYTES. */
	ARRAY(char) response;
	char error_text[CURL_ERROR_SIZE];
};

static size_t collect_response(char *bytes, size_t size, size_t count, void *context)
{
	struct transport *transport = context;
	size_t kept = MIN(size * count, RESPONSE_LIMIT_BYTES - arrlenu(transport->response));
	if (kept)
		memcpy(arraddnptr(transport->response, kept), bytes, kept);
	return size * count;
}

static void add_header(struct transport *transport, const char *name, const char *value)
{
	AUTO_FREE char *line = format_string("%s: %s", name, value);
	transport->headers = curl_slist_append(transport->headers, line);
}

/* libcurl verifies TLS and follows no redirect unless told otherwise, so credentials reach only the named host. */
static void configure(struct transport *transport, uint64_t timeout_ns)
{
	const struct destination *destination = transport->destination;
	CURL *request = transport->request;
	add_header(transport, "Content-Type", "application/octet-stream");
	transport->headers = curl_slist_append(transport->headers, "Expect:");
	if (destination->tenant)
		add_header(transport, "X-Scope-OrgID", destination->tenant);
	if (destination->token) {
		curl_easy_setopt(request, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
		curl_easy_setopt(request, CURLOPT_XOAUTH2_BEARER, destination->token);
	}
	if (destination->user_and_password)
		curl_easy_setopt(request, CURLOPT_USERPWD, destination->user_and_password);
	if (destination->ca_file) {
		curl_easy_setopt(request, CURLOPT_CAINFO, destination->ca_file);
		curl_easy_setopt(request, CURLOPT_CAPATH, NULL);
	}
	curl_easy_setopt(request, CURLOPT_HTTPHEADER, transport->headers);
	curl_easy_setopt(request, CURLOPT_USERAGENT, "spperf/" SPPERF_VERSION);
	curl_easy_setopt(request, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(request, CURLOPT_TIMEOUT_MS, (long)MIN(howmany(timeout_ns, NS_PER_MS), INT32_MAX));
	curl_easy_setopt(request, CURLOPT_ERRORBUFFER, transport->error_text);
	curl_easy_setopt(request, CURLOPT_WRITEFUNCTION, collect_response);
	curl_easy_setopt(request, CURLOPT_WRITEDATA, transport);
}

struct error *transport_create(const struct destination *destination, uint64_t retries, uint64_t timeout_ns,
                               struct transport **out)
{
	CURLcode code = curl_global_init(CURL_GLOBAL_DEFAULT);
	if (code != CURLE_OK)
		return error_new("cannot start libcurl: %s", curl_easy_strerror(code));
	struct transport *transport = NEW(struct transport);
	transport->destination = destination;
	transport->retries = retries;
	transport->multi = curl_multi_init();
	transport->request = curl_easy_init();
	if (!transport->multi || !transport->request) {
		transport_free(transport);
		return error_new("cannot start libcurl");
	}
	configure(transport, timeout_ns);
	*out = transport;
	return NULL;
}

void transport_free(struct transport *transport)
{
	if (!transport)
		return;
	curl_easy_cleanup(transport->request);
	curl_multi_cleanup(transport->multi);
	curl_slist_free_all(transport->headers);
	arrfree(transport->response);
	free(transport);
	curl_global_cleanup();
}

void transport_cancel(struct transport *transport)
{
	transport->cancelled = true;
	curl_multi_wakeup(transport->multi);
}

static void wait_until_next_request(struct transport *transport)
{
	for (uint64_t now_ns; !transport->cancelled && (now_ns = monotonic_ns()) < transport->next_request_ns;)
		curl_multi_poll(transport->multi, NULL, 0, (int)howmany(transport->next_request_ns - now_ns, NS_PER_MS),
		                NULL);
}

static CURLcode perform(struct transport *transport)
{
	ARRAY_CLEAR(transport->response);
	transport->error_text[0] = '\0';
	curl_multi_add_handle(transport->multi, transport->request);
	int running = 1;
	while (!transport->cancelled && curl_multi_perform(transport->multi, &running) == CURLM_OK && running)
		curl_multi_poll(transport->multi, NULL, 0, 1000, NULL);
	int left;
	const CURLMsg *message = curl_multi_info_read(transport->multi, &left);
	CURLcode code = message ? message->data.result : CURLE_ABORTED_BY_CALLBACK;
	curl_multi_remove_handle(transport->multi, transport->request);
	return code;
}

/*
 * Returns the server's error message as a new one-line string, without credentials. Pyroscope responds with JSON, but a
 * proxy in front of it may respond with any text.
 */
static char *server_message(struct transport *transport)
{
	arrput(transport->response, '\0');
	yajl_val tree = yajl_tree_parse(transport->response, NULL, 0);
	yajl_val field = tree ? yajl_tree_get(tree, (const char *[]){ "message", NULL }, yajl_t_string) : NULL;
	char *message = copy_string(field ? field->u.string : transport->response);
	yajl_tree_free(tree);

	destination_redact(transport->destination, message);
	size_t length = 0;
	for (const char *at = message; *at; at++)
		if (!isspace((unsigned char)*at) || (length && at[1] && !isspace((unsigned char)at[1])))
			message[length++] = isspace((unsigned char)*at) ? ' ' : *at;
	message[text_truncated_length(message, length, MESSAGE_LIMIT_BYTES)] = '\0';
	return message;
}

/*
 * Pyroscope answers 408 if it could not read the request, and 422 for every failure after that, including an
 * unavailable backend. Only the message tells a profile that the server will never accept, and retrying such a profile
 * would only delay the ones behind it.
 */
static bool is_temporary(long status, const char *message)
{
	if (status == 422)
		return !strstr(message, "invalid_argument");
	return status == 408 || status == 429 || status / 100 == 5;
}

static struct error *error_from_status(const struct transport *transport, long status, const char *message)
{
	struct error *error =
		error_new("%s answered %ld%s%s", transport->destination->url, status, *message ? ": " : "", message);
	if (status == 401 || status == 403)
		return error_remedy(error, "check --tenant, and the credentials: --token-file, --basic-auth-file, "
		                           "$SPPERF_PUSH_TOKEN or $SPPERF_PUSH_BASIC_AUTH");
	if (status / 100 == 3)
		return error_remedy(error, "redirects are not followed: give the final URL");
	if (status == 404 || status == 405)
		return error_remedy(error, "check that the URL is a Pyroscope server's");
	return error;
}

static struct error *try_request(struct transport *transport, bool *may_retry)
{
	CURLcode code = perform(transport);
	long status = 0;
	curl_easy_getinfo(transport->request, CURLINFO_RESPONSE_CODE, &status);
	if (code == CURLE_OK) {
		AUTO_FREE char *message = server_message(transport);
		*may_retry = is_temporary(status, message);
		return status / 100 == 2 ? NULL : error_from_status(transport, status, message);
	}
	bool untrusted = code == CURLE_PEER_FAILED_VERIFICATION;
	*may_retry = !transport->cancelled && !untrusted && code != CURLE_SSL_CACERT_BADFILE;
	if (transport->cancelled)
		return error_new("sending to %s was cancelled", transport->destination->url);
	struct error *error = error_new("cannot send to %s: %s", transport->destination->url,
	                                transport->error_text[0] ? transport->error_text : curl_easy_strerror(code));
	return untrusted ? error_remedy(error, "name the authority that signed its certificate with --ca-file") : error;
}

/*
 * The delay before a retry. It doubles with each attempt, and follows a longer Retry-After header, up to
 * BACKOFF_LIMIT_NS. Up to a quarter is added as jitter, so that many clients do not all retry at the same moment.
 */
static uint64_t backoff_ns(const struct transport *transport, uint64_t attempt)
{
	curl_off_t asked_seconds = 0;
	curl_easy_getinfo(transport->request, CURLINFO_RETRY_AFTER, &asked_seconds);
	uint64_t asked_ns = (uint64_t)MIN(MAX(asked_seconds, 0), 3600) * NS_PER_SECOND;
	uint64_t delay_ns = MIN(MAX(FIRST_BACKOFF_NS << MIN(attempt, 16), asked_ns), BACKOFF_LIMIT_NS);
	return delay_ns + monotonic_ns() % (delay_ns / 4);
}

static void prepare(struct transport *transport, ARRAY(const uint8_t) body, uint64_t start_unix_ns,
                    uint64_t end_unix_ns)
{
	char *series = curl_easy_escape(transport->request, transport->destination->series, 0);
	AUTO_FREE char *url =
		format_string("%s?name=%s&from=%" PRIu64 "&until=%" PRIu64 "&format=pprof", transport->destination->url,
	                      series, start_unix_ns / NS_PER_SECOND, end_unix_ns / NS_PER_SECOND + 1);
	curl_free(series);
	curl_easy_setopt(transport->request, CURLOPT_URL, url);
	curl_easy_setopt(transport->request, CURLOPT_POSTFIELDSIZE, (long)arrlen(body));
	curl_easy_setopt(transport->request, CURLOPT_POSTFIELDS, body);
}

struct error *transport_send(struct transport *transport, ARRAY(const uint8_t) profile, uint64_t start_unix_ns,
                             uint64_t end_unix_ns, struct pyroscope_totals *totals)
{
	AUTO_ARRAY(uint8_t) body = gzip_bytes(profile);
	prepare(transport, body, start_unix_ns, end_unix_ns);
	for (uint64_t attempt = 0;; attempt++) {
		wait_until_next_request(transport);
		bool may_retry;
		struct error *error = try_request(transport, &may_retry);
		transport->next_request_ns = monotonic_ns() + arrlenu(profile) * PACE_NS_PER_BYTE;
		if (!error) {
			totals->requests++;
			totals->sent_bytes += arrlenu(body);
			return NULL;
		}
		if (!may_retry || attempt == transport->retries)
			return attempt ? error_prefix(error, "after %" PRIu64 " tries", attempt + 1) : error;
		error_free(error);
		totals->retries++;
		transport->next_request_ns = monotonic_ns() + backoff_ns(transport, attempt);
	}
}
