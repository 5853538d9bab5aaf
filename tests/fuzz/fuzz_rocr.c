/* The GPU packet stream. */
#include "format/rocm/rocm.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const keys[] = {"chiplet", "cu"};

    for (unsigned variant = 0; size && variant < 2; variant++) {
        const struct kt_rocm_options options = {.doorbell_shift = 3 * variant,
                                                .gfx950 = variant,
                                                .keys = keys,
                                                .key_count = 2 * variant};
        KT_CLEANUP(kt_profile_freep) struct kt_profile *profile = kt_profile_new();
        KT_AUTO_FCLOSE FILE *stream = fmemopen((void *)data, size, "r");
        struct kt_rocm_summary summary;
        struct kt_error err;

        if (!kt_rocm_read_packets((struct kt_rocm_input){stream, "fuzz"}, &options, profile,
                                  &summary, &err) &&
            (summary.samples + summary.invalid >= size / 64 ||
             kt_profile_totals(profile)[0] != (double)summary.samples))
            abort();
    }
    return 0;
}
