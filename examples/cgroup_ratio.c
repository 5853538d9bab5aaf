/*
 * Counts for a second, and prints metrics for each cgroup at or below the one given.
 *
 *   cc cgroup_ratio.c $(pkg-config --cflags --libs ktally) -lm -o cgroup_ratio
 *   sudo ./cgroup_ratio system.slice insn_per_cycle,cpus_utilized
 */
#include <ktally/ktally.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

static void print_rows(const struct ktally_counts *counts, const struct ktally_metrics *metrics)
{
    struct ktally_error why;

    for (size_t row = 0; row < ktally_counts_rows(counts); row++)
        for (size_t metric = 0; metric < ktally_metrics_count(metrics); metric++) {
            const double value = ktally_counts_metric(counts, row, metric, &why);
            printf("%-40s %-24s ", ktally_counts_label(counts, row, "cgroup"),
                   ktally_metrics_name(metrics, metric));
            if (isnan(value))
                printf("n/a: %s\n", why.message);
            else
                printf("%.3f %s\n", value, ktally_metrics_unit(metrics, metric));
        }
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s CGROUP METRIC[,METRIC]\n", argv[0]);
        return 2;
    }

    const char *cgroup = argv[1];
    const struct ktally_options options = {
        .size = sizeof(options), .cgroups = &cgroup, .cgroup_count = 1, .by = "cgroup"};
    struct ktally_events *events = NULL;
    struct ktally_metrics *metrics = NULL;
    struct ktally_counter *counter = NULL;
    const struct ktally_counts *counts = NULL;
    struct ktally_error error;

    int failed = ktally_events_new(&events, &error) || ktally_metrics_new(&metrics, &error) ||
                 ktally_metrics_select(metrics, argv[2], &error) ||
                 ktally_counter_start(&options, events, metrics, &counter, &error);
    if (!failed) {
        sleep(1);
        failed = ktally_counter_drain(counter, &counts, &error) != 0;
    }
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    else
        print_rows(counts, metrics);
    ktally_counter_free(counter);
    ktally_metrics_free(metrics);
    ktally_events_free(events);
    return failed;
}
