/* Names, DWARF and the search for an interpreter, on any file. */
#include <string.h>

#include "as_file.h"
#include "collect/runtime/detect.h"
#include "symbol/module.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const struct kt_module_options options = {.root_fd = -1, .debug_info = true};
    KT_AUTO_CLOSE int fd = as_file(bytes, size);
    KT_CLEANUP(kt_elf_close) struct kt_elf elf = {0};
    struct kt_runtime_finding finding;
    struct kt_code_names names;
    struct kt_module *module;
    struct kt_error err;

    if (!kt_elf_open(&elf, fd, &err))
        kt_runtime_detect(&elf, &finding);
    if (kt_module_open(fd, "/nonexistent/input", &options, &module, &err))
        return 0;
    for (uint64_t offset = 0; offset < KT_MIN(size, 4096); offset += 23) {
        kt_module_name_data(module, offset);
        kt_module_name_code(module, offset, &names);
        for (size_t i = 0; i < names.count; i++)
            if (strlen(names.symbols[i].name) > 100 * size + 16384)
                abort();
    }
    kt_module_free(module);
    return 0;
}
