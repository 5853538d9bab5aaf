/* For the programs that compare a runtime's layout, as ktally detects it, with its own headers. */
#ifndef KT_TESTS_RUNTIMES_LAYOUT_H
#define KT_TESTS_RUNTIMES_LAYOUT_H

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "collect/runtime/detect.h"

static int wrong;

static void check(const char *what, size_t ours, size_t theirs)
{
    if (ours != theirs)
        printf("%s is %zu, not %zu\n", what, theirs, ours);
    wrong |= ours != theirs;
}

#define CHECK(ours, theirs) check(#ours, ours, theirs)

/* Fills `layout` from the file that the one argument names, and returns a symbol's address in it.
 */
static uint64_t detect(int argc, char **argv, const char *symbol, void *layout, size_t size)
{
    struct kt_wanted_symbol wanted = {.name = symbol};
    struct kt_runtime_finding finding;
    struct kt_error err;
    struct kt_elf elf;

    if (argc != 2 || kt_elf_open(&elf, open(argv[1], O_RDONLY), &err))
        exit(2);
    kt_runtime_detect(&elf, &finding);
    kt_runtime_find_symbols(&elf, &wanted, 1);
    memcpy(layout, finding.layout.own, size);
    return wanted.address;
}

#endif
