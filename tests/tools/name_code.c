/*
 * name_code [-d] [-n] [-r ROOT] FILE: names each hexadecimal link-time address on standard input.
 * A line is the function's address, then `NAME @FILE:LINE` for it and what it inlined, with `;`
 * between them. -d asks debuginfod, and -n reads no DWARF.
 */
#include <fcntl.h>
#include <inttypes.h>

#include "base/util.h"
#include "symbol/elf_file.h"
#include "symbol/module.h"

static void print_names(struct kt_module *module, const struct kt_elf *elf, uint64_t address)
{
    const struct kt_elf_segment *segment = kt_elf_segment_at(elf, address);
    const uint64_t shift = segment ? segment->address - segment->offset : 0;
    struct kt_code_names names;

    kt_module_name_code(module, address - shift, &names);
    printf("%" PRIx64, names.function_offset + shift);
    for (size_t i = 0; i < names.count; i++) {
        printf("%c%s", i ? ';' : ' ', names.symbols[i].name);
        if (names.symbols[i].source_file)
            printf(" @%s:%u", names.symbols[i].source_file, names.symbols[i].line);
    }
    putchar('\n');
}

int main(int argc, char **argv)
{
    struct kt_module_options options = {.root_fd = -1, .debug_info = true};
    KT_CLEANUP(kt_elf_close) struct kt_elf elf = {0};
    struct kt_module *module;
    struct kt_error err;
    char line[64];

    for (int option; (option = getopt(argc, argv, "dnr:")) != -1;) {
        options.debuginfod |= option == 'd';
        options.debug_info &= option != 'n';
        if (option == 'r')
            options.root_fd = open(optarg, O_PATH);
    }
    KT_AUTO_CLOSE int fd = open(argv[argc - 1], O_RDONLY);
    if (kt_module_open(fd, argv[argc - 1], &options, &module, &err) ||
        kt_elf_open(&elf, fd, &err)) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    while (fgets(line, sizeof(line), stdin))
        print_names(module, &elf, strtoull(line, NULL, 16));
    kt_module_free(module);
    return 0;
}
