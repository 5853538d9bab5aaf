/* deep FRAMES: spins until it is ended, under a native stack of that many frames in all. */
#include "burn.h"

/* _start, two of the C library's, and main. */
#define OUTER_FRAMES 4

FRAME(void descend(long depth))
{
    if (depth > 1)
        descend(depth - 1);
    else
        burn(1L << 30);
    KEEP();
}

int main(int argc, char **argv)
{
    descend(argc > 1 ? strtol(argv[1], NULL, 10) - OUTER_FRAMES : 1);
    return 0;
}
