/* The USDT probes of a binary, from its SystemTap notes: where each one is, and where its arguments are. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/array.h"
#include "binary/binary.h"

/* The most that <sys/sdt.h> can pass. */
#define USDT_ARGUMENT_LIMIT 12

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

enum usdt_machine {
	USDT_X86_64,
	USDT_ARM64,
#ifdef __aarch64__
	USDT_THIS_MACHINE = USDT_ARM64,
#else
	USDT_THIS_MACHINE = USDT_X86_64,
#endif
};

enum usdt_operand {
	/* `offset` itself. */
	USDT_CONSTANT,
	/* The low bytes of `base`. */
	USDT_REGISTER,
	/* In memory, at `base + index * scale + offset`. */
	USDT_MEMORY,
};

struct usdt_argument {
	enum usdt_operand operand;
	/* 1, 2, 4 or 8. */
	uint8_t size_bytes;
	bool is_signed;
	/* Registers, each as the number of its 8-byte word in the kernel's struct pt_regs. */
	uint8_t base;
	uint8_t index;
	/* 0 without an index. */
	uint8_t scale;
	int64_t offset;
};

size_t usdt_count_arguments(const char *arguments);

/* Argument `number`, counted from 0. Fails if there is none, or for a form that needs a symbol or a float register. */
struct error *usdt_parse_argument(const char *arguments, size_t number, enum usdt_machine machine,
                                  struct usdt_argument *out);
