#include "binary/elf/place_references.h"

#include <string.h>

#include "binary/elf/code_layout.h"
#include "binary/elf/elf.h"

#define PLACE_LIMIT_BYTES 1024
#define REFERENCE_LIMIT (1 << 18)

struct reference_scan {
	const struct binary *binary;
	ARRAY(struct place_reference) found;
};

uint32_t place_line(const struct binary *binary, uint64_t address)
{
	struct cursor bytes = binary_cursor_at(binary, address);
	const char *text = (const char *)bytes.at;
	size_t length = bytes.left ? strnlen(text, MIN(bytes.left, PLACE_LIMIT_BYTES)) : 0;
	/* strtoul() would follow a run of digits beyond the limit, once for each instruction that refers to it. */
	bool is_terminated = length < MIN(bytes.left, PLACE_LIMIT_BYTES);
	const char *colon = is_terminated ? memrchr(text, ':', length) : NULL;
	if (!colon)
		return 0;
	char *end;
	uint32_t line = (uint32_t)strtoul(colon + 1, &end, 10);
	return end == text + length ? line : 0;
}

static void consider(struct reference_scan *scan, uint64_t string, uint64_t instruction)
{
	if (arrlen(scan->found) < REFERENCE_LIMIT && place_line(scan->binary, string))
		arrput(scan->found, ((struct place_reference){ string, instruction }));
}

static uint32_t word_at(const uint8_t *bytes)
{
	uint32_t word;
	memcpy(&word, bytes, sizeof(word));
	return word;
}

/* Looks for `lea STRING(%rip), REGISTER`, and for the `mov $STRING, REGISTER` of position-dependent code. */
static void scan_x86_64(struct reference_scan *scan, const uint8_t *code, size_t size_bytes, uint64_t address)
{
	for (size_t at = 0; at + 6 <= size_bytes; at++) {
		if (code[at] == 0x8d && (code[at + 1] & 0xc7) == 0x05)
			consider(scan, address + at + 6 + (uint64_t)(int32_t)word_at(code + at + 2), address + at);
		else if ((code[at] & 0xf8) == 0xb8)
			consider(scan, word_at(code + at + 1), address + at);
	}
}

/* Looks for `adr`, and for an `add` to a register that an `adrp` has set to the string's page. */
static void scan_arm64(struct reference_scan *scan, const uint8_t *code, size_t size_bytes, uint64_t address)
{
	uint64_t pages[32] = { 0 };
	for (size_t at = 0; at + 4 <= size_bytes; at += 4) {
		uint32_t word = word_at(code + at);
		uint64_t offset = (uint64_t)((int32_t)((word >> 5 << 2 | (word >> 29 & 3)) << 11) >> 11);
		if ((word & 0x9f000000) == 0x90000000)
			pages[word & 31] = ((address + at) & ~UINT64_C(0xfff)) + (offset << 12);
		else if ((word & 0x9f000000) == 0x10000000)
			consider(scan, address + at + offset, address + at);
		else if ((word & 0xffc00000) == 0x91000000)
			consider(scan, pages[word >> 5 & 31] + (word >> 10 & 0xfff), address + at);
	}
}

ARRAY(struct place_reference) list_place_references(const struct binary *binary)
{
	struct reference_scan scan = { .binary = binary };
	AUTO(elf_end) Elf *elf = binary_elf(binary);
	GElf_Ehdr header;
	bool is_arm64 = gelf_getehdr(elf, &header) && header.e_machine == EM_AARCH64;
	AUTO_ARRAY(struct range) segments = list_code_segments(binary);
	/* Segments may overlap in a crafted file, so no more bytes are scanned than the file has. */
	size_t left_bytes = binary_bytes(binary).left;
	FOR_EACH(segment, segments) {
		size_t size_bytes = 0;
		const uint8_t *code = binary_bytes_at(binary, segment->start, &size_bytes);
		size_bytes = code ? MIN(size_bytes, left_bytes) : 0;
		(is_arm64 ? scan_arm64 : scan_x86_64)(&scan, code, size_bytes, segment->start);
		left_bytes -= size_bytes;
	}
	return scan.found;
}
