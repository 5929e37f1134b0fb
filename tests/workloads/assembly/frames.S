/*
 * Functions that build their frames as hand-written assembly does. Each takes a number of rounds for its loop in rdi,
 * and a function to call in rsi. Their symbols have no type, so that the unwinder does not know where they start, as in
 * a stripped library.
 */
#define FUNCTION(name) .p2align 4; .globl name; name:
#define LOOP 9: dec %rdi; jnz 9b

	.text

/* The code from here to movable_end has no unwind data, and also runs as JIT code when it is copied. */
FUNCTION(movable_start)

FUNCTION(fixed_frame)
	push %rbx
	sub $48, %rsp
	LOOP
	call *%rsi
	add $48, %rsp
	pop %rbx
	ret

/* As in OpenBLAS: the old stack pointer is in rbx, and the return lies beyond thousands of unrolled instructions. */
FUNCTION(sp_in_register)
	push %rbx
	mov %rsp, %rbx
	sub $256, %rsp
	and $-256, %rsp
	LOOP
	call *%rsi
	.rept 2200
	inc %eax
	.endr
	mov %rbx, %rsp
	pop %rbx
	ret

/* As in libjpeg-turbo: the old stack pointer is in the aligned frame, and rbp points at it. */
FUNCTION(sp_in_memory)
	push %rbp
	mov %rsp, %rax
	sub $8, %rsp
	and $-32, %rsp
	mov %rax, (%rsp)
	mov %rsp, %rbp
	sub $64, %rsp
	LOOP
	call *%rsi
	mov %rbp, %rsp
	pop %rsp
	pop %rbp
	ret

/* As in libsodium: the frame holds its own size, which depends on the alignment of the stack. */
FUNCTION(size_in_memory)
	mov %rsp, %r11
	and $31, %r11
	add $64, %r11
	sub %r11, %rsp
	mov %r11, 8(%rsp)
	mov %rbp, 16(%rsp)
	xor %ebp, %ebp
	LOOP
	call *%rsi
	mov 8(%rsp), %r11
	mov 16(%rsp), %rbp
	add %r11, %rsp
	ret

/* As in dav1d: every path to the return goes through an indirect jump, and a private helper changes rbp. */
FUNCTION(jump_table)
	push %rbp
	sub $32, %rsp
	LOOP
	lea 2f(%rip), %rax
	jmp *%rax
1:	xor %eax, %eax
2:	call 3f
	call *%rsi
	add $32, %rsp
	pop %rbp
	ret
3:	xor %ebp, %ebp
	ret

/* A stub without a frame, which jumps to the function and is followed by no code. */
FUNCTION(stub)
	LOOP
	jmp *%rsi
	ud2

/* The frame pointer is kept in a scratch register instead of on the stack. */
FUNCTION(fp_in_register)
	mov %rbp, %r10
	xor %ebp, %ebp
	LOOP
	mov %r10, %rbp
	ret

FUNCTION(movable_end)

/* As in OpenSSL's AES-GCM: the CFI finds the frame through rax, across a call to a helper that leaves rax alone. */
FUNCTION(frame_in_scratch_register)
	.cfi_startproc
	mov %rsp, %rax
	.cfi_def_cfa_register %rax
	and $-128, %rsp
	call 1f
	mov %rax, %rsp
	.cfi_def_cfa_register %rsp
	ret
	.cfi_endproc
	.cfi_startproc
1:	LOOP
	ret
	.cfi_endproc

/*
 * The CFI says that the function has no frame. Call it right after fixed_frame(). Its frame then starts with the stale
 * return address of that function's call, from which the rest of the stack would unwind to the root.
 */
FUNCTION(empty_cfi)
	.cfi_startproc
	sub $64, %rsp
	LOOP
	add $64, %rsp
	ret
	.cfi_endproc

/* The CFI has only one of three pushes. */
FUNCTION(wrong_cfi)
	.cfi_startproc
	push $0
	.cfi_adjust_cfa_offset 8
	push $0
	push $0
	LOOP
	call *%rsi
	add $24, %rsp
	.cfi_adjust_cfa_offset -8
	ret
	.cfi_endproc

/* The CFI does not mention that the function saves and changes rbp. */
FUNCTION(incomplete_cfi)
	.cfi_startproc
	push %rbp
	.cfi_adjust_cfa_offset 8
	xor %ebp, %ebp
	LOOP
	call *%rsi
	pop %rbp
	.cfi_adjust_cfa_offset -8
	ret
	.cfi_endproc

/*
 * As in LuaJIT: an interpreter that jumps to the trace in rdx. The trace lowers the stack pointer, and leaves by
 * jumping to interpreter_exit, which finds the frame again through rbx.
 */
FUNCTION(interpreter)
	.cfi_startproc
	push %rbx
	.cfi_adjust_cfa_offset 8
	.cfi_offset %rbx, -16
	sub $32, %rsp
	.cfi_adjust_cfa_offset 32
	mov %rsp, %rbx
	jmp *%rdx
	.globl interpreter_exit
interpreter_exit:
	mov %rbx, %rsp
	add $32, %rsp
	.cfi_adjust_cfa_offset -32
	pop %rbx
	.cfi_adjust_cfa_offset -8
	ret
	.cfi_endproc

/* The C code copies this, and appends the jump to interpreter_exit. */
FUNCTION(trace_start)
	.rept 6
	push $0
	.endr
	LOOP
	call *%rsi
	.globl trace_end
trace_end:

	.section .note.GNU-stack, "", @progbits
