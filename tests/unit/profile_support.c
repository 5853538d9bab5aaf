#include "profile_support.h"

#include <inttypes.h>

#include "format/folded.h"
#include "format/load.h"
#include "support.h"

#define PICK(seed, array) ((array)[test_random(seed) % KT_COUNT_OF(array)])

static const char *const names[] = {"main",        "a;b",       "operator new(unsigned long)",
                                    "caf\xc3\xa9", "x\ny",      "bad\xff",
                                    "</script>",   "worker 12", "\"q\\",
                                    "<module>"};

static uint32_t add_random_frame(struct kt_profile *profile, uint64_t *seed, uint32_t *outer)
{
    static const char *const files[] = {NULL, "/src/a.py", "b c.py"};
    static const char *const modules[] = {NULL, "/usr/lib/libc.so.6", "[vdso]"};
    struct kt_frame frame = {.module_path = PICK(seed, modules),
                             .build_id = test_random(seed) % 2 ? "00ff" : NULL,
                             .address = test_random(seed) % 2 ? UINT64_MAX - 7 : 16,
                             .kind = test_random(seed) % (KT_FRAME_MARKER + 1)};
    struct kt_error err;

    if (*outer != UINT32_MAX && test_random(seed) % 4 == 0) {
        frame = *kt_profile_frame(profile, *outer);
        frame.inlined = true;
    }
    frame.function = PICK(seed, names);
    frame.linkage_name = test_random(seed) % 2 ? "_Znwm" : NULL;
    frame.source_file = PICK(seed, files);
    frame.line = test_random(seed) % 3;
    assert_ok(kt_profile_add_frame(profile, &frame, outer, &err));
    return *outer;
}

static void add_random_row(struct kt_profile *profile, uint64_t *seed)
{
    static const char *const cgroups[] = {"", "a", "a/b", "ab"};
    const struct kt_label labels[] = {{"comm", PICK(seed, names)}, {"cgroup", PICK(seed, cgroups)}};
    struct kt_value values[3];
    uint32_t frames[6], outer = UINT32_MAX;
    const struct kt_sample sample = {frames, test_random(seed) % 7, labels, test_random(seed) % 3,
                                     values, KT_COUNT_OF(values)};
    struct kt_error err;

    for (size_t i = 0; i < sample.depth; i++)
        frames[i] = add_random_frame(profile, seed, &outer);
    for (size_t i = 0; i < KT_COUNT_OF(values); i++)
        values[i] = (struct kt_value){test_random(seed) % kt_profile_column_count(profile),
                                      (double)(test_random(seed) % 1000000000000)};
    assert_ok(kt_profile_add_sample(profile, &sample, &err));
}

struct kt_profile *test_random_profile(uint64_t seed)
{
    static const struct {
        const char *name, *unit;
        bool sampled;
    } events[] = {
        {"cpu-clock", "nanoseconds", true}, {"page-faults", "count", false},
        {"page_faults", "count", true},     {"cpu/event=0x3c,umask=1/u", "count", false},
        {"off-cpu", "nanoseconds", false},
    };
    struct kt_profile *profile = kt_profile_new();
    struct kt_event_columns columns;
    struct kt_error err;

    /* Rows come between events, so that columns are added to a table that is in use. */
    for (size_t i = 0; i < KT_COUNT_OF(events); i++) {
        assert_ok(kt_profile_add_event(profile, events[i].name, events[i].unit, events[i].sampled,
                                       i, &columns, &err));
        for (uint64_t rows = test_random(&seed) % 12; rows; rows--)
            add_random_row(profile, &seed);
    }
    assert_ok(kt_profile_add_loss(profile, "lost", PICK(&seed, names), 3, &err));
    assert_ok(kt_profile_add_comment(profile, PICK(&seed, names), &err));
    assert_ok(kt_profile_cover(
        profile, (struct kt_span){1700000000 * KT_NS_PER_SECOND, 10 * KT_NS_PER_SECOND}, &err));
    return profile;
}

struct kt_profile *test_folded_profile(const char *text)
{
    struct kt_profile *profile;
    struct kt_error err;

    assert_ok(kt_profile_load(test_write_text("made.folded", text), &(struct kt_notices){0},
                              &profile, &err));
    return profile;
}

char *test_fold(const struct kt_profile *profile, const char *key, const char *value)
{
    struct kt_view view;
    struct kt_error err;
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    assert_ok(kt_view_init(&view, profile, key ? &key : NULL, 1, value, &err));
    assert_ok(kt_folded_write(out, profile, &view, &err));
    fclose(out);
    return text;
}

static const char *or_dash(const char *text)
{
    return text ? text : "-";
}

static void describe_row(FILE *out, const struct kt_profile *profile, struct kt_row row)
{
    for (size_t i = 0; i < row.label_count; i++)
        fprintf(out, "%s=%s ", row.labels[i].key, row.labels[i].value);
    for (size_t i = 0; i < row.depth; i++) {
        const struct kt_frame *frame = kt_profile_frame(profile, row.frames[i]);
        fprintf(out, "[%s %s %s:%u %s %s %" PRIx64 " %d %d] ", frame->function,
                or_dash(frame->linkage_name), or_dash(frame->source_file), frame->line,
                or_dash(frame->module_path), or_dash(frame->build_id), frame->address, frame->kind,
                frame->inlined);
    }
    for (size_t i = 0; i < kt_profile_column_count(profile); i++)
        fprintf(out, "%.17g ", row.values[i]);
    fputc('\n', out);
}

char *test_describe(const struct kt_profile *profile)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    fprintf(out, "%" PRIu64 "+%" PRIu64 "\n", kt_profile_span(profile).start_unix_ns,
            kt_profile_span(profile).duration_ns);
    for (size_t i = 0; i < kt_profile_event_count(profile); i++) {
        const struct kt_profile_event *event = kt_profile_event(profile, i);
        fprintf(out, "%s %s %" PRIu64 " %d %d %d\n", event->name, event->unit, event->period,
                (int)event->columns.total, (int)event->columns.samples, (int)event->evidence);
    }
    for (size_t i = 0; i < kt_profile_loss_count(profile); i++) {
        const struct kt_loss *loss = kt_profile_loss(profile, i);
        fprintf(out, "%s %s %" PRIu64 "\n", loss->kind, loss->reason, loss->count);
    }
    for (size_t i = 0; i < kt_profile_comment_count(profile); i++)
        fprintf(out, "# %s\n", kt_profile_comment(profile, i));
    for (size_t i = 0; i < kt_profile_row_count(profile); i++)
        describe_row(out, profile, kt_profile_row(profile, i));
    fclose(out);
    return text;
}
