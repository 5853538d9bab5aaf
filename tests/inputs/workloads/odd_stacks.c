/* odd_stacks MILLISECONDS KIND...: spends that long under frames that no compiler would make. */
#include <pthread.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "burn.h"

static long milliseconds;

/*
 * Assembly without rules, which aligns its stack and counts in the frame pointer's register. The
 * first keeps its old sp on the new stack, and calls the second, which keeps it in a register.
 * in_register has rules, with the CFA in a register that its callees save and reuse. Each calls its
 * second argument at the end. forged returns to an address that follows no call.
 */
void on_stack(long rounds, void (*then)(void));
void in_register(long rounds, void (*then)(void));
void forged(long rounds);

#define FUNCTION(name, code)                                                                       \
    __asm__(".text; .globl " #name "; .type " #name ", %function; " #name ":" code                 \
            "; .size " #name ", . - " #name)

#ifdef __aarch64__
FUNCTION(on_stack, "stp x29, x30, [sp, -16]!; mov x9, sp; sub x10, sp, 64; and sp, x10, -64;"
                   "str x9, [sp, 8]; mov x29, x0; bl in_scratch; ldr x9, [sp, 8]; mov sp, x9;"
                   "ldp x29, x30, [sp], 16; ret");
FUNCTION(in_scratch,
         "stp x19, x30, [sp, -16]!; mov x19, sp; and sp, x19, -256;"
         "1: subs x0, x0, 1; b.ne 1b; blr x1; mov sp, x19; ldp x19, x30, [sp], 16; ret");
FUNCTION(in_register,
         ".cfi_startproc; stp x20, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x20, -16;"
         ".cfi_offset x30, -8; mov x20, sp; .cfi_def_cfa_register x20; and sp, x20, -256; blr x1;"
         "mov sp, x20; .cfi_def_cfa_register sp; ldp x20, x30, [sp], 16; .cfi_def_cfa_offset 0;"
         ".cfi_restore x30; .cfi_restore x20; ret; .cfi_endproc");
FUNCTION(forged,
         ".cfi_startproc; mov x9, x30; .cfi_register x30, x9; adr x30, 1f; b counts; nop; nop;"
         "1: ret x9; .cfi_endproc");
FUNCTION(counts, "1: subs x0, x0, 1; b.ne 1b; ret");
#define SPOILED "x20"
#else
FUNCTION(on_stack, "push %rbp; mov %rsp, %rax; sub $64, %rsp; and $-64, %rsp; mov %rax, 8(%rsp);"
                   "mov %rdi, %rbp; call in_scratch; mov 8(%rsp), %rsp; pop %rbp; ret");
FUNCTION(in_scratch, "push %rbx; mov %rsp, %rbx; and $-256, %rsp; 1: dec %rdi; jnz 1b; call *%rsi;"
                     "mov %rbx, %rsp; pop %rbx; ret");
FUNCTION(in_register,
         ".cfi_startproc; push %r13; .cfi_def_cfa_offset 16; .cfi_offset %r13, -16; mov %rsp, %r13;"
         ".cfi_def_cfa_register %r13; and $-256, %rsp; call *%rsi; mov %r13, %rsp;"
         ".cfi_def_cfa_register %rsp; pop %r13; .cfi_def_cfa_offset 8; ret; .cfi_endproc");
FUNCTION(forged, ".cfi_startproc; lea 1f(%rip), %rax; push %rax; jmp counts; .fill 8, 1, 0x90;"
                 "1: ret; .cfi_endproc");
FUNCTION(counts, "1: dec %rdi; jnz 1b; ret");
#define SPOILED "r13"
#endif

FRAME(void leaf(void))
{
    for (int i = 0; i < 100000; i++)
        KEEP();
}

FRAME(void spoiler(void))
{
#ifdef __aarch64__
    __asm__ volatile("mov x20, 0" ::: SPOILED);
#else
    __asm__ volatile("xor %%r13d, %%r13d" ::: SPOILED);
#endif
    leaf();
}

FRAME(void assembly(void))
{
    BURN(milliseconds, 1, on_stack(100000, leaf));
}

FRAME(void other_register(void))
{
    BURN(milliseconds, 1, in_register(0, spoiler));
}

FRAME(void forgery(void))
{
    BURN(milliseconds, 1, forged(100000));
}

FRAME(void on_fiber(void))
{
    BURN(milliseconds, 1, leaf());
}

FRAME(void fiber(void))
{
    static ucontext_t home, away;

    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = (void *)fresh_pages(16), .ss_size = 16 * 4096L};
    away.uc_link = &home;
    makecontext(&away, on_fiber, 0);
    swapcontext(&home, &away);
}

FRAME(void *in_thread(void *unused))
{
    BURN(milliseconds, 1, leaf());
    return unused;
}

FRAME(void thread(void))
{
    pthread_t other;

    pthread_create(&other, NULL, in_thread, NULL);
    pthread_join(other, NULL);
}

/* Replaces the page of code that holds `leaf` with an anonymous copy, as huge-page loaders do. */
FRAME(void remapped(void))
{
    const size_t size = (size_t)getpagesize();
    char *page = (char *)leaf - ((uintptr_t)leaf & (size - 1));
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    memcpy(copy, page, size);
    __builtin___clear_cache(copy, copy + size);
    if (mprotect(copy, size, PROT_READ | PROT_EXEC) ||
        mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, page) == MAP_FAILED)
        abort();
    BURN(milliseconds, 1, leaf());
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } kinds[] = {{"assembly", assembly}, {"other_register", other_register},
                 {"forgery", forgery},   {"fiber", fiber},
                 {"thread", thread},     {"remapped", remapped}};

    milliseconds = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    for (int i = 2; i < argc; i++)
        for (size_t k = 0; k < sizeof(kinds) / sizeof(kinds[0]); k++)
            if (!strcmp(argv[i], kinds[k].name))
                kinds[k].run();
    return 0;
}
