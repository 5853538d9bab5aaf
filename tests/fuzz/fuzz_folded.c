/* Whatever reads as folded stacks must write lines that read again with the same weight. */
#include <math.h>

#include "base/input.h"
#include "format/folded.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int read_text(struct kt_profile *profile, const char *bytes, size_t size)
{
    KT_CLEANUP(kt_folded_reader_free) struct kt_folded_reader reader = {.profile = profile};
    KT_AUTO_FCLOSE FILE *stream = fmemopen((void *)bytes, size, "r");
    KT_AUTO_INPUT struct kt_input input = {.stream = stream, .is_text = true};
    KT_AUTO_FREE char *text = NULL;
    struct kt_error err;

    return kt_input_gather(&input, 16 << 20, &text, &size, &err) ||
           kt_folded_read(&reader, text, size / 2, &err) ||
           kt_folded_read(&reader, text + size / 2, size - size / 2, &err) ||
           kt_folded_read(&reader, "", 0, &err);
}

static double weight(const struct kt_profile *profile)
{
    return kt_profile_column_count(profile) ? kt_profile_totals(profile)[0] : 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    KT_CLEANUP(kt_profile_freep) struct kt_profile *profile = kt_profile_new();
    KT_CLEANUP(kt_profile_freep) struct kt_profile *copy = kt_profile_new();
    KT_AUTO_FREE char *text = NULL;
    struct kt_view view;
    struct kt_error err;

    if (!size || read_text(profile, (const char *)data, size) || weight(profile) >= 0x1p62)
        return 0;
    FILE *out = open_memstream(&text, &size);
    if (kt_view_init(&view, profile, NULL, 0, NULL, &err) ||
        kt_folded_write(out, profile, &view, &err) || fclose(out) || read_text(copy, text, size) ||
        fabs(weight(copy) - weight(profile)) > 1e-5 + weight(profile) * 1e-9)
        abort();
    return 0;
}
