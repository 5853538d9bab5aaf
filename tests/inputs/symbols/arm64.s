// What arm64 leaves without an FDE, and a function that signs its return address.
    .text
    .globl _start
_start:
    mov x29, #0
in_entry:
    b signs

signs:
    .cfi_startproc
    hint #25
    .cfi_negate_ra_state
signed:
    stp x29, x30, [sp, #-32]!
    .cfi_def_cfa_offset 32
    .cfi_offset x29, -32
    .cfi_offset x30, -24
framed:
    bl imported
    .cfi_endproc

before_sigreturn:
    nop
    mov x8, #139
    svc #0

    .section .init, "ax"
    stp x29, x30, [sp, #-16]!
in_init:
    mov x29, sp
    bl signs
    ldp x29, x30, [sp], #16
leaving_init:
    ret
