#include "binary/operator_new.h"

#include <string.h>

#include "binary/x86_decoder.h"

#define FUNCTION_BYTE_LIMIT 256
/* The call of the handler comes at most this many instructions after the call that has returned it. */
#define HANDLER_DISTANCE_LIMIT 3

/* What matters here of one instruction. */
struct possible_call {
	/* 0 if the bytes are not an instruction. */
	size_t size_bytes;
	/* For a direct call, the address of the callee. For a call through the GOT, the address of the slot. */
	uint64_t callee;
	bool is_through_slot;
	/* It calls the address in the register in which functions return their result. */
	bool calls_result;
};

#if defined(__x86_64__)

static struct possible_call decode_call(const uint8_t *bytes, size_t size_bytes, uint64_t address)
{
	struct x86_instruction decoded;
	if (!x86_decode(bytes, size_bytes, &decoded))
		return (struct possible_call){ 0 };
	const ZydisDecodedInstruction *info = &decoded.info;
	struct possible_call call = { .size_bytes = info->length };
	if (info->mnemonic != ZYDIS_MNEMONIC_CALL)
		return call;
	call.is_through_slot = info->opcode == 0xff && info->raw.modrm.mod == 0 && info->raw.modrm.rm == 5;
	if (call.is_through_slot || info->raw.imm[0].is_relative)
		call.callee = address + info->length +
		              (call.is_through_slot ? info->raw.disp.value : info->raw.imm[0].value.s);
	/* call *%rax */
	call.calls_result = bytes[0] == 0xff && bytes[1] == 0xd0;
	return call;
}

#else

static struct possible_call decode_call(const uint8_t *bytes, size_t size_bytes, uint64_t address)
{
	uint32_t word;
	if (size_bytes < sizeof(word))
		return (struct possible_call){ 0 };
	memcpy(&word, bytes, sizeof(word));
	/* BL, and BLR X0. */
	bool is_direct = (word & 0xfc000000) == 0x94000000;
	return (struct possible_call){ .size_bytes = sizeof(word),
		                       .callee = is_direct ? address + (int64_t)((int32_t)(word << 6) >> 6) * 4 : 0,
		                       .calls_result = word == 0xd63f0000 };
}

#endif

static bool calls_allocator(struct plt *plt, const struct possible_call *call)
{
	static const char *const names[] = { "malloc", "aligned_alloc", "memalign", "posix_memalign" };
	struct plt_entry entry = { 0 };
	if (call->is_through_slot)
		plt_name_by_slot(plt, call->callee, &entry);
	else
		plt_find(plt, call->callee, &entry);
	for (size_t i = 0; entry.name && i < COUNT_OF(names); i++)
		if (strcmp(entry.name, names[i]) == 0)
			return true;
	return false;
}

bool looks_like_operator_new(const struct binary *binary, struct plt *plt, struct range function)
{
	size_t size_bytes = function.end - function.start, available_bytes = 0;
	const uint8_t *bytes = binary_bytes_at(binary, function.start, &available_bytes);
	if (!bytes || size_bytes > MIN(available_bytes, FUNCTION_BYTE_LIMIT) || !binary_is_native(binary))
		return false;
	bool allocates = false, calls_handler = false;
	unsigned since_call = HANDLER_DISTANCE_LIMIT;
	for (size_t offset = 0; offset < size_bytes;) {
		struct possible_call call = decode_call(bytes + offset, size_bytes - offset, function.start + offset);
		if (!call.size_bytes)
			return false;
		offset += call.size_bytes;
		calls_handler |= call.calls_result && since_call < HANDLER_DISTANCE_LIMIT;
		since_call++;
		if (call.callee && calls_allocator(plt, &call))
			allocates = true;
		else if (call.callee)
			since_call = 0;
	}
	return allocates && calls_handler;
}
