/* Reads a binary's USDT (statically defined tracing) probes from its SystemTap notes, in .note.stapsdt. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/array.h"
#include "binary/binary.h"
#include "binary/elf/usdt_argument.h"

/* The most probe sites that are read from one file. */
#define USDT_SITE_LIMIT 65536

/*
 * One probe site. A probe that was inlined, or written twice in the source code, has several sites with the same name.
 * The strings live as long as the array that usdt_read_probes() returned.
 */
struct usdt_probe {
	const char *provider;
	const char *name;
	/* Where the arguments are, in the assembler's syntax. See usdt_parse_argument(). */
	const char *arguments;
	/*
	 * The site and its semaphore, each as an ELF address and as the file offset that a uprobe needs. If the probe
	 * has no semaphore, both of the semaphore's members are 0.
	 */
	uint64_t address;
	uint64_t file_offset;
	uint64_t semaphore_address;
	uint64_t semaphore_file_offset;
	/* The site is x86-64's five-byte no-op, which some kernels turn into a call that overwrites the red zone. */
	bool is_wide;
};

/*
 * All probe sites of a 64-bit binary, or NULL if there are none. Leaves out damaged notes, sites that are not a no-op
 * instruction in executable code, and sites whose semaphore is not in writable data: attaching to those could harm the
 * target. Free the result with usdt_free_probes().
 */
ARRAY(struct usdt_probe) usdt_read_probes(const struct binary *binary);

void usdt_free_probes(ARRAY(struct usdt_probe) probes);
DEFINE_CLEANUP(ARRAY(struct usdt_probe), usdt_free_probes)

/* The first site of the probe with that provider and name, or NULL. */
const struct usdt_probe *usdt_find_probe(ARRAY(struct usdt_probe) probes, const char *provider, const char *name);
