/*
 * Finding what was stripped from a file. A candidate is taken only if its build id matches, or,
 * where there is none, its checksum. Each function leaves `found` zeroed if it returns false.
 */
#ifndef KT_SYMBOL_DEBUG_FILE_H
#define KT_SYMBOL_DEBUG_FILE_H

#include "symbol/elf_file.h"

/* By build id, then by .gnu_debuglink; under `root_fd` (unless -1), then under our own root. */
bool kt_debug_file_find(const struct kt_elf *elf, const char *path, int root_fd,
                        struct kt_elf *found);

/* The file into which dwz moved the DWARF that `debug` shares with others. */
bool kt_debug_file_find_shared(const struct kt_elf *debug, const char *path, int root_fd,
                               struct kt_elf *found);

/* The build id of that file, if there is one. */
bool kt_debug_file_shared_id(const struct kt_elf *debug, char id[2 * KT_ELF_MAX_BUILD_ID + 1]);

/* Whether libdebuginfod is installed and DEBUGINFOD_URLS names a server; the error says if not. */
int kt_debuginfod_check(struct kt_error *err);

/* Asks the debuginfod servers, which may take long. */
bool kt_debug_file_fetch(const char *build_id, struct kt_elf *found);

/* MiniDebugInfo: the symbol table that .gnu_debugdata holds, packed with xz. */
bool kt_debug_file_unpack(const struct kt_elf *elf, struct kt_elf *found);

#endif
