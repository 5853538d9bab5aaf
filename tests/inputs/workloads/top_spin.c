/* Spins for ever in one of two functions: "top_spin first" or "top_spin second". */
#include <string.h>

static volatile unsigned long first_rounds, second_rounds;

__attribute__((noinline)) static void first_function(void)
{
    for (;;)
        first_rounds++;
}

__attribute__((noinline)) static void second_function(void)
{
    for (;;)
        second_rounds++;
}

int main(int argc, char **argv)
{
    if (argc > 1 && !strcmp(argv[1], "second"))
        second_function();
    first_function();
}
