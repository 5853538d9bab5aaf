/* A library whose one function spins for ever, having overwritten its return address. */
void lost(void);

void lost(void)
{
#ifdef __aarch64__
    __asm__ volatile("mov x29, #1; mov x30, #1; sub sp, sp, #4096; 1: b 1b");
#else
    __asm__ volatile("mov $1, %ebp; mov %rbp, (%rsp); 1: jmp 1b");
#endif
}
