/* Names for the code and data of one ELF file. One thread at a time may use a module. */
#ifndef KT_SYMBOL_MODULE_H
#define KT_SYMBOL_MODULE_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "symbol/debug_file.h"

#define KT_MAX_INLINE_DEPTH 64

/* Strings stay valid until the next lookup in the same module. */
struct kt_symbol {
    const char *name;         /* demangled */
    const char *linkage_name; /* NULL unless it differs */
    const char *source_file;  /* NULL when unknown */
    uint32_t line;
    uint32_t start_line; /* of the function; 0 when unknown */
};

struct kt_code_names {
    struct kt_symbol symbols[KT_MAX_INLINE_DEPTH]; /* the function, then what it inlined */
    size_t count;                                  /* 0 when the code has no name */
    uint64_t function_offset; /* where the function starts if that is known, or else the offset */
};

struct kt_module_options {
    int root_fd;     /* the mapping process's root, searched for debug files before ours; or -1 */
    bool debug_info; /* read DWARF, for inlined functions, files and lines */
    bool debuginfod;
    bool caller_checks; /* with kt_module_is_overwritten, after a batch of lookups */
    kt_debug_file_opener *open_debug_file; /* NULL to open them in this process */
};

struct kt_module;

/*
 * `fd` is the very file that was mapped, and `path` what its process called it. Both descriptors
 * are borrowed for the call. Opening is cheap: tables are read at the first lookup.
 */
int kt_module_open(int fd, const char *path, const struct kt_module_options *options,
                   struct kt_module **module, struct kt_error *err);
void kt_module_free(struct kt_module *module);

/* Hexadecimal, or "". */
const char *kt_module_build_id(const struct kt_module *module);

/* `offset` counts from the start of the file, and lies inside the instruction. */
void kt_module_name_code(struct kt_module *module, uint64_t offset, struct kt_code_names *names);

/* The link-time address of a file offset. False if no segment loads it. */
bool kt_module_address_of(const struct kt_module *module, uint64_t offset, uint64_t *address);

/* The variable at a link-time address, or NULL. */
const char *kt_module_name_data(struct kt_module *module, uint64_t address);

/* Whether another program has been put into the file, so that lookups find nothing. */
bool kt_module_is_overwritten(struct kt_module *module);

/* The memory that it holds outside the heap: MiniDebugInfo, unpacked. */
uint64_t kt_module_unpacked_bytes(const struct kt_module *module);

/* Gives back the memory of the tables, which are read again if a lookup needs them. */
void kt_module_trim(struct kt_module *module);

#endif
