/*
 * x86-64 functions that are written to mislead the search for instructions that can take a uprobe.
 * tests/unit/capture/test_probe_points.c builds them into a library and analyzes them. They are never run.
 */
#define FUNCTION(name, ...) .globl name; .type name, @function; name: __VA_ARGS__; .size name, . - name

	.text
FUNCTION(return_byte_in_operand, mov $0xc3c3c3c3, %eax; ret)
FUNCTION(data_after_return, lea 1f(%rip), %rax; ret; 1: .byte 0x90, 0xc3)
FUNCTION(jump_into_instruction, jmp 1f + 1; 1: mov $0xc3c3c3c3, %eax; ret)
FUNCTION(unknown_bytes, nop; .byte 0x06; ret)
FUNCTION(vector_first, vpbroadcastb %esi, %ymm16; lock incl (%rdi); ret)
FUNCTION(frame_first, endbr64; sub $24, %rsp; call vector_first; add $24, %rsp; ret)
FUNCTION(argument_overwritten, add $8, %rdi; push %rbx; pop %rbx; ret)
FUNCTION(third_overwritten, mov %rdi, %rdx; push %rbx; pop %rbx; ret)
FUNCTION(loop_after_start, xor %eax, %eax; 1: inc %eax; jne 1b; ret)
FUNCTION(system_call_first, mov $73, %eax; syscall; cmp $-4095, %rax; jae 1f; 1: ret)
FUNCTION(copy_first, mov %rdx, %rcx; rep movsb; push %rbx; pop %rbx; ret)
FUNCTION(short_absolute_address, addr32 mov 0x90909090, %eax; ret)
FUNCTION(two_immediates, extrq $0xc3, $0xc3, %xmm0; ret)
FUNCTION(amd_vector_first, vprotd $0xc3, %xmm1, %xmm2; ret)
FUNCTION(sanitizer_trap, js 1f; ret; 1: ud1 0x16(%eax), %eax)
FUNCTION(frame_by_enter, enter $16, $0; push %rbx; pop %rbx; leave; ret)
FUNCTION(stack_pointer_exchanged, xchg %rax, %rsp; push %rbx; ret)
FUNCTION(switch_jump, add %rdx, %rax; jmp *%rax)
FUNCTION(pointer_replaces_sum, add %rdx, %rax; cmovne %rsi, %rax; jmp *%rax)
FUNCTION(with_cold_part, js 1f; je 2f; ret)
FUNCTION(cold_part, 1: ret; 2: ret)
FUNCTION(has_unwind_data, .cfi_startproc; .byte 0xb8; .globl misaligned; misaligned: .long 0xc3c3c3c3; ret; .cfi_endproc)

	.data
FUNCTION(in_data, ret)

	.section .note.GNU-stack, "", @progbits
