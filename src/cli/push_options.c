#include "cli/push_options.h"

const struct option_spec push_options[] = {
	{ "name", OPTION_STRING(struct pyroscope_settings, name), .value_name = "APP",
	  .help = "The application's name on the server" },
	{ "label", OPTION_STRINGS(struct pyroscope_settings, labels), .value_name = "KEY=VALUE",
	  .help = "A label for everything that is sent; repeatable" },
	{ "tenant", OPTION_STRING(struct pyroscope_settings, tenant), .value_name = "ID",
	  .help = "The tenant on a multi-tenant server" },
	{ "token-file", OPTION_STRING(struct pyroscope_settings, token_file), .value_name = "FILE",
	  .completion = COMPLETE_FILE, .help = "Read a bearer token from FILE instead of $SPPERF_PUSH_TOKEN" },
	{ "basic-auth-file", OPTION_STRING(struct pyroscope_settings, basic_auth_file), .value_name = "FILE",
	  .completion = COMPLETE_FILE, .help = "Read USER:PASSWORD from FILE instead of $SPPERF_PUSH_BASIC_AUTH" },
	{ "ca-file", OPTION_STRING(struct pyroscope_settings, ca_file), .value_name = "FILE",
	  .completion = COMPLETE_FILE, .help = "Verify the server with the certificates in FILE" },
	{ "retries", OPTION_INTEGER(struct pyroscope_settings, retries, 0, 100), .value_name = "COUNT",
	  .default_text = "4", .help = "How many times to retry a request while the server is busy or unreachable" },
	{ "timeout", OPTION_DURATION(struct pyroscope_settings, timeout_ns), .default_text = "10s",
	  .help = "How long to wait for the server's answer to one request" },
	{ 0 },
};
