/* Finding, trusting and reading perf maps. */
#include "support.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "symbol/perf_map.h"
#include "symbol/perf_map_file.h"

/* The test plays the runtime, with its own pid's file. */
static char path[64], other_path[80];
static struct kt_perf_map *map;
static struct kt_perf_map_owner owner;
static int folder;
static const char *problem;

/* True if there is a file to be trusted. */
static bool refresh(void)
{
    KT_AUTO_CLOSE int fd = kt_perf_map_open(folder, &owner, &problem);

    if (fd >= 0)
        kt_perf_map_read(map, fd);
    return fd >= 0;
}

static const char *name_since(uint64_t address, uint64_t from_ns)
{
    const struct kt_jit_name name = kt_perf_map_name(map, address, from_ns);

    return name.text ?: name.reused ? "reused" : "";
}

static int set_up(void **state)
{
    (void)state;
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    snprintf(other_path, sizeof(other_path), "%s.other", path);
    unlink(path);
    folder = kt_perf_map_locate(getpid(), &owner);
    map = kt_perf_map_new(1 << 20, 0);
    return folder < 0 || !map;
}

static int tear_down(void **state)
{
    (void)state;
    kt_perf_map_free(map);
    close(folder);
    unlink(path);
    unlink(other_path);
    return 0;
}

static void put(const char *file, const char *mode, const char *text)
{
    KT_AUTO_FCLOSE FILE *stream = fopen(file, mode);

    require(stream, "cannot write %s", file);
    fputs(text, stream);
}

#define assert_name(address, name) assert_string_equal(name_since(address, UINT64_MAX), name)

static void follows_the_file_as_it_grows(void **state)
{
    (void)state;
    assert_false(refresh());
    put(path, "w",
        "1000 100 JS:*hot a.js:1\r\n\nnonsense\n-1 5 no\n0x2000 0x10 int A.b()\n3000 10 ha");
    assert_true(refresh());
    assert_name(0x10ff, "JS:*hot a.js:1");
    assert_name(0x1100, "");
    assert_name(0x2000, "int A.b()");
    assert_name(0x3000, "");
    put(path, "a", "lf\n");
    assert_true(refresh());
    assert_name(0x3000, "half");
}

static void notices_a_rewrite(void **state)
{
    (void)state;
    put(path, "w", "1000 10 first\n");
    assert_true(refresh());
    put(path, "w", "1000 10 other\n2000 10 longer\n");
    assert_true(refresh());
    assert_name(0x1000, "other");
    put(path, "w", "1000 10 short\n");
    assert_true(refresh());
    assert_name(0x1000, "short");
    assert_name(0x2000, "longer");
}

static void the_latest_entry_for_each_address_wins(void **state)
{
    unsigned latest[600] = {0};
    uint64_t seed = 9;
    char text[64];

    (void)state;
    for (unsigned entry = 1; entry <= 5000; entry++) {
        const unsigned start = test_random(&seed) % 500, size = test_random(&seed) % 100;
        snprintf(text, sizeof(text), "%x %x %u\n", start, size, entry);
        put(path, "a", text);
        for (unsigned i = 0; i < size; i++)
            latest[start + i] = entry;
        if (entry > 100 && entry != 5000)
            continue;
        refresh();
        for (size_t i = 0; i < KT_COUNT_OF(latest); i++)
            assert_int_equal(strtoul(name_since(i, UINT64_MAX), NULL, 10), latest[i]);
    }
}

static void an_earlier_sample_never_gets_a_later_name(void **state)
{
    const char *history = "1000 10 older\n1000 10 first\n2000 10 steady\n";
    const uint64_t before = kt_clock_ns(CLOCK_MONOTONIC);

    (void)state;
    kt_perf_map_free(map);
    map = kt_perf_map_new(1 << 20, strlen(history));
    put(path, "w", history);
    assert_true(refresh());
    assert_string_equal(name_since(0x1000, before), "first");

    put(path, "a", "1008 10 second\n2000 10 steady\n3000 10 new\n");
    assert_true(refresh());
    assert_string_equal(name_since(0x1000, before), "first");
    assert_string_equal(name_since(0x1008, before), "reused");
    assert_string_equal(name_since(0x1008, kt_clock_ns(CLOCK_MONOTONIC)), "second");
    assert_string_equal(name_since(0x2000, before), "steady");
    assert_string_equal(name_since(0x3000, before), "new");
}

static void a_full_map_drops_its_oldest_names(void **state)
{
    FILE *stream = fopen(path, "w");

    (void)state;
    for (unsigned i = 1; i <= 50000; i++)
        fprintf(stream, "%x 10 f%u\n", 16 * i, i);
    fclose(stream);
    assert_true(refresh());
    assert_true(kt_perf_map_has_dropped(map));
    assert_name(16, "");
    assert_name(16 * 49000UL, "f49000");
}

static void refuses_links_and_pipes(void **state)
{
    (void)state;
    put(other_path, "w", "1000 10 secret\n");
    assert_int_equal(symlink(other_path, path), 0);
    assert_false(refresh());
    unlink(path);
    assert_int_equal(link(other_path, path), 0);
    assert_false(refresh());
    unlink(path);
    assert_int_equal(mkfifo(path, 0600), 0);
    assert_false(refresh());
    assert_non_null(strstr(problem, "not a regular file"));
}

static void refuses_another_users_file(void **state)
{
    (void)state;
    put(path, "w", "1000 10 planted\n");
    if (chown(path, 54321, 54321))
        skip();
    assert_false(refresh());
    assert_non_null(strstr(problem, "another user"));
}

static void ignores_the_file_of_an_earlier_process(void **state)
{
    (void)state;
    put(path, "w", "1000 10 stale\n");
    utimensat(AT_FDCWD, path, (struct timespec[]){{1, 0}, {1, 0}}, 0);
    assert_false(refresh());
    put(path, "w", "1000 10 fresh\n");
    assert_true(refresh());
    assert_name(0x1000, "fresh");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(follows_the_file_as_it_grows),
        TEST(notices_a_rewrite),
        TEST(the_latest_entry_for_each_address_wins),
        TEST(an_earlier_sample_never_gets_a_later_name),
        TEST(a_full_map_drops_its_oldest_names),
        TEST(refuses_links_and_pipes),
        TEST(refuses_another_users_file),
        TEST(ignores_the_file_of_an_earlier_process),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
