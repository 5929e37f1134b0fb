#include "binary/elf/code_copy.h"

#include <string.h>

#include "binary/elf/elf.h"

/* Real files have about five loadable segments. The limit bounds the work that a crafted file can cause. */
#define SEGMENT_LIMIT 16

bool is_copy_of_code(const uint8_t *in_memory, const uint8_t *in_file, size_t size_bytes, size_t breakpoint_limit)
{
	if (memcmp(in_memory, in_file, size_bytes) == 0)
		return true;
	for (size_t at = 0, count = 0; at < size_bytes; at += sizeof(BREAKPOINT)) {
		size_t length = MIN(sizeof(BREAKPOINT), size_bytes - at);
		if (memcmp(in_memory + at, in_file + at, length) != 0 &&
		    (memcmp(in_memory + at, BREAKPOINT, length) != 0 || ++count > breakpoint_limit))
			return false;
	}
	return true;
}

static ARRAY(GElf_Phdr) read_loadable_segments(const struct binary *binary)
{
	AUTO(elf_end) Elf *elf = binary_elf(binary);
	ARRAY(GElf_Phdr) headers = NULL;
	GElf_Phdr header;
	for (int i = 0; elf && arrlen(headers) < SEGMENT_LIMIT && gelf_getphdr(elf, i, &header); i++)
		if (header.p_type == PT_LOAD)
			arrput(headers, header);
	return headers;
}

ARRAY(struct loaded_segment) find_loaded_segments(const struct binary *binary, uint64_t address, uint64_t file_offset)
{
	AUTO_ARRAY(GElf_Phdr) headers = read_loadable_segments(binary);
	ARRAY(struct loaded_segment) segments = NULL;
	FOR_EACH(mapped, headers) {
		if (mapped->p_offset >= file_offset + (uint64_t)getpagesize() ||
		    mapped->p_offset + mapped->p_filesz <= file_offset)
			continue;
		uint64_t bias = address - (mapped->p_vaddr - mapped->p_offset + file_offset);
		FOR_EACH(code, headers) {
			size_t size_bytes;
			const uint8_t *bytes = binary_bytes_at(binary, code->p_vaddr, &size_bytes);
			struct loaded_segment segment = { code->p_vaddr + bias, bias, cursor_over(bytes, size_bytes) };
			if (bytes && code->p_flags & PF_X && segment.start <= UINT64_MAX - size_bytes)
				arrput(segments, segment);
		}
	}
	return segments;
}
