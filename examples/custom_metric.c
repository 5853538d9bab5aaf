/*
 * Defines a metric, and measures it over one part of the program.
 *
 *   cc custom_metric.c $(pkg-config --cflags --libs ktally) -o custom_metric
 *   sudo ./custom_metric
 */
#include <ktally/ktally.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define BUFFER_SIZE (64 << 20)

static void fill_memory(void)
{
    volatile char *buffer = malloc(BUFFER_SIZE);

    for (size_t i = 0; buffer && i < BUFFER_SIZE; i += 1024)
        buffer[i] = 1;
    free((void *)buffer);
}

int main(void)
{
    const pid_t self = getpid();
    const struct ktally_options options = {.size = sizeof(options), .pids = &self, .pid_count = 1};
    struct ktally_events *events = NULL;
    struct ktally_metrics *metrics = NULL;
    struct ktally_counter *counter = NULL;
    const struct ktally_counts *counts = NULL;
    struct ktally_error error;

    /* The counter opens the events that the formula names. */
    int failed = ktally_events_new(&events, &error) || ktally_metrics_new(&metrics, &error) ||
                 ktally_metrics_define(metrics, "ns_per_fault=task\\-clock / faults", &error) ||
                 ktally_metrics_select(metrics, "ns_per_fault", &error) ||
                 ktally_counter_start(&options, events, metrics, &counter, &error);
    if (!failed) {
        fill_memory();
        failed = ktally_counter_drain(counter, &counts, &error) != 0;
    }
    if (failed) {
        fprintf(stderr, "%s\n", error.message);
    } else {
        for (size_t i = 0; i < ktally_events_count(events); i++)
            printf("%-14s %.0f\n", ktally_events_name(events, i),
                   ktally_counts_value(counts, 0, i));
        printf("%-14s %.1f\n", ktally_metrics_name(metrics, 0),
               ktally_counts_metric(counts, 0, 0, NULL));
    }
    ktally_counter_free(counter);
    ktally_metrics_free(metrics);
    ktally_events_free(events);
    return failed;
}
