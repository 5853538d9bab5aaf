/* The sampler through its own interface, on this very process. */
#include "support.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>

#include "base/lock.h"
#include "collect/sample/drain.h"

#define PATH_BITS 15

static struct kt_error err;
static volatile char *page;

struct rig {
    struct kt_event_catalog *catalog;
    struct kt_event_list events;
    struct kt_scope *scope;
    struct kt_sampler *sampler;
};

static void rig_open(struct rig *rig, const char *events, struct kt_sampler_options options)
{
    const pid_t self = getpid();
    const struct kt_target target = {.kind = KT_TARGET_PIDS, .pids = &self, .pid_count = 1};

    if (geteuid() && !getenv("CI"))
        skip();
    page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ok(kt_event_catalog_open("/sys", NULL, &rig->catalog, &err));
    assert_ok(kt_event_list_parse(&rig->events, rig->catalog, events, &err));
    assert_ok(kt_scope_open(&target, NULL, &rig->scope, &err));
    options.events = &rig->events;
    options.period = 1;
    options.no_inline = true;
    assert_ok(kt_sampler_open(rig->scope, &options, &rig->sampler, &err));
}

static void rig_close(struct rig *rig)
{
    kt_sampler_free(rig->sampler);
    if (rig->scope)
        kt_scope_free(rig->scope);
    kt_event_list_free(&rig->events);
    if (rig->catalog)
        kt_event_catalog_free(rig->catalog);
}

/* One fault at the end of a chain of calls that spells out `path`. */
__attribute__((noinline, no_sanitize("address", "undefined"))) static void follow(long path,
                                                                                  int bits)
{
    if (!bits) {
        *page = 1;
        madvise((void *)page, 4096, MADV_DONTNEED);
    } else if (path & 1) {
        follow(path >> 1, bits - 1);
        __asm__ volatile("nop");
    } else {
        follow(path >> 1, bits - 1);
        __asm__ volatile("nop; nop");
    }
}

struct totals {
    double all, followed, innermost_only, followed_events;
};

/* Drains into a profile of its own, as an agent does. */
static void drain(const struct rig *rig, size_t bits, struct totals *totals)
{
    KT_CLEANUP(kt_profile_freep) struct kt_profile *profile = kt_profile_new();

    assert_ok(kt_sampler_drain(rig->sampler, profile, &err));
    for (size_t i = 0; i < kt_profile_row_count(profile); i++) {
        const struct kt_row row = kt_profile_row(profile, i);
        const double samples = row.values[kt_profile_event(profile, 0)->columns.samples];
        size_t calls = 0;
        while (calls < row.depth &&
               !strcmp(kt_profile_frame_name(profile, row.frames[row.depth - 1 - calls]), "follow"))
            calls++;
        totals->all += samples;
        totals->innermost_only += calls == 1 ? samples : 0;
        totals->followed += calls == bits + 1 ? samples : 0;
        if (calls == bits + 1)
            totals->followed_events += row.values[kt_profile_event(profile, 0)->columns.total];
    }
}

static uint64_t skipped_at_most(const struct rig *rig)
{
    /* While one of our own threads is inside a map operation, the kernel runs no program there. */
    return kt_sampler_stats(rig->sampler).samples / 100;
}

static void stacks_that_were_forgotten_are_announced_again(void **state)
{
    KT_CLEANUP(rig_close) struct rig rig = {0};
    struct totals totals = {0};
    const long paths = 1L << PATH_BITS;

    (void)state;
    /* The shortest drain gives the smallest dictionary, which these paths overflow many times. */
    rig_open(&rig, "page-faults", (struct kt_sampler_options){.drain_ns = 1, .max_stacks = 16384});
    for (long path = 0; path < 2 * paths; path++) {
        follow(path % paths, PATH_BITS);
        if (path % 2048 == 64)
            drain(&rig, PATH_BITS, &totals);
    }
    kt_sampler_stop(rig.sampler);
    drain(&rig, PATH_BITS, &totals);

    const struct kt_sampler_stats stats = kt_sampler_stats(rig.sampler);
    assert_int_equal(totals.all, stats.samples);
    assert_int_equal(stats.lost, 0);
    assert_in_range(totals.followed, 2 * paths - stats.truncated - skipped_at_most(&rig),
                    2 * paths);
}

__attribute__((noinline)) static void *waits_throughout(void *released)
{
    sem_wait(released);
    return released;
}

static double time_under(const struct kt_profile *profile, const char *function)
{
    double total = 0;

    for (size_t i = 0; i < kt_profile_row_count(profile); i++) {
        const struct kt_row row = kt_profile_row(profile, i);
        for (size_t at = 0; at < row.depth; at++)
            if (!strcmp(kt_profile_frame_name(profile, row.frames[at]), function))
                total += row.values[kt_profile_event(profile, 1)->columns.total];
    }
    return total;
}

static void off_cpu_forgets_stacks_but_not_those_of_open_waits(void **state)
{
    KT_CLEANUP(rig_close) struct rig rig = {0};
    KT_CLEANUP(kt_profile_freep) struct kt_profile *profile = kt_profile_new();
    struct totals totals = {0};
    uint64_t known = 0;
    int sweeps = 0;
    static sem_t released;

    (void)state;
    rig_open(&rig, "page-faults",
             (struct kt_sampler_options){.drain_ns = 1, .max_stacks = 16384, .off_cpu = true});
    sem_init(&released, 0, 0);
    /* A kernel may skip the program at a switch, so one wait would not be sure to be seen. */
    pthread_t threads[4];
    for (size_t i = 0; i < KT_COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, waits_throughout, &released), 0);
    for (long path = 0; sweeps < 2 && path < 4L << PATH_BITS; path++) {
        follow(path, PATH_BITS + 2);
        if (path % 2048 != 64)
            continue;
        drain(&rig, PATH_BITS + 2, &totals);
        sweeps += kt_sampler_stats(rig.sampler).known_bytes < known;
        known = kt_sampler_stats(rig.sampler).known_bytes;
    }
    kt_sampler_stop(rig.sampler);
    assert_ok(kt_sampler_drain(rig.sampler, profile, &err));
    for (size_t i = 0; i < KT_COUNT_OF(threads); i++)
        sem_post(&released);
    for (size_t i = 0; i < KT_COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(sweeps, 2);
    assert_true(time_under(profile, "waits_throughout") > 0);
    assert_true(time_under(profile, "[lost]") == 0);
    assert_int_equal(kt_sampler_stats(rig.sampler).lost, 0);
}

static void a_sample_that_has_waited_too_long_keeps_the_frames_that_it_has(void **state)
{
    KT_CLEANUP(rig_close) struct rig rig = {0};
    struct totals totals = {0};

    (void)state;
    rig_open(&rig, "page-faults", (struct kt_sampler_options){.late_ns = 1});
    for (long path = 0; path < 20; path++)
        follow(path, 8);
    kt_sampler_stop(rig.sampler);
    drain(&rig, 8, &totals);

    /* The first sample gives up, but it has asked for the table, which may come at any time. */
    const struct kt_sampler_stats stats = kt_sampler_stats(rig.sampler);
    assert_in_range(totals.innermost_only + totals.followed, 18, 20);
    assert_true(stats.truncated >= 1 && stats.truncated >= totals.innermost_only);
    assert_int_equal(totals.all, stats.samples);
    assert_int_equal(stats.lost, 0);
}

/* The state is the event. A precise one's stack comes to BPF by another way. */
static void the_kernel_can_do_the_walking(void **state)
{
    KT_CLEANUP(rig_close) struct rig rig = {0};
    struct totals totals = {0};

    rig_open(&rig, *state, (struct kt_sampler_options){.kernel_walk = true});
    for (long path = 0; path < 1000; path++)
        follow(path, 8);
    kt_sampler_stop(rig.sampler);
    drain(&rig, 8, &totals);
    assert_in_range(totals.followed, 900, 1000);
    assert_int_equal(kt_sampler_stats(rig.sampler).finished_late, 0);
}

static void rows_that_fill_up_are_taken_before_the_drain(void **state)
{
    KT_CLEANUP(rig_close) struct rig rig = {0};
    struct totals totals = {0};

    (void)state;
    rig_open(&rig, "page-faults", (struct kt_sampler_options){.kernel_walk = true});

    const struct kt_sample_settings *settings = &rig.sampler->program.settings;
    const volatile __u64 *counts = rig.sampler->program.control->row_counts;
    const long paths = settings->most_rows + settings->bell_rows;
    for (long path = 0; path < paths; path++) {
        follow(path, 20);
        for (int i = 0; i < 60000 && counts[0] + counts[1] > 2ULL * settings->bell_rows; i++)
            usleep(1000);
    }
    kt_sampler_stop(rig.sampler);
    drain(&rig, 20, &totals);
    assert_int_equal(kt_sampler_stats(rig.sampler).lost, 0);
    assert_in_range(totals.followed, paths / 10 * 9, paths);
}

static void the_pool_grows_and_a_chunk_ends_with_the_start_of_the_next(void **state)
{
    KT_CLEANUP(rig_close) struct rig rig = {0};
    const uint32_t words[] = {1, 2, 3, 4}, at = 8 * KT_CHUNK_WORDS - 2;

    (void)state;
    rig_open(&rig, "page-faults", (struct kt_sampler_options){0});
    kt_sampler_stop(rig.sampler);

    const uint64_t before = kt_sampler_stats(rig.sampler).map_bytes;
    struct kt_pool *pool = &rig.sampler->program.pool;
    {
        KT_LOCK(&rig.sampler->announced.sources.lock);
        assert_ok(kt_pool_reserve(pool, at + 4, &err));
        kt_pool_write(pool, at, words, 4);
    }
    assert_memory_equal(pool->words + at, words, sizeof(words));
    assert_memory_equal(pool->chunks.items[7].words + KT_CHUNK_WORDS - 2, words, sizeof(words));
    assert_true(kt_sampler_stats(rig.sampler).map_bytes > before + (4 << 20));
}

static void a_lower_rate_keeps_the_totals(void **state)
{
    KT_CLEANUP(rig_close) struct rig rig = {0};
    struct totals totals = {0};

    (void)state;
    rig_open(&rig, "page-faults", (struct kt_sampler_options){.kernel_walk = true});
    assert_true(kt_sampler_set_share(rig.sampler, 0) == 1.0 / 1024);
    assert_true(kt_sampler_set_share(rig.sampler, 0.3) == 0.25);
    for (long path = 0; path < 8000; path++)
        follow(path, 4);
    assert_true(kt_sampler_set_share(rig.sampler, 7) == 1);
    for (long path = 0; path < 1000; path++)
        follow(path, 4);
    kt_sampler_stop(rig.sampler);
    drain(&rig, 4, &totals);
    assert_in_range(totals.followed, 2700, 3100);
    assert_in_range(totals.followed_events, 8100, 9400);
}

static void reading_a_group_at_switches_is_part_of_the_cost(void **state)
{
    KT_CLEANUP(rig_close) struct rig rig = {0};

    (void)state;
    rig_open(&rig, "{page-faults/period=1000000000/,minor-faults}:S",
             (struct kt_sampler_options){0});
    for (int i = 0; i < 200; i++)
        usleep(1);
    assert_int_equal(kt_sampler_stats(rig.sampler).samples, 0);
    assert_true(kt_sampler_stats(rig.sampler).kernel_ns > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stacks_that_were_forgotten_are_announced_again),
        cmocka_unit_test_prestate(the_kernel_can_do_the_walking, (char[]){"page-faults"}),
        cmocka_unit_test_prestate(the_kernel_can_do_the_walking, (char[]){"page-faults:p"}),
        cmocka_unit_test(rows_that_fill_up_are_taken_before_the_drain),
        cmocka_unit_test(the_pool_grows_and_a_chunk_ends_with_the_start_of_the_next),
        cmocka_unit_test(a_lower_rate_keeps_the_totals),
        cmocka_unit_test(reading_a_group_at_switches_is_part_of_the_cost),
        cmocka_unit_test(off_cpu_forgets_stacks_but_not_those_of_open_waits),
        cmocka_unit_test(a_sample_that_has_waited_too_long_keeps_the_frames_that_it_has),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
