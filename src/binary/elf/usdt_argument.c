#include "binary/elf/usdt_argument.h"

#include <ctype.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/memory.h"

#define ARM64_STACK_POINTER 31

/* The registers in the order of struct pt_regs. Each row also has the names of the low 32, 16 and 8 bits. */
static const char
	*const x86_registers[][4] = {
		{ "r15", "r15d", "r15w", "r15b" }, { "r14", "r14d", "r14w", "r14b" },
		{ "r13", "r13d", "r13w", "r13b" }, { "r12", "r12d", "r12w", "r12b" },
		{ "rbp", "ebp", "bp", "bpl" },     { "rbx", "ebx", "bx", "bl" },
		{ "r11", "r11d", "r11w", "r11b" }, { "r10", "r10d", "r10w", "r10b" },
		{ "r9", "r9d", "r9w", "r9b" },     { "r8", "r8d", "r8w", "r8b" },
		{ "rax", "eax", "ax", "al" },      { "rcx", "ecx", "cx", "cl" },
		{ "rdx", "edx", "dx", "dl" },      { "rsi", "esi", "si", "sil" },
		{ "rdi", "edi", "di", "dil" },     [19] = { "rsp", "esp", "sp", "spl" },
	};

/* Skips spaces, and then the expected character if it is next. Returns whether it was. */
static bool skip(const char **at, char expected)
{
	*at += strspn(*at, " ");
	if (**at != expected)
		return false;
	(*at)++;
	return true;
}

static bool read_number(const char **at, int64_t *number)
{
	char *end;
	*number = (int64_t)strtoull(*at, &end, 0);
	bool found = end != *at;
	*at = end;
	return found;
}

static bool read_word(const char **at, const char *word)
{
	size_t length = strlen(word);
	if (strncmp(*at, word, length) != 0 || isalnum((unsigned char)(*at)[length]))
		return false;
	*at += length;
	return true;
}

static bool read_x86_register(const char **at, uint8_t *number)
{
	if (!skip(at, '%'))
		return false;
	for (size_t i = 0; i < COUNT_OF(x86_registers); i++) {
		for (size_t width = 0; width < 4 && x86_registers[i][width]; width++) {
			if (read_word(at, x86_registers[i][width])) {
				*number = i;
				return true;
			}
		}
	}
	return false;
}

/* Parses an operand such as `$5`, `%rax`, `-8(%rbp)` or `16(%rax,%rdx,8)`. */
static bool read_x86_operand(const char **at, struct usdt_argument *out)
{
	if (skip(at, '$')) {
		out->operand = USDT_CONSTANT;
		return read_number(at, &out->offset);
	}
	if (**at == '%') {
		out->operand = USDT_REGISTER;
		return read_x86_register(at, &out->base);
	}
	out->operand = USDT_MEMORY;
	read_number(at, &out->offset);
	if (!skip(at, '(') || !read_x86_register(at, &out->base))
		return false;
	if (skip(at, ',')) {
		int64_t scale = 1;
		if (!read_x86_register(at, &out->index) || (skip(at, ',') && !read_number(at, &scale)) ||
		    (scale != 1 && scale != 2 && scale != 4 && scale != 8))
			return false;
		out->scale = scale;
	}
	return skip(at, ')');
}

/* `widths` has the allowed prefixes: `x` for 64 bits and `w` for 32. `sp` is always allowed. */
static bool read_arm64_register(const char **at, const char *widths, uint8_t *number)
{
	*at += strspn(*at, " ");
	if (read_word(at, "sp")) {
		*number = ARM64_STACK_POINTER;
		return true;
	}
	if (!**at || !strchr(widths, **at) || !isdigit((unsigned char)(*at)[1]))
		return false;
	char *end;
	unsigned long parsed = strtoul(*at + 1, &end, 10);
	*at = end;
	*number = parsed;
	return parsed < ARM64_STACK_POINTER;
}

/* Parses what follows the comma after the base register: `16`, `x1` or `x1, lsl 3`. */
static bool read_arm64_displacement(const char **at, struct usdt_argument *out)
{
	skip(at, '#');
	if (read_number(at, &out->offset))
		return true;
	if (!read_arm64_register(at, "x", &out->index))
		return false;
	int64_t shift = 0;
	if (skip(at, ',')) {
		*at += strspn(*at, " ");
		if (!read_word(at, "lsl"))
			return false;
		skip(at, '#');
		if (!read_number(at, &shift) || shift < 0 || shift > 3)
			return false;
	}
	out->scale = 1 << shift;
	return true;
}

/* Parses an operand such as `5`, `x0`, `[sp, 16]` or `[x0, x1, lsl 3]`. */
static bool read_arm64_operand(const char **at, struct usdt_argument *out)
{
	if (skip(at, '[')) {
		out->operand = USDT_MEMORY;
		return read_arm64_register(at, "x", &out->base) &&
		       (!skip(at, ',') || read_arm64_displacement(at, out)) && skip(at, ']');
	}
	skip(at, '#');
	out->operand = USDT_CONSTANT;
	if (read_number(at, &out->offset) || read_word(at, "xzr") || read_word(at, "wzr"))
		return true;
	out->operand = USDT_REGISTER;
	return read_arm64_register(at, "xw", &out->base);
}

static bool read_argument(const char *at, enum usdt_machine machine, struct usdt_argument *out)
{
	/* Notes from the oldest versions of <sys/sdt.h> have no `SIZE@`. */
	int64_t size = 8;
	if (strchr(at, '@') && (!read_number(&at, &size) || size < -8 || size > 8 || !skip(&at, '@')))
		return false;
	*out = (struct usdt_argument){ .size_bytes = labs(size), .is_signed = size < 0 };
	return __builtin_popcount(out->size_bytes) == 1 &&
	       (machine == USDT_ARM64 ? read_arm64_operand(&at, out) : read_x86_operand(&at, out)) && !*at;
}

/* Moves to the next argument, and returns its length. Spaces separate arguments, except inside brackets. */
static size_t find_argument(const char **at)
{
	*at += strspn(*at, " ");
	size_t length = 0;
	for (bool inside = false; (*at)[length] && (inside || (*at)[length] != ' '); length++)
		inside = strchr("[(", (*at)[length]) || (inside && !strchr("])", (*at)[length]));
	return length;
}

size_t usdt_count_arguments(const char *arguments)
{
	size_t count = 0;
	for (size_t length; (length = find_argument(&arguments)); arguments += length)
		count++;
	return count;
}

struct error *usdt_parse_argument(const char *arguments, size_t number, enum usdt_machine machine,
                                  struct usdt_argument *out)
{
	size_t length = find_argument(&arguments);
	for (size_t i = 0; i < number && length; i++) {
		arguments += length;
		length = find_argument(&arguments);
	}
	if (!length)
		return error_new("the probe has no argument %zu", number);
	AUTO_FREE char *text = format_string("%.*s", (int)length, arguments);
	if (!read_argument(text, machine, out))
		return error_new("cannot read the probe's argument %zu, which is at %s", number, text);
	return NULL;
}
