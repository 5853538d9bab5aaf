/* Whatever reads as pprof must report, merge, and write a file that reads again. */
#include "format/function_table.h"
#include "format/pprof.h"
#include "profile/merge.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void report(const struct kt_profile *profile)
{
    KT_CLEANUP(kt_formula_list_free) struct kt_formula_list formulas = {0};
    KT_AUTO_FCLOSE FILE *out = fopen("/dev/null", "w");
    struct kt_function_table table = {.profile = profile, .formulas = &formulas};
    struct kt_error err;

    if (kt_view_init(&table.view, profile, NULL, 0, NULL, &err) ||
        kt_formula_list_add_builtin(&formulas, profile, &err))
        abort();
    for (; table.format <= KT_TABLE_JSON; table.format++)
        if (kt_function_table_write(out, &table, &err))
            abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    KT_CLEANUP(kt_profile_freep) struct kt_profile *profile = kt_profile_new();
    KT_CLEANUP(kt_profile_freep) struct kt_profile *copy = kt_profile_new();
    KT_AUTO_FREE uint8_t *bytes = NULL;
    struct kt_error err;

    if (kt_pprof_decode(data, size, profile, &err))
        return 0;
    report(profile);
    if (kt_pprof_encode(profile, &bytes, &size, &err))
        return 0;
    if (kt_pprof_decode(bytes, size, copy, &err)) {
        fprintf(stderr, "%s\n", err.message);
        abort();
    }
    kt_profile_merge(copy, profile, NULL, &err);
    return 0;
}
