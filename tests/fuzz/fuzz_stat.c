/* Saved perf stat output, written again in each layout. */
#include <string.h>

#include "format/stat/stat.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int write_sheet(const struct kt_sheet *sheet, void *context, struct kt_error *err)
{
    for (enum kt_stat_layout layout = KT_STAT_TABLE; layout <= KT_STAT_JSON; layout++) {
        struct kt_stat_writer writer = {
            .out = context, .layout = layout, .separator = ",", .title = "", .group_digits = true};
        if (kt_stat_write(&writer, sheet, err))
            abort();
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    KT_AUTO_FREE char *text = strndup((const char *)data, size);
    KT_AUTO_FCLOSE FILE *out = fopen("/dev/null", "we");
    struct kt_error err;

    if (!text || !out)
        abort();
    kt_stat_read(text, NULL, write_sheet, out, &err);
    return 0;
}
