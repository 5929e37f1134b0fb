/*
 * The Pyroscope server that profiles are sent to, and the credentials for it. This module validates the user's
 * settings, and converts them to the form that the server expects.
 */
#pragma once

#include "base/error.h"
#include "remote/pyroscope.h"

struct destination {
	/* Ends in /ingest, and holds no credentials. */
	char *url;
	/* The name of the series, as `APP{key=value,…}`. */
	char *series;
	/* Each of the following members may be NULL. */
	char *tenant;
	char *token;
	char *user_and_password;
	char *ca_file;
	/* A message for the user about a setting that is valid but unsafe. */
	char *warning;
};

/*
 * Reads the credentials from their files or from the environment. Call destination_deinit() even after an error. No
 * error message contains a credential.
 */
struct error *destination_init(struct destination *destination, const struct pyroscope_settings *settings);
void destination_deinit(struct destination *destination);

/* Replaces the credentials in a server's response with asterisks, in case the server quotes them. */
void destination_redact(const struct destination *destination, char *text);
