/* Finds the layout of a Perl, from its version and its thread-local interpreter. */
#include <string.h>

#include "base/util.h"
#include "collect/runtime/code.h"
#include "perl_format.h"

#define OLDEST_VERSION 36
#define NEWEST_VERSION 44

enum symbol {
    VERSION,
    INTERPRETER,
    EVALUATOR,
    USES_SERIAL,
    SYMBOL_COUNT,
};

/*
 * Its place depends on how Perl was configured. Perl_intro_my loads and stores two fields of 32
 * bits: that of the statement that is being compiled, and further into the interpreter this one.
 */
static uint16_t find_serial(const struct kt_elf *elf, const struct kt_wanted_symbol *function)
{
    struct kt_runtime_code code;
    uint16_t lowest = UINT16_MAX, highest = 0;
    size_t at = 0;

    kt_runtime_code_read(elf, function, &code);
    for (uint16_t field; (field = kt_runtime_code_next_field(&code, KT_STORES, &at));) {
        if (kt_runtime_code_uses_field(&code, KT_LOADS, field)) {
            lowest = KT_MIN(lowest, field);
            highest = KT_MAX(highest, field);
        }
    }
    return lowest < highest && highest < KT_PERL_MAX_SERIAL_OFFSET ? highest : 0;
}

void kt_perl_detect(const struct kt_elf *elf, struct kt_runtime_finding *finding)
{
    struct kt_wanted_symbol symbols[SYMBOL_COUNT] = {
        [VERSION] = {.name = "PL_version"},
        [INTERPRETER] = {.name = "PL_current_context"},
        [EVALUATOR] = {.name = "Perl_runops_standard"},
        [USES_SERIAL] = {.name = "Perl_intro_my"},
    };
    uint8_t version = 0;

    kt_runtime_find_symbols(elf, symbols, SYMBOL_COUNT);
    if (symbols[VERSION].found)
        kt_elf_read_at(elf, symbols[VERSION].address, &version, sizeof(version));

    const struct kt_perl_layout layout = {
        .tls = elf->is_64_bit ? kt_runtime_find_tls(elf) : (struct kt_tls_place){0},
        .interpreter_in_tls = (uint32_t)symbols[INTERPRETER].address,
        .interpreter_serial = find_serial(elf, &symbols[USES_SERIAL]),
        .context_size = 104,
    };
    /* Odd versions are for Perl's own developers. */
    if (version < OLDEST_VERSION || version > NEWEST_VERSION || version % 2 ||
        !symbols[INTERPRETER].found || !layout.tls.model) {
        kt_runtime_refuse(
            finding,
            "it is Perl 5.%u, and Perl frames need a threaded 64-bit build of 5.%u to 5.%u",
            version, OLDEST_VERSION, NEWEST_VERSION);
        return;
    }
    finding->runtime = (struct kt_runtime){KT_RUNTIME_PERL, KT_RUNTIME_LISTS};
    finding->layout.evaluator[0] = kt_runtime_code_range(elf, &symbols[EVALUATOR]);
    memcpy(finding->layout.own, &layout, sizeof(layout));
}
