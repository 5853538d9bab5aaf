/* A library that is built under two names, with frames of different sizes at the same offsets. */
#include "../workloads/burn.h"

#ifndef WORK
#define WORK work_one
#define ROOM 200
#endif

FRAME(void WORK(long milliseconds))
{
    char room[ROOM];

    __asm__ volatile("" ::"r"(room) : "memory");
    burn(milliseconds);
}

FRAME(void run(long milliseconds))
{
    WORK(milliseconds);
    KEEP();
}
