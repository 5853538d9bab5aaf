/* Which frames are one function, within a profile and between a profile and its base. */
#include "profile/identity.h"
#include "profile_support.h"
#include "support.h"

#define FRAMES(...) ((const struct kt_frame[]){__VA_ARGS__, {0}})
#define IN(name, path)                                                                             \
    {                                                                                              \
        name, .module_path = (path)                                                                \
    }

static struct kt_profile *profile_of(const struct kt_frame *frames)
{
    struct kt_profile *profile = kt_profile_new();
    struct kt_error err;

    for (uint32_t id; frames && frames->function; frames++)
        assert_ok(kt_profile_add_frame(profile, frames, &id, &err));
    return profile;
}

/* `expected` has the label of each frame: the profile's, and then the base's. */
static void assert_labels(const struct kt_frame *frames, const struct kt_frame *base_frames,
                          const char *expected)
{
    AUTO_PROFILE *profile = profile_of(frames);
    AUTO_PROFILE *base = profile_of(base_frames);
    KT_CLEANUP(kt_identities_free) struct kt_identities identities = {0};
    char text[512] = "";
    struct kt_error err;

    assert_ok(kt_identities_build(&identities, profile, base, &err));
    for (size_t side = 0; side < 2; side++)
        for (size_t id = 0; id < kt_profile_frame_count(side ? base : profile); id++)
            snprintf(text + strlen(text), sizeof(text) - strlen(text), "%s;",
                     identities.functions.items[identities.of_frame[side][id]].label);
    assert_string_equal(text, expected);
}

static void files_tell_functions_apart(void **state)
{
    (void)state;
    assert_labels(
        FRAMES(IN("f", "/a/bin/x"), IN("f", "/b/bin/x"), IN("f", "/lib/xx"), IN("g", "/lib/xx")),
        NULL, "f [a/bin/x];f [b/bin/x];f [xx];g;");
    assert_labels(FRAMES(IN("f", "/x"), IN("f", "/a/x"), IN("f", NULL)), NULL, "f [/x];f [a/x];f;");
    assert_labels(FRAMES(IN("f", "/x"), IN("f", NULL)), NULL, "f;f;");
    assert_labels(FRAMES({"f", .module_path = "/a/x", .build_id = "12"},
                         {"f", .module_path = "/b/x", .build_id = "12"},
                         {"f", .module_path = "/a/x", .build_id = "34"}),
                  NULL, "f;f;f;");
    assert_labels(FRAMES({"f", .source_file = "a.c"}, {"f", .source_file = "s/b.c"},
                         {"g", .source_file = "a.c"}, {"g", .source_file = "cases.h"}),
                  NULL, "f [a.c];f [b.c];g;g;");
}

static void only_parameters_tell_overloads_apart(void **state)
{
    (void)state;
    assert_labels(FRAMES({"A::f", .linkage_name = "_ZN1A1fEi"},
                         {"A::f", .linkage_name = "_ZNK1A1fEi"},
                         {"A::f", .linkage_name = "_ZN1A1fEPFviE"}),
                  NULL, "A::f(int);A::f(int) const;A::f(void (*)(int));");
    /* Two copies of a constructor, and two instances of a generic function in Rust. */
    assert_labels(FRAMES({"A::A", .linkage_name = "_ZN1AC1Ev"},
                         {"A::A", .linkage_name = "_ZN1AC2Ev"},
                         {"a::b", .linkage_name = "_ZN1a1b17h0123456789abcdefE"},
                         {"a::b", .linkage_name = "_ZN1a1b17hfedcba9876543210E"}),
                  NULL, "A::A;A::A;a::b;a::b;");
}

static void a_diff_follows_files_that_moved(void **state)
{
    (void)state;
    assert_labels(FRAMES(IN("f", "/new/app-2")), FRAMES(IN("f", "/old/app-1")), "f;f;");
    assert_labels(FRAMES(IN("f", "/new/app"), IN("f", "/new/lib.so.2")),
                  FRAMES(IN("f", "/old/lib.so.1"), IN("f", "/old/app")),
                  "f [app];f [lib.so.2];f [lib.so.2];f [app];");
    /* Both sides have both files, so nothing moved. */
    assert_labels(FRAMES(IN("f", "/app"), IN("g", "/lib")),
                  FRAMES(IN("f", "/lib"), IN("h", "/app")), "f [app];g;f [lib];h;");
    assert_labels(FRAMES({"f", .source_file = "a.c"}), FRAMES({"f", .source_file = "b.c"}), "f;f;");
}

static void a_profile_and_its_copy_have_the_same_functions(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 50; seed++) {
        AUTO_PROFILE *profile = test_random_profile(seed);
        AUTO_PROFILE *other = test_random_profile(seed + 100);
        KT_CLEANUP(kt_identities_free) struct kt_identities same = {0}, different = {0};
        struct kt_error err;

        assert_ok(kt_identities_build(&same, profile, profile, &err));
        assert_memory_equal(same.of_frame[0], same.of_frame[1],
                            kt_profile_frame_count(profile) * sizeof(uint32_t));
        assert_ok(kt_identities_build(&different, profile, other, &err));
        for (uint32_t id = 0, found; id < different.functions.count; id++) {
            assert_ok(
                kt_identities_find(&different, different.functions.items[id].label, &found, &err));
            assert_int_equal(found, id);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_tell_functions_apart),
        cmocka_unit_test(only_parameters_tell_overloads_apart),
        cmocka_unit_test(a_diff_follows_files_that_moved),
        cmocka_unit_test(a_profile_and_its_copy_have_the_same_functions),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
