#include "binary/x86_decoder.h"

#if defined(__x86_64__)

#include <Zydis/Decoder.h>
#include <pthread.h>

static ZydisDecoder decoder;

static void init_decoder(void)
{
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
}

/*
 * Zydis also accepts the instructions of the Knights Corner coprocessor. Other processors reject those encodings or use
 * them for newer instructions, whose lengths may differ.
 */
static bool is_knights_corner(const ZydisDecodedInstruction *info)
{
	return info->encoding == ZYDIS_INSTRUCTION_ENCODING_MVEX || info->meta.isa_ext == ZYDIS_ISA_EXT_KNC ||
	       info->meta.isa_ext == ZYDIS_ISA_EXT_KNCE || info->meta.isa_ext == ZYDIS_ISA_EXT_KNCV;
}

bool x86_decode(const uint8_t *bytes, size_t size_bytes, struct x86_instruction *instruction)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, init_decoder);
	return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, &instruction->context, bytes, size_bytes,
	                                                  &instruction->info)) &&
	       !is_knights_corner(&instruction->info);
}

bool x86_decode_operands(struct x86_instruction *instruction)
{
	return ZYAN_SUCCESS(ZydisDecoderDecodeOperands(&decoder, &instruction->context, &instruction->info,
	                                               instruction->operands, instruction->info.operand_count));
}

int x86_register_number(ZydisRegister name)
{
	/* Indexed in the processor's order: rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8 and up. */
	static const uint8_t dwarf_numbers[] = { 0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15 };
	if (name < ZYDIS_REGISTER_AL || name > ZYDIS_REGISTER_R15)
		return -1;
	if (name < ZYDIS_REGISTER_RAX)
		name = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
	return name >= ZYDIS_REGISTER_RAX && name <= ZYDIS_REGISTER_R15 ? dwarf_numbers[name - ZYDIS_REGISTER_RAX] : -1;
}

#endif
