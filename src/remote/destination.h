/* Where profiles go and as whom: the user's settings, checked and put in the form that the server takes. */
#pragma once

#include "recorder/upload.h"

struct destination {
	/* Ends in /ingest, and holds no credentials. */
	char *url;
	/* `APP{key=value,…}` */
	char *series;
	/* Each may be NULL. */
	char *tenant;
	char *token;
	char *user_and_password;
	char *ca_file;
	char *warning;
};

/* Call destination_deinit() even after an error. No message holds a credential. */
struct error *destination_init(struct destination *destination, const struct pyroscope_settings *settings);
void destination_deinit(struct destination *destination);

/* Overwrites the credentials in what a server said, in case it quotes them. */
void destination_redact(const struct destination *destination, char *text);
