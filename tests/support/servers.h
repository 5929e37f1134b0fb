/*
 * Starts real servers for a test, each in a scratch directory and on a free port of the loopback address. This needs
 * root. Every server is a small shop, and is ready for requests when its function returns.
 */
#pragma once

#include "tests/support/load_client.h"

struct server {
	const struct wire_protocol *protocol;
	uint16_t port;
	/* The first process, of which any others are children. */
	pid_t pid;
	/* The process that serves the requests, or 0 if there are several. */
	pid_t worker_pid;
	/* The first processes of the servers behind this one, or 0. */
	pid_t backend_pids[2];
};

/* One worker serves a small file as /stock, and compresses /catalog for every request, which takes tens of ms. */
struct server start_nginx(void);

struct server start_redis(void);

/*
 * Both have the table shop.stock (id, sold, reserved, note), with one row whose id is 1. In PostgreSQL, the procedure
 * shop.recount_stock(duration_ms) locks that row and computes.
 */
struct server start_postgres_shop(void);
struct server start_mariadb(void);

/* These three answer /stock at once. For /login they compute for tens of ms, in PBKDF2 or in main.hashPassword. */
struct server start_gunicorn(void);
struct server start_node(void);
struct server start_go_server(void);

/*
 * nginx passes requests over a Unix socket to two gunicorn workers, each of which keeps a connection to PostgreSQL.
 * They update the row for /shop/stock, and call shop.recount_stock() for /shop/recount.
 */
struct server start_three_tiers(void);

/* For any other HTTP server: starts `program`, which must listen on the port, and waits until it prints `ready`. */
uint16_t free_port(void);
struct server start_http_server(const char *program, const char *arguments, uint16_t port, const char *ready);

/* Stops every server that is running. It is a teardown function for cmocka, so it also runs after a failure. */
int stop_servers(void **state);
