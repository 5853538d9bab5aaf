/* Built in many ways by the tests of names. It spins for as many milliseconds as it is told. */
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink;

__attribute__((always_inline)) static inline void innermost(void)
{
    for (int i = 0; i < 200000; i++)
        sink += (unsigned long)i;
}

__attribute__((always_inline)) static inline void inlined(void)
{
    innermost();
}

__attribute__((noinline)) static void hidden(void)
{
    inlined();
}

void exported(long milliseconds);

__attribute__((noinline)) void exported(long milliseconds)
{
    while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000))
        hidden();
}

int main(int argc, char **argv)
{
    exported(argc > 1 ? strtol(argv[1], NULL, 10) : 0);
    return sink == 1;
}
