#include "remote/destination.h"

#include <ctype.h>
#include <curl/curl.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define SECRET_LIMIT_BYTES 16384

/* The server allows 30 labels in a series. The server adds up to six of its own, and our samples carry up to four. */
#define LABEL_COUNT_LIMIT 20
#define LABEL_KEY_LIMIT 1024
#define LABEL_VALUE_LIMIT 2048

DEFINE_CLEANUP(CURLU *, curl_url_cleanup)
DEFINE_CLEANUP(char *, curl_free)

/* Returns a new string, or NULL if the URL has no such part. */
static char *url_part(CURLU *url, CURLUPart part)
{
	AUTO(curl_free) char *text = NULL;
	curl_url_get(url, part, &text, 0);
	return copy_string(text);
}

static bool is_loopback(const char *host)
{
	return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0 ||
	       (strncmp(host, "127.", 4) == 0 && !host[strspn(host, "0123456789.")]);
}

/* The error messages do not quote the URL, because it may contain a password. */
static struct error *set_url(struct destination *destination, const char *text)
{
	if (!text)
		return error_usage("no server is given, and there is no default (add --url http://HOST:4040)");
	AUTO(curl_url_cleanup) CURLU *url = curl_url();
	CURLUcode code = curl_url_set(url, CURLUPART_URL, text, 0);
	AUTO_FREE char *scheme = url_part(url, CURLUPART_SCHEME);
	if (code != CURLUE_OK || (strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0))
		return error_usage("the server's URL is not of the form http://HOST:PORT or https://HOST/PATH");
	AUTO_FREE char *user = url_part(url, CURLUPART_USER);
	if (user)
		return error_usage("the server's URL holds credentials, which other users could see "
		                   "(put USER:PASSWORD in $SPPERF_PUSH_BASIC_AUTH, or use --basic-auth-file)");
	AUTO_FREE char *query = url_part(url, CURLUPART_QUERY);
	if (query)
		return error_usage("the server's URL has a query (end it before the ?, and use --name and --label)");

	AUTO_FREE char *base = url_part(url, CURLUPART_PATH);
	for (size_t length = strlen(base); length && base[length - 1] == '/';)
		base[--length] = '\0';
	AUTO_FREE char *path = format_string("%s%s", base, strcmp(path_basename(base), "ingest") ? "/ingest" : "");
	curl_url_set(url, CURLUPART_PATH, path, 0);
	curl_url_set(url, CURLUPART_FRAGMENT, NULL, 0);
	destination->url = url_part(url, CURLUPART_URL);

	AUTO_FREE char *host = url_part(url, CURLUPART_HOST);
	if ((destination->token || destination->user_and_password) && strcmp(scheme, "http") == 0 && !is_loopback(host))
		destination->warning = format_string("the credentials travel to %s unencrypted (use https://)", host);
	return NULL;
}

static struct error *check_label(const char *const *labels, size_t index)
{
	static const char *const reserved[] = { "thread", "span", "async_span", "wait", "service_name" };
	const char *label = labels[index];
	size_t key_length = strcspn(label, "=");
	if (!key_length || !label[key_length] || !label[key_length + 1])
		return error_usage("--label %s is not of the form KEY=VALUE", label);
	if (strspn(label, WORD_CHARACTERS) != key_length || isdigit((unsigned char)*label) ||
	    strncmp(label, "__", 2) == 0)
		return error_usage("--label %s: a key is letters, digits and _, and starts with no digit or __", label);
	const char *value = label + key_length + 1;
	if (key_length > LABEL_KEY_LIMIT || strlen(value) > LABEL_VALUE_LIMIT)
		return error_usage("--label %.30s...: a key may have %d bytes, and a value %d", label, LABEL_KEY_LIMIT,
		                   LABEL_VALUE_LIMIT);
	if (strpbrk(value, ",{}") || !text_is_printable(value, strlen(value)))
		return error_usage("--label %s: a value is text without commas or braces (repeat --label for more)",
		                   label);
	for (size_t i = 0; i < COUNT_OF(reserved); i++)
		if (strlen(reserved[i]) == key_length && strncmp(label, reserved[i], key_length) == 0)
			return error_usage("--label %s: spperf sets \"%s\" itself (choose another key)", label,
			                   reserved[i]);
	for (size_t i = 0; i < index; i++)
		if (strncmp(labels[i], label, key_length + 1) == 0)
			return error_usage("--label %.*s is given twice", (int)key_length, label);
	return NULL;
}

static struct error *set_series(struct destination *destination, const char *name, ARRAY(const char *const) labels)
{
	if (!name)
		return error_usage("the application has no name (add --name APP)");
	if (name[strspn(name, WORD_CHARACTERS ".-/")] || strlen(name) > LABEL_VALUE_LIMIT)
		return error_usage(
			"--name %.80s: a name is up to %d letters, digits and _ . - / (give labels with --label)", name,
			LABEL_VALUE_LIMIT);
	if (arrlen(labels) > LABEL_COUNT_LIMIT)
		return error_usage("there are %td labels, and Pyroscope has room for %d", arrlen(labels),
		                   LABEL_COUNT_LIMIT);
	for (size_t i = 0; i < arrlenu(labels); i++)
		TRY(check_label(labels, i));

	size_t length;
	AUTO(fclose) FILE *series = open_memstream(&destination->series, &length);
	fprintf(series, "%s{", name);
	for (size_t i = 0; i < arrlenu(labels); i++)
		fprintf(series, "%s%s", i ? "," : "", labels[i]);
	fputc('}', series);
	return NULL;
}

/*
 * Copies a secret without the byte order mark and white space that an editor or `echo` may have added. `origin` names
 * the file or variable in error messages.
 */
static struct error *clean_secret(const char *bytes, size_t length, const char *origin, char **secret)
{
	const char *end = bytes + length;
	if (length >= strlen(BYTE_ORDER_MARK) && memcmp(bytes, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		bytes += strlen(BYTE_ORDER_MARK);
	while (bytes < end && isspace((unsigned char)*bytes))
		bytes++;
	while (bytes < end && isspace((unsigned char)end[-1]))
		end--;
	if (bytes == end)
		return error_new("%s is empty", origin);
	if (length > SECRET_LIMIT_BYTES || !text_is_printable(bytes, (size_t)(end - bytes)))
		return error_new("%s is not one line of UTF-8 text, of at most %d bytes", origin, SECRET_LIMIT_BYTES);
	*secret = format_string("%.*s", (int)(end - bytes), bytes);
	return NULL;
}

/* Reads the file at `path`, or without a path the environment variable, which is given as "$NAME". Both may be NULL. */
static struct error *read_secret(const char *path, const char *variable, char **secret)
{
	if (!path) {
		const char *text = variable ? getenv(variable + 1) : NULL;
		return text && *text ? clean_secret(text, strlen(text), variable, secret) : NULL;
	}
	AUTO(fclose) FILE *file = fopen(path, "re");
	char bytes[SECRET_LIMIT_BYTES + 1];
	size_t length = file ? fread(bytes, 1, sizeof(bytes), file) : 0;
	if (!file || ferror(file))
		return error_from_errno("cannot read credentials from %s", path);
	return clean_secret(bytes, length, path, secret);
}

static struct error *set_credentials(struct destination *destination, const struct pyroscope_settings *settings)
{
	bool from_file = settings->token_file || settings->basic_auth_file;
	TRY(read_secret(settings->token_file, from_file ? NULL : "$SPPERF_PUSH_TOKEN", &destination->token));
	TRY(read_secret(settings->basic_auth_file, from_file ? NULL : "$SPPERF_PUSH_BASIC_AUTH",
	                &destination->user_and_password));
	if (destination->token && destination->user_and_password)
		return error_usage("both a token and a password are given (keep the one that the server wants)");
	if (destination->user_and_password && !strchr(destination->user_and_password, ':'))
		return error_new("the credentials for basic authentication are not of the form USER:PASSWORD");
	if (destination->token && strchr(destination->token, ' '))
		return error_new("the token holds a space (give the token alone, without \"Bearer\")");
	return NULL;
}

/* Checks that the file is readable by opening it. Under sudo, access() would test root's rights and not the user's. */
static struct error *check_certificates(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	char nothing;
	if (fd < 0 || read(fd, &nothing, 0) < 0)
		return error_from_errno("cannot read certificates from %s", path);
	return NULL;
}

struct error *destination_init(struct destination *destination, const struct pyroscope_settings *settings)
{
	*destination = (struct destination){
		.tenant = copy_string(settings->tenant),
		.ca_file = copy_string(settings->ca_file),
	};
	TRY(set_credentials(destination, settings));
	TRY(set_url(destination, settings->url));
	TRY(set_series(destination, settings->name, settings->labels));
	if (settings->tenant && !text_is_printable(settings->tenant, strlen(settings->tenant)))
		return error_usage("--tenant %s is not one line of text", settings->tenant);
	return settings->ca_file ? check_certificates(settings->ca_file) : NULL;
}

void destination_deinit(struct destination *destination)
{
	free(destination->url);
	free(destination->series);
	free(destination->tenant);
	free(destination->token);
	free(destination->user_and_password);
	free(destination->ca_file);
	free(destination->warning);
}

static void mask_secret(char *text, const char *secret)
{
	for (size_t length = strlen(secret); length && (text = strstr(text, secret)); text += length)
		memset(text, '*', length);
}

void destination_redact(const struct destination *destination, char *text)
{
	if (destination->token)
		mask_secret(text, destination->token);
	if (!destination->user_and_password)
		return;
	mask_secret(text, strchr(destination->user_and_password, ':') + 1);

	/* An Authorization header holds the user and password in base64, after the word "Basic". */
	size_t encoded_length = (strlen(destination->user_and_password) + 2) / 3 * 4;
	while ((text = strstr(text, "Basic "))) {
		text += strlen("Basic ");
		if (strspn(text, WORD_CHARACTERS "+/=") >= encoded_length)
			memset(text, '*', encoded_length);
	}
}
