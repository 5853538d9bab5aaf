/* Writes the agent's pages. The status's mutex is held only to copy, or to write a few lines. */
#include "fleet/server/status.h"

#include <string.h>

#include "base/infile.h"
#include "base/lock.h"
#include "format/prometheus.h"

/* An agent is stuck once three intervals and this much more have passed without an end. */
#define GRACE_NS (30 * KT_NS_PER_SECOND)

struct figure {
    const char *name, *help;
    double value;
};

static void write_figures(FILE *out, const struct figure *figures, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        kt_prometheus_family(out, figures[i].name, figures[i].help);
        kt_prometheus_series(out, figures[i].name, NULL, 0, figures[i].value);
    }
}

/* The reason `usual` is there from the start, so that an alert has a series to watch. */
static void write_losses(FILE *out, const struct kt_profile *losses, const char *kind,
                         const char *usual, const char *name, const char *help)
{
    kt_prometheus_family(out, name, help);
    for (size_t i = 0; i < kt_profile_loss_count(losses); i++) {
        const struct kt_loss *loss = kt_profile_loss(losses, i);
        if (strcmp(loss->kind, kind) != 0)
            continue;
        kt_prometheus_series(out, name, &(struct kt_label){"reason", loss->reason}, 1,
                             (double)loss->count);
        usual = usual && strcmp(usual, loss->reason) != 0 ? usual : NULL;
    }
    if (usual)
        kt_prometheus_series(out, name, &(struct kt_label){"reason", usual}, 1, 0);
}

static void write_measured(FILE *out, const struct kt_status *status)
{
    const struct figure figures[] = {
        {"ktally_samples_total", "Samples taken, the lost ones too.", status->samples},
        {"ktally_intervals_total", "Intervals that have ended.", status->intervals},
        {"ktally_failed_reads_total", "Reads of a counter that failed.", status->failed_reads},
        {"ktally_cgroups_folded_total",
         "Times that a cgroup was charged to an ancestor, for want of room.",
         status->ledger.folded},
        {"ktally_store_failures_total", "Intervals that could not be written.",
         status->store_failures},
        {"ktally_store_lost_rows_total",
         "Times that a cgroup was charged to [lost], since too many waited for the store.",
         status->lost_rows},
        {"ktally_agent_sampler_seconds_total", "Time that BPF spent on samples.",
         (double)status->sampler_ns / KT_NS_PER_SECOND},
        {"ktally_agent_counting_seconds_total", "Time that BPF spent on counting.",
         (double)status->counter_ns / KT_NS_PER_SECOND},
        {"ktally_agent_budget_cpus", "What --max-overhead allows, in CPUs.", status->budget_cpus},
        {"ktally_agent_sampling_share", "The share of its sample rate that the agent can afford.",
         status->sampling_share},
        {"ktally_agent_counting_share", "The share of the time that it counts estimated events.",
         status->counting_share},
        {"ktally_agent_map_bytes", "Kernel memory in BPF maps.", status->map_bytes},
    };

    write_losses(out, status->losses, "lost", "maps_full", "ktally_samples_lost_total",
                 "Samples whose stack was not kept.");
    write_losses(out, status->losses, "truncated", NULL, "ktally_samples_truncated_total",
                 "Samples whose stack did not reach its root.");
    write_losses(out, status->losses, "unnamed", NULL, "ktally_samples_unnamed_total",
                 "Samples with a frame whose file could not give its name.");
    write_losses(out, status->losses, "native_only", NULL, "ktally_samples_native_only_total",
                 "Samples that lack their runtime's frames.");
    write_losses(out, status->losses, "unsampled", NULL, "ktally_sampling_gaps_total",
                 "What kept samples from being taken.");
    write_figures(out, figures, KT_COUNT_OF(figures));
}

static double resident_bytes(void)
{
    char pages[128];
    const char *second =
        kt_read_value(pages, sizeof(pages), "/proc/self/statm") ? strchr(pages, ' ') : NULL;

    return second ? (double)strtoull(second, NULL, 10) * (double)sysconf(_SC_PAGESIZE) : 0;
}

static void write_own(FILE *out, const struct kt_status *status, const struct kt_store_stats *store)
{
    const struct figure figures[] = {
        {"ktally_agent_cpu_seconds_total", "CPU time of the agent's processes.",
         (double)(kt_clock_ns(CLOCK_PROCESS_CPUTIME_ID) + status->readers_ns) / KT_NS_PER_SECOND},
        {"ktally_agent_resident_bytes", "Memory of the agent's processes.",
         resident_bytes() + (double)status->readers_bytes},
        {"ktally_store_bytes", "Disk space that the store takes.", store->bytes},
        {"ktally_store_intervals", "Intervals in the store.", store->intervals},
    };
    struct kt_label_set labels;

    write_figures(out, figures, KT_COUNT_OF(figures));
    kt_label_set_init(&labels, status->identity, NULL, (struct kt_labels){0});
    labels.items[labels.count++] = (struct kt_label){"ktally_version", KT_VERSION};
    kt_prometheus_family(out, "ktally_agent_info", "The agent's host name, labels and version.");
    kt_prometheus_series(out, "ktally_agent_info", labels.items, labels.count, 1);
}

static void write_queues(FILE *out, const struct kt_status *status,
                         const struct kt_store_stats *store)
{
    static const char *const families[][2] = {
        {"ktally_sink_waiting_intervals", "Intervals that wait in the store."},
        {"ktally_sink_sent_intervals_total", "Intervals delivered."},
        {"ktally_sink_refused_intervals_total", "Intervals refused for good, and set aside."},
        {"ktally_sink_expired_intervals_total",
         "Intervals whose profile left the store before delivery."},
        {"ktally_sink_expired_usage_total",
         "Intervals whose usage left the store before delivery."},
        {"ktally_sink_unknown_total",
         "Requests that may or may not have arrived, and are not repeated."},
        {"ktally_sink_failures_total", "Tries that failed and are to be repeated."},
        {"ktally_sink_sent_bytes_total", "Bytes of request bodies."},
    };

    for (size_t i = 0; i < KT_COUNT_OF(families); i++) {
        kt_prometheus_family(out, families[i][0], families[i][1]);
        for (int sink = 0; sink < KT_SINK_COUNT; sink++) {
            if (!status->deliveries[sink])
                continue;
            const struct kt_queue_stats *queue = &store->queues[sink];
            const struct kt_delivery_stats tries = kt_delivery_stats(status->deliveries[sink]);
            const uint64_t values[] = {queue->waiting, queue->sent,          queue->refused,
                                       queue->expired, queue->expired_usage, tries.unknown,
                                       tries.failures, tries.bytes};
            kt_prometheus_series(out, families[i][0],
                                 &(struct kt_label){"sink", kt_sinks[sink]->url.name}, 1,
                                 (double)values[i]);
        }
    }
}

static void write_metrics(void *context, FILE *out)
{
    struct kt_status *status = context;
    const struct kt_store_stats store =
        status->store ? kt_store_stats(status->store) : (struct kt_store_stats){0};

    pthread_mutex_lock(&status->mutex);
    write_measured(out, status);
    write_own(out, status, &store);
    kt_neighbours_write(out, &status->neighbours);
    pthread_mutex_unlock(&status->mutex);
    write_queues(out, status, &store);
}

static int write_cgroups(void *context, FILE *out, struct kt_error *err)
{
    struct kt_status *status = context;
    KT_CLEANUP(kt_ledger_free) struct kt_ledger copy = {0};

    pthread_mutex_lock(&status->mutex);
    const int result = kt_ledger_copy(&status->ledger, &copy, err);
    pthread_mutex_unlock(&status->mutex);
    if (!result)
        kt_ledger_write(out, &copy);
    return result;
}

static uint64_t edition_of(void *context)
{
    struct kt_status *status = context;
    KT_LOCK(&status->mutex);

    return status->intervals;
}

/* A sink that is down is no fault of the agent's, and restarting it would not help. */
static bool write_verdict(struct kt_status *status, bool store_counts, FILE *out)
{
    KT_LOCK(&status->mutex);
    const char *fault = NULL;

    if (kt_clock_ns(CLOCK_MONOTONIC) > status->closed_ns + 3 * status->interval_ns + GRACE_NS)
        fault = "no interval has ended for too long";
    else if (status->sampler_is_stuck)
        fault = "no samples have been drained for too long";
    else if (store_counts && status->store_is_out)
        fault = status->store_error.message;
    fprintf(out, "%s\n", fault ? fault : "ok");
    return !fault;
}

static bool write_health(void *status, FILE *out)
{
    return write_verdict(status, true, out);
}

/* A restart would not cure a full disk. */
static bool write_life(void *status, FILE *out)
{
    return write_verdict(status, false, out);
}

struct kt_pages kt_status_pages(struct kt_status *status)
{
    return (struct kt_pages){write_metrics, write_cgroups, edition_of,
                             write_health,  write_life,    status};
}
