/* Metrics in every form: the input as a --metric definition, and as a JSON or LIKWID file. */
#include <math.h>
#include <string.h>
#include <sys/mman.h>

#include "format/metric_list.h"
#include "metric/plan.h"
#include "metric/postfix.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct kt_reading read_length(void *context, const char *event)
{
    (void)context;
    return (struct kt_reading){.value = strlen(event) % 7 ? (double)(strlen(event) - 1) : NAN};
}

static void use(struct kt_metrics *metrics)
{
    KT_AUTO_FCLOSE FILE *out = fopen("/dev/null", "we");
    struct kt_event_catalog *catalog;
    struct kt_event_list list = {0};
    struct kt_plan *plan = NULL;
    struct kt_error err;

    for (size_t i = 0; i < kt_metrics_count(metrics); i++) {
        KT_AUTO_FREE char *postfix = NULL;
        struct kt_metric_value value;
        kt_metrics_evaluate(metrics, i, &(struct kt_metric_source){read_length, NULL, 1}, &value);
        if (isinf(value.value) || !isnan(value.value) != !*value.why ||
            kt_metrics_postfix(metrics, i, NULL, 0, 1, &postfix, &err))
            abort();
    }
    if (kt_metric_list_write(out, metrics, NULL, true, &err) ||
        kt_event_catalog_open("/sys", NULL, &catalog, &err))
        abort();
    kt_plan_make(metrics, catalog, &list, &plan, &err);
    kt_plan_free(plan);
    kt_event_list_free(&list);
    kt_event_catalog_free(catalog);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    KT_CLEANUP(kt_metrics_freep) struct kt_metrics *metrics = NULL;
    KT_AUTO_FREE char *text = strndup((const char *)data, size);
    KT_AUTO_CLOSE int fd = memfd_create("metrics", MFD_CLOEXEC);
    struct kt_error err;
    char path[64];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    if (!text || write(fd, data, size) < 0 || kt_metrics_open(NULL, &metrics, &err) ||
        kt_metrics_define(metrics, "#system_tsc_freq=2e9", &err))
        abort();
    kt_metrics_load(metrics, path, &err);
    kt_metrics_define(metrics, text, &err);
    kt_metrics_select_all(metrics, KT_METRICS_FROM_FILE | KT_METRICS_DEFINED, &err);
    use(metrics);
    return 0;
}
