/*
 * One ELF file, mapped into memory: its identity, its layout and its functions. Opening reads only the headers, and
 * keeps no descriptor. Everything here is thread-safe.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/error.h"

struct binary;

/* The caller keeps `fd`. Fails for anything but a regular ELF file; the message does not name the file. */
struct error *binary_open(int fd, struct binary **out);

/* Copies the bytes. */
struct error *binary_from_bytes(const void *bytes, size_t size_bytes, struct binary **out);

/* Our own vDSO, which the kernel also gives to every other 64-bit process. */
struct error *binary_open_vdso(struct binary **out);

/* Adds a reference. binary_free() drops one, and accepts NULL. */
struct binary *binary_retain(struct binary *binary);
void binary_free(struct binary *binary);
DEFINE_CLEANUP(struct binary *, binary_free)

/* In hexadecimal; "" without one. */
const char *binary_build_id(const struct binary *binary);

bool binary_is_32_bit(const struct binary *binary);

/* 64-bit, and for the processor that we run on. */
bool binary_is_native(const struct binary *binary);

bool binary_is_go(const struct binary *binary);

/*
 * False once the file has been truncated or rewritten in place. Reading it is still harmless, but gives zeros or
 * another file's bytes: ask after reading, and before trusting the result. Takes nanoseconds.
 */
bool binary_is_intact(const struct binary *binary);

/*
 * The ELF address of the first byte of an executable mapping of the file. Segments can share a page of the file, so
 * the offset alone does not tell. False if the mapping holds no part of any segment.
 */
bool binary_mapping_address(const struct binary *binary, uint64_t file_offset, uint64_t size_bytes, uint64_t *address);

/* False if no byte of the file is loaded at that ELF address. */
bool binary_file_offset(const struct binary *binary, uint64_t address, uint64_t *file_offset);

/* The file's bytes from an ELF address to the end of their segment, or NULL. They live as long as `binary`. */
const uint8_t *binary_bytes_at(const struct binary *binary, uint64_t address, size_t *size_bytes);

/* Gives back the memory of the pages that have been read. They are read again when they are needed. */
void binary_release_pages(const struct binary *binary);

uint64_t binary_entry_address(const struct binary *binary);

struct function_symbol {
	/* As in the file, so perhaps mangled (see demangle.h). Lives as long as the binary. */
	const char *name;
	uint64_t address;
	uint64_t size_bytes;
	/* STT_GNU_IFUNC: the code at `address` only chooses the implementation. */
	bool indirect;
	bool local;
	bool weak;
};

/*
 * The functions that the file defines, as an array for arrfree(): those of its full symbol table or, if it is stripped,
 * the exported ones. Aliases share an address.
 */
ARRAY(struct function_symbol) binary_functions(const struct binary *binary);

/*
 * Those of them that a user may mean by `name`, one for each address: `_ZN2ns1fEi`, `ns::f(int)`, or `ns::f` for all
 * overloads. A compiler's copies (`f.isra.0`) count, but not the parts that it splits off (`f.cold`, `f.part.0`).
 */
ARRAY(struct function_symbol) binary_find_functions(const struct binary *binary, const char *name);
