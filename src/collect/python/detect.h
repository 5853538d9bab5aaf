/* Tells whether an ELF file holds a CPython, and which layout reads it. */
#ifndef KT_COLLECT_PYTHON_DETECT_H
#define KT_COLLECT_PYTHON_DETECT_H

#include "symbol/elf_file.h"
#include "walk_format.h"

struct kt_python_finding {
    struct kt_runtime runtime; /* zeroed unless the file can be walked */
    char problem[160];         /* for a CPython that cannot; otherwise "" */
};

struct kt_python_finding kt_python_detect(const struct kt_elf *elf, const char *path);

#endif
