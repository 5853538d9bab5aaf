/* A perf map that grows and is then rewritten, in little memory. Its bytes serve as answers too. */
#include <string.h>

#include "as_file.h"
#include "collect/sample/answers.h"
#include "symbol/perf_map.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void check_names(const struct kt_perf_map *map)
{
    for (uint64_t address = UINT64_MAX - 47; address != 0x4000; address += 16) {
        const struct kt_jit_name early = kt_perf_map_name(map, address, 0);
        const struct kt_jit_name late = kt_perf_map_name(map, address, UINT64_MAX);
        if (late.reused || (early.text && early.text != late.text) ||
            (late.text && (!*late.text || strlen(late.text) > 1024 || strchr(late.text, '\n'))))
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct kt_perf_map *map = kt_perf_map_new(2048, size / 4);
    KT_AUTO_CLOSE int growing = as_file(bytes, size / 2);
    KT_AUTO_CLOSE int rewritten = as_file(bytes + size / 3, size - size / 3);
    KT_CLEANUP(kt_answers_free) struct kt_answers answers = {0};
    struct kt_code_names names;

    kt_perf_map_read(map, growing);
    if (write(growing, bytes + size / 2, size - size / 2) < 0)
        abort();
    kt_perf_map_read(map, growing);
    check_names(map);
    kt_perf_map_read(map, rewritten);
    check_names(map);
    kt_perf_map_free(map);

    for (uint64_t address = 0; address < 8; address++)
        kt_answers_have(&answers, (struct kt_question){.address = address}, true);
    if (kt_answers_take(&answers, &(struct kt_cursor){.bytes = bytes, .size = size}) &&
        !kt_answers_get(&answers, (struct kt_question){0}, &names))
        abort();
    return 0;
}
