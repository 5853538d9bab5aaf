/* rocprofv3's CSV and JSON. What follows a form feed is the kernel trace. */
#include <string.h>

#include "format/rocm/rocm.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *feed = memchr(data, '\f', size);
    const size_t first = feed ? (size_t)(feed - data) : size;
    KT_CLEANUP(kt_profile_freep) struct kt_profile *profile = kt_profile_new();
    KT_AUTO_FCLOSE FILE *samples = first ? fmemopen((void *)data, first, "r") : NULL;
    KT_AUTO_FCLOSE FILE *trace = feed ? fmemopen((void *)feed, size - first, "r") : NULL;
    const struct kt_rocm_input trace_input = {trace, "trace"};
    struct kt_rocm_summary summary;
    struct kt_error err;

    if (samples &&
        !kt_rocm_read_rocprof((struct kt_rocm_input){samples, "fuzz"}, trace ? &trace_input : NULL,
                              &(struct kt_rocm_options){0}, profile, &summary, &err) &&
        kt_profile_totals(profile)[0] != (double)summary.samples)
        abort();
    return 0;
}
