/* Finds the layout of a PHP, by the text that it requires its extensions to be built for. */
#include <string.h>

#include "base/util.h"
#include "collect/runtime/detect.h"
#include "php_format.h"

#define MAX_CONSTANTS (64U << 20)
/* An evaluator that holds its instructions' handlers is far longer than one that calls them. */
#define LEAST_HYBRID_EVALUATOR 8192
/* In sapi_globals. A struct stat comes before it. */
#define REQUEST_TIME (KT_ARM64 ? 424 : 440)

enum symbol {
    GLOBALS,
    SERVER_GLOBALS,
    EVALUATOR,
    COLD_EVALUATOR,
    SYMBOL_COUNT,
};

/* Here `current_frame` counts from the start of executor_globals. */
static const struct {
    const char *build;
    struct kt_php_layout layout;
} versions[] = {
    {"API20220829,NTS", {488, 0, 0, 80, 88, 152, 160}},  /* 8.2 */
    {"API20230831,NTS", {488, 0, 0, 76, 80, 144, 152}},  /* 8.3 */
    {"API20240924,NTS", {488, 0, 0, 96, 104, 168, 176}}, /* 8.4 */
    {"API20250925,NTS", {512, 0, 0, 96, 104, 168, 176}}, /* 8.5 */
};

static const struct kt_php_layout *find_layout(const struct kt_elf *elf)
{
    const struct kt_elf_section *constants = kt_elf_section(elf, ".rodata");
    const size_t size = constants ? KT_MIN(constants->size, MAX_CONSTANTS) : 0;
    KT_AUTO_FREE char *bytes = size ? kt_elf_load(elf, constants->offset, size) : NULL;

    for (size_t i = 0; bytes && i < KT_COUNT_OF(versions); i++)
        if (memmem(bytes, size, versions[i].build, strlen(versions[i].build) + 1))
            return &versions[i].layout;
    return NULL;
}

void kt_php_detect(const struct kt_elf *elf, struct kt_runtime_finding *finding)
{
    struct kt_wanted_symbol symbols[SYMBOL_COUNT] = {
        [GLOBALS] = {.name = "executor_globals"},
        [SERVER_GLOBALS] = {.name = "sapi_globals"},
        [EVALUATOR] = {.name = "execute_ex"},
        [COLD_EVALUATOR] = {.name = "execute_ex.cold"},
    };

    kt_runtime_find_symbols(elf, symbols, SYMBOL_COUNT);

    const struct kt_php_layout *known =
        symbols[GLOBALS].found && elf->is_64_bit ? find_layout(elf) : NULL;
    if (!known) {
        kt_runtime_refuse(finding, "PHP frames need a 64-bit build of 8.2 to 8.5, without thread "
                                   "safety or debugging, and this is another");
        return;
    }

    struct kt_php_layout layout = *known;
    layout.current_frame += symbols[GLOBALS].address;
    if (symbols[SERVER_GLOBALS].found)
        layout.request_time = symbols[SERVER_GLOBALS].address + REQUEST_TIME;
    if (!KT_ARM64 && symbols[EVALUATOR].size > LEAST_HYBRID_EVALUATOR)
        layout.evaluator_body = symbols[EVALUATOR].address + symbols[EVALUATOR].size / 2;
    finding->runtime = (struct kt_runtime){KT_RUNTIME_PHP, KT_RUNTIME_LISTS | KT_RUNTIME_STEPS};
    finding->layout.evaluator[0] = kt_runtime_code_range(elf, &symbols[EVALUATOR]);
    finding->layout.evaluator[1] = kt_runtime_code_range(elf, &symbols[COLD_EVALUATOR]);
    memcpy(finding->layout.own, &layout, sizeof(layout));
}
