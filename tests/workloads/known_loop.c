/* known_loop ROUNDS: retires two instructions a round, in `spin` under `outer`. */
#include <stdlib.h>

__attribute__((noinline)) static void spin(unsigned long rounds)
{
#ifdef __aarch64__
    __asm__ volatile("1: subs %0, %0, #1\n b.ne 1b" : "+r"(rounds) : : "cc");
#else
    __asm__ volatile("1: dec %0\n jnz 1b" : "+r"(rounds) : : "cc");
#endif
}

__attribute__((noinline)) static void outer(unsigned long rounds)
{
    spin(rounds);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    outer(strtoul(argv[1], NULL, 10));
    return 0;
}
