# Hand-written call frame information, with a label at each place that the tests ask about.
    .text
    .globl _start
_start:
    xor %ebp, %ebp
in_entry:
    call realigned
after_entry:
    hlt

realigned:
    .cfi_startproc
    lea 8(%rsp), %r10
    .cfi_def_cfa %r10, 0
cfa_in_r10:
    nop
    .cfi_escape 0x10, 6, 2, 0x76, 0
    .cfi_escape 0x0f, 3, 0x76, 0x78, 0x06
    .cfi_escape 0x10, 3, 2, 0x76, 0x70
like_gcc:
    nop
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
    .cfi_restore %rbx
    .cfi_remember_state
    .cfi_escape 0x0f, 5, 0x77, 0x28, 0x06, 0x23, 0x08
like_openssl:
    nop
    .cfi_escape 0x0f, 10, 0x77, 0x08, 0x79, 0, 0x38, 0x1e, 0x22, 0x06, 0x23, 0x08
above_array:
    nop
    .cfi_escape 0x0f, 4, 0x77, 0x08, 0x38, 0x1e
multiplies:
    nop
    .cfi_restore_state
    .cfi_def_cfa_offset 0
    .cfi_register %rip, %rdi
like_vfork:
    nop
    .cfi_restore %rip
    .cfi_def_cfa_offset 0x10000008
very_large:
    ret
    .cfi_endproc

false_fde:
    .cfi_startproc
    push %rbx
in_false_fde:
    .fill 64, 1, 0xfc
    pop %rbx
    ret
    .cfi_endproc

gap:
    .fill 8191, 1, 0xcc
before_sigreturn:
    nop
sigreturn:
    mov $15, %rax
    syscall
after_sigreturn:
    nop
