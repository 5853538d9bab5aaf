#include "format/folded.h"
#include "format/load.h"
#include "format/pprof.h"
#include "profile_support.h"
#include "support.h"

static void assert_folds_to(const char *input, const char *expected)
{
    AUTO_PROFILE *profile = test_folded_profile(input);
    KT_AUTO_FREE char *text = test_fold(profile, NULL, NULL);

    assert_string_equal(text, expected);
}

static char *gzipped(const struct kt_profile *profile, size_t *size)
{
    struct kt_error err;
    char *bytes;
    FILE *out = open_memstream(&bytes, size);

    assert_ok(kt_pprof_write(out, profile, &err));
    fclose(out);
    return bytes;
}

static struct kt_profile *through_pprof(const struct kt_profile *profile)
{
    struct kt_profile *copy = kt_profile_new();
    struct kt_error err;
    size_t size;
    KT_AUTO_FREE char *bytes = gzipped(profile, &size);

    assert_ok(kt_pprof_decode(bytes, size, copy, &err));
    return copy;
}

static void pprof_keeps_everything(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 100; seed++) {
        AUTO_PROFILE *profile = test_random_profile(seed);
        AUTO_PROFILE *copy = through_pprof(profile);
        KT_AUTO_FREE char *before = test_describe(profile);
        KT_AUTO_FREE char *after = test_describe(copy);
        assert_string_equal(after, before);
    }
}

static void pprof_keeps_fractions_and_nothing(void **state)
{
    static const char *const texts[] = {"a 0.125\nb 7\n", "a 0.000000001\nb 1000.5\n", ""};

    (void)state;
    for (size_t i = 0; i < KT_COUNT_OF(texts); i++) {
        AUTO_PROFILE *profile = test_folded_profile(texts[i]);
        AUTO_PROFILE *copy = through_pprof(profile);
        KT_AUTO_FREE char *text = test_fold(copy, NULL, NULL);
        assert_string_equal(text, texts[i]);
    }
}

static void every_cut_of_a_file_is_refused_by_name(void **state)
{
    AUTO_PROFILE *profile = test_random_profile(3);
    size_t size;
    KT_AUTO_FREE char *bytes = gzipped(profile, &size);
    struct kt_profile *loaded;
    struct kt_error err;

    (void)state;
    for (size_t cut = 0; cut < size; cut += cut < 20 || cut + 20 > size ? 1 : 7) {
        const char *path = test_write("cut.pb.gz", bytes, cut);
        assert_fails_with(kt_profile_load(path, &(struct kt_notices){0}, &loaded, &err),
                          "cut.pb.gz");
    }
}

static void a_damaged_message_is_refused_or_can_be_written_again(void **state)
{
    AUTO_PROFILE *profile = test_random_profile(4);
    KT_AUTO_FREE uint8_t *bytes = NULL;
    size_t size, refused = 0;
    uint64_t seed = 5;
    struct kt_error err;

    (void)state;
    assert_ok(kt_pprof_encode(profile, &bytes, &size, &err));
    for (int round = 0; round < 300; round++) {
        const size_t at = test_random(&seed) % size;
        const uint8_t flip = 1U << test_random(&seed) % 8;
        AUTO_PROFILE *read = kt_profile_new();
        bytes[at] ^= flip;
        if (kt_pprof_decode(bytes, size, read, &err)) {
            refused++;
        } else {
            AUTO_PROFILE *copy = through_pprof(read);
            assert_int_equal(kt_profile_event_count(copy), kt_profile_event_count(read));
        }
        bytes[at] ^= flip;
    }
    assert_in_range(refused, 30, 290);
}

static void a_later_version_is_refused(void **state)
{
    AUTO_PROFILE *profile = test_random_profile(1);
    AUTO_PROFILE *read = kt_profile_new();
    KT_AUTO_FREE uint8_t *bytes = NULL;
    struct kt_error err;
    size_t size;

    (void)state;
    assert_ok(kt_pprof_encode(profile, &bytes, &size, &err));
    char *version = memmem(bytes, size, "ktally.format 1", 15);
    require(version, "no version");
    version[14] = '2';
    assert_fails_with(kt_pprof_decode(bytes, size, read, &err), "upgrade ktally");
}

static void a_comment_does_not_become_one_of_ours_when_written_again(void **state)
{
    AUTO_PROFILE *profile = test_folded_profile("a 1");
    AUTO_PROFILE *read = kt_profile_new();
    KT_AUTO_FREE uint8_t *bytes = NULL;
    struct kt_error err;
    size_t size;

    (void)state;
    assert_ok(kt_pprof_encode(profile, &bytes, &size, &err));
    char *comment = memmem(bytes, size, "ktally.event {", 14);
    require(comment, "no event");
    comment[12] = '\t';
    assert_ok(kt_pprof_decode(bytes, size, read, &err));
    assert_int_equal(kt_profile_comment_count(read), 0);
    comment[13] = '?';
    assert_fails_with(kt_pprof_decode(bytes, size, read, &err), "cannot read the event");
}

static void folded_text_is_read_as_people_save_it(void **state)
{
    (void)state;
    assert_folds_to("\xef\xbb\xbf"
                    "b;c d 2\r\n\r\n  a\t1.5 \rb;c d 1e1",
                    "a 1.5\nb;c d 12\n");
    assert_folds_to("# taken in 2024\n#note\n#1;a 3\n", "#1;a 3\n");
    assert_folds_to("a 0.1\na 0.2\nb 0\n", "a 0.3\n");
    assert_folds_to("a 9007199254740991\nb 12345678.1\n", "a 9007199254740991\nb 12345678.1\n");
    assert_folds_to("a; b ;c 1\na;b;c 1\n", "a;b;c 2\n");
    assert_folds_to(" 4\na 1\n", "[unknown] 4\na 1\n");
    assert_folds_to("a;;b 1\n", "a;[unknown];b 1\n");
    assert_folds_to("main;worker 12 5\n", "main;worker 12  5\n");
}

static void folded_frames_get_their_kinds(void **state)
{
    static const enum kt_frame_kind kinds[] = {KT_FRAME_MARKER, KT_FRAME_PYTHON, KT_FRAME_NATIVE,
                                               KT_FRAME_NATIVE, KT_FRAME_JIT,    KT_FRAME_KERNEL};
    const char *line = "[truncated];A.f (/a.py:12);g (a.c:1);h (a.py:01);j_[j];read_[k] 1\n";
    AUTO_PROFILE *profile = test_folded_profile(line);

    (void)state;
    for (uint32_t i = 0; i < KT_COUNT_OF(kinds); i++)
        assert_int_equal(kt_profile_frame(profile, i)->kind, kinds[i]);
    assert_folds_to(line, line);
}

static void folded_faults_name_their_line(void **state)
{
    static const char *const cases[][2] = {
        {"a 1\r\n\r\nb\r\n", "line 3: 'b' does not end in"},
        {"a 1,5", "comma"},
        {"a -1", "negative"},
        {"a nan", "does not end in"},
        {"a 0x10", "does not end in"},
        {"a 1e400", "limit"},
        {"a 1\n12\n", "line 2"},
    };
    struct kt_profile *profile;
    struct kt_error err;

    (void)state;
    for (size_t i = 0; i < KT_COUNT_OF(cases); i++)
        assert_fails_with(kt_profile_load(test_write_text("bad.folded", cases[i][0]),
                                          &(struct kt_notices){0}, &profile, &err),
                          cases[i][1]);
}

static void folded_output_reads_back_in_pieces_of_any_size(void **state)
{
    struct kt_error err;

    (void)state;
    for (uint64_t seed = 1; seed <= 100; seed++) {
        AUTO_PROFILE *profile = test_random_profile(seed);
        AUTO_PROFILE *copy = kt_profile_new();
        KT_CLEANUP(kt_folded_reader_free) struct kt_folded_reader reader = {.profile = copy};
        KT_AUTO_FREE char *text = test_fold(profile, "cgroup", "cpu-clock");
        for (const char *at = text; *at; at += strnlen(at, seed))
            assert_ok(kt_folded_read(&reader, at, strnlen(at, seed), &err));
        assert_ok(kt_folded_read(&reader, "", 0, &err));
        KT_AUTO_FREE char *again = test_fold(copy, NULL, NULL);
        assert_string_equal(again, text);
        assert_true(!*text || kt_profile_totals(copy)[0] == kt_profile_totals(profile)[0]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pprof_keeps_everything),
        cmocka_unit_test(pprof_keeps_fractions_and_nothing),
        cmocka_unit_test(every_cut_of_a_file_is_refused_by_name),
        cmocka_unit_test(a_damaged_message_is_refused_or_can_be_written_again),
        cmocka_unit_test(a_later_version_is_refused),
        cmocka_unit_test(a_comment_does_not_become_one_of_ours_when_written_again),
        cmocka_unit_test(folded_text_is_read_as_people_save_it),
        cmocka_unit_test(folded_frames_get_their_kinds),
        cmocka_unit_test(folded_faults_name_their_line),
        cmocka_unit_test(folded_output_reads_back_in_pieces_of_any_size),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
