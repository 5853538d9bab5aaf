/*
 * Samples its own stacks, prints them, and writes a profile.
 *
 *   cc -O2 profile_self.c $(pkg-config --cflags --libs ktally) -o profile_self
 *   sudo ./profile_self flame.html
 */
#include <ktally/ktally.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

__attribute__((noinline)) static void work(void)
{
    const clock_t end = clock() + CLOCKS_PER_SEC / 3;

    while (clock() < end)
        for (volatile int i = 0; i < 1000000; i++)
            continue;
}

static void print_stacks(const struct ktally_profile *profile)
{
    for (size_t row = 0; row < ktally_profile_rows(profile); row++) {
        const char *frame;
        printf("%8.1f ms ", ktally_profile_value(profile, row, 0) / 1e6);
        for (size_t level = 0; (frame = ktally_profile_frame(profile, row, level)); level++)
            printf("%s%s", level ? " > " : "", frame);
        putchar('\n');
    }
}

int main(int argc, char **argv)
{
    const pid_t self = getpid();
    const struct ktally_options options = {
        .size = sizeof(options), .pids = &self, .pid_count = 1, .by = "comm", .frequency = 499};
    struct ktally_events *events = NULL;
    struct ktally_profile *profile = NULL;
    struct ktally_sampler *sampler = NULL;
    struct ktally_error error;

    int failed = ktally_events_new(&events, &error) ||
                 ktally_events_add(events, "cpu-clock", &error) ||
                 ktally_profile_new(&profile, &error) ||
                 ktally_sampler_start(&options, events, &sampler, &error);
    if (!failed) {
        work();
        ktally_sampler_stop(sampler);
        failed = ktally_sampler_drain(sampler, profile, &error) ||
                 ktally_profile_write(profile, argc > 1 ? argv[1] : "self.pb.gz", &error);
    }
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    else
        print_stacks(profile);
    ktally_sampler_free(sampler);
    ktally_profile_free(profile);
    ktally_events_free(events);
    return failed;
}
