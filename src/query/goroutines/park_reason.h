/*
 * Why a goroutine parked, going by its stack. The runtime's own number for the reason differs between versions of Go,
 * and before Go 1.20 does not tell a mutex from a wait group.
 */
#pragma once

#include "model/event.h"

#define NETWORK_WAIT_OBJECT "the network"

struct park_reason {
	enum wait_kind kind;
	/* What the goroutine waited on, such as "a channel", or NULL. */
	const char *object;
	/* The wait is for the semaphore whose address the event has. */
	bool is_on_semaphore;
};

struct park_reason park_reason_of(const struct catalog *catalog, stack_id stack);
