/*
 * A small JIT. It copies three functions that keep the frame pointer into anonymous memory, names
 * them in its perf map, and runs them, each calling the next, for half a second of CPU time.
 */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define SLOT 64

#ifdef __aarch64__
/* Each makes a frame record. The caller calls the next slot; the leaf counts its argument down. */
static const uint32_t caller[] = {0xa9bf7bfd, 0x910003fd, 0x9400000e, 0xa8c17bfd, 0xd65f03c0};
static const uint32_t leaf[] = {0xa9bf7bfd, 0x910003fd, 0xf1000400,
                                0x54ffffe1, 0xa8c17bfd, 0xd65f03c0};
#else
/* Each sets the frame pointer. The caller calls the next slot; the leaf counts its argument down.
 */
static const uint8_t caller[] = {0x55, 0x48, 0x89, 0xe5, 0xe8, SLOT - 9, 0, 0, 0, 0x5d, 0xc3};
static const uint8_t leaf[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
#endif

int main(void)
{
    static const char *const names[] = {"outerCaller", "middleCaller", "int hotLeaf(int)"};
    char *code = mmap(NULL, 3 * (size_t)SLOT, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char path[64];

    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());

    FILE *map = fopen(path, "we");
    if (!map)
        return 1;
    for (size_t i = 0; i < 3 && code != MAP_FAILED; i++) {
        memcpy(code + i * SLOT, i < 2 ? caller : leaf, i < 2 ? sizeof(caller) : sizeof(leaf));
        fprintf(map, "%lx %x %s\n", (uintptr_t)code + i * SLOT, SLOT, names[i]);
    }
    if (fclose(map) || code == MAP_FAILED)
        return 1;
    __builtin___clear_cache(code, code + 3 * (size_t)SLOT);
    while (clock() < CLOCKS_PER_SEC / 2)
        ((void (*)(long))code)(1000000);
    return 0;
}
