/* The USDT probes of a binary, from its SystemTap notes: where each one is, and where its arguments are. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/array.h"
#include "binary/binary.h"
#include "binary/elf/usdt_argument.h"

/* The most probe sites that are read from one file. */
#define USDT_SITE_LIMIT 65536

/* One site. A probe that was inlined or written twice has several. The strings live as long as the list. */
struct usdt_probe {
	const char *provider;
	const char *name;
	/* As the assembler spelled them: see usdt_parse_argument(). */
	const char *arguments;
	/* ELF addresses, and the file offsets that uprobes take. Without a semaphore, both of its are 0. */
	uint64_t address;
	uint64_t file_offset;
	uint64_t semaphore_address;
	uint64_t semaphore_file_offset;
	/* The site is x86-64's five-byte no-op, which some kernels turn into a call that overwrites the red zone. */
	bool is_wide;
};

/*
 * Leaves out damaged notes, sites that are not a no-op instruction in code, and sites whose semaphore is not in
 * writable data: attaching to those could harm the target. NULL if there are none.
 */
ARRAY(struct usdt_probe) usdt_read_probes(const struct binary *binary);

/* Frees the array that usdt_read_probes() gave. */
void usdt_free_probes(ARRAY(struct usdt_probe) probes);
DEFINE_CLEANUP(struct usdt_probe *, usdt_free_probes)

/* The first site of a probe, or NULL. */
const struct usdt_probe *usdt_find_probe(ARRAY(struct usdt_probe) probes, const char *provider, const char *name);
