/*
 * Parses the text by which a USDT note says where the probe's arguments are when it is hit, such as
 * `8@%rdi -4@8(%rsp)`. Spaces separate the arguments. Each is `SIZE@OPERAND`, with a negative size in bytes for a
 * signed value, and an operand in the assembler's syntax.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* The most arguments that a probe of <sys/sdt.h> can have. */
#define USDT_ARGUMENT_LIMIT 12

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
	/* The argument's value is `offset`. */
	USDT_CONSTANT,
	/* The value is the low `size_bytes` bytes of the register `base`. */
	USDT_REGISTER,
	/* The value is in memory, at `base + index * scale + offset`. */
	USDT_MEMORY,
};

struct usdt_argument {
	enum usdt_operand operand;
	/* 1, 2, 4 or 8. */
	uint8_t size_bytes;
	bool is_signed;
	/* Two registers. Each is given as the index of its 8-byte word in the kernel's struct pt_regs. */
	uint8_t base;
	uint8_t index;
	/* 0 if the operand has no index register. */
	uint8_t scale;
	int64_t offset;
};

size_t usdt_count_arguments(const char *arguments);

/*
 * Parses argument `number`, counted from 0. Fails if the probe has no such argument, or if its operand is of a kind
 * that is not supported, such as one that refers to a symbol or to a floating-point register.
 */
struct error *usdt_parse_argument(const char *arguments, size_t number, enum usdt_machine machine,
                                  struct usdt_argument *out);
