/*
 * Finding what was stripped from a file. A candidate is taken only if its build id matches, or,
 * where there is none, its checksum. Each function leaves `found` zeroed if it returns false.
 */
#ifndef KT_SYMBOL_DEBUG_FILE_H
#define KT_SYMBOL_DEBUG_FILE_H

#include "symbol/elf_file.h"

enum kt_debug_place {
    KT_DEBUG_PATH,   /* the name is a path, under `root_fd` unless that is -1 */
    KT_DEBUG_SERVER, /* the name is a build id, for debuginfod, which may take long */
};

/* Returns a descriptor for reading, or -1. */
typedef int kt_debug_file_opener(int root_fd, enum kt_debug_place place, const char *name);

/* Does so in this process. */
kt_debug_file_opener kt_debug_file_open;

struct kt_debug_search {
    int root_fd; /* the mapping process's root, which is tried before ours; or -1 */
    kt_debug_file_opener *open;
};

/* By build id, then by .gnu_debuglink. */
bool kt_debug_file_find(const struct kt_elf *elf, const char *path,
                        const struct kt_debug_search *search, struct kt_elf *found);

/* The file into which dwz moved the DWARF that `debug` shares with others. */
bool kt_debug_file_find_shared(const struct kt_elf *debug, const char *path,
                               const struct kt_debug_search *search, struct kt_elf *found);

/* The build id of that file, if there is one. */
bool kt_debug_file_shared_id(const struct kt_elf *debug, char id[2 * KT_ELF_MAX_BUILD_ID + 1]);

/* Whether libdebuginfod is installed and DEBUGINFOD_URLS names a server; the error says if not. */
int kt_debuginfod_check(struct kt_error *err);

/* Asks the debuginfod servers, which may take long. */
bool kt_debug_file_fetch(const char *build_id, kt_debug_file_opener *open, struct kt_elf *found);

/* MiniDebugInfo: the symbol table that .gnu_debugdata holds, packed with xz. */
bool kt_debug_file_unpack(const struct kt_elf *elf, struct kt_elf *found);

#endif
