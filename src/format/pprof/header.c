/* Turns a pprof message's sample types and comments into events and losses. */
#include <jansson.h>
#include <string.h>

#include "base/text.h"
#include "format/pprof/shared.h"
#include "profile/gpu.h"

#define NO_TYPE SIZE_MAX

struct header {
    const Kt__Pb__Profile *message;
    const char *const *strings;
    struct kt_profile *profile;
    struct kt_pprof_column *columns;
    char units[KT_PPROF_MAX_TYPES][64];
};

static const char *type_name(const struct header *header, size_t type)
{
    return header->strings[header->message->types[type]->name];
}

static size_t find_type(const struct header *header, const char *name)
{
    for (size_t type = 0; name && type < header->message->n_types; type++)
        if (!strcmp(type_name(header, type), name))
            return type;
    return NO_TYPE;
}

static bool is_unclaimed(const struct header *header, size_t type)
{
    return type != NO_TYPE && header->columns[type].column == KT_NO_COLUMN;
}

/* A unit such as "count/100" holds fractions. */
static double split_divisor(char *unit)
{
    char *slash = strrchr(unit, '/');

    if (!slash || !kt_starts_with(slash, "/10") || slash[2 + strspn(slash + 2, "0")])
        return 1;
    *slash = '\0';
    return strtod(slash + 1, NULL);
}

static int read_types(struct header *header, struct kt_error *err)
{
    for (size_t type = 0; type < header->message->n_types; type++) {
        if (find_type(header, type_name(header, type)) != type)
            return kt_fail(err, "it has two sample types named '%s'", type_name(header, type));
        snprintf(header->units[type], sizeof(header->units[type]), "%s",
                 header->strings[header->message->types[type]->unit]);
        header->columns[type] =
            (struct kt_pprof_column){KT_NO_COLUMN, split_divisor(header->units[type])};
    }
    return 0;
}

static int claim(struct header *header, const char *name, size_t total, size_t samples,
                 int64_t period, struct kt_error *err)
{
    struct kt_event_columns columns;

    if (kt_profile_add_event(header->profile, name, header->units[total], samples != NO_TYPE,
                             (uint64_t)KT_MAX(period, 0), &columns, err))
        return -1;
    header->columns[total].column = columns.total;
    if (samples != NO_TYPE)
        header->columns[samples].column = columns.samples;
    kt_profile_set_evidence(header->profile, columns.total, KT_NO_COLUMN);
    return 0;
}

static bool is_amount(double value)
{
    return value >= 0 && value < 0x1p96;
}

static int read_event(struct header *header, const char *text, struct kt_error *err)
{
    json_auto_t *object = json_loads(text, 0, NULL);
    const char *name, *total_name, *samples = NULL, *read_at = NULL;
    json_int_t period = 0;
    int mixed_rates = false;
    struct kt_multiplexing times = {0};

    if (json_unpack(object, "{ss ss s?s s?s s?I s?b s?{sF sF sF}}", "name", &name, "total",
                    &total_name, "samples", &samples, "read_at", &read_at, "period", &period,
                    "mixed_rates", &mixed_rates, "multiplexing", "enabled_ns", &times.enabled_ns,
                    "running_ns", &times.running_ns, "samples_per_turn", &times.samples_per_turn) ||
        !is_amount(times.enabled_ns) || !is_amount(times.running_ns) ||
        !is_amount(times.samples_per_turn))
        return kt_fail(err, "it is corrupt: cannot read the event '%.100s'", text);

    /* Other tools may drop sample types and keep the comments. */
    const size_t total = find_type(header, total_name), evidence = find_type(header, read_at);
    if (total == NO_TYPE)
        return 0;
    if (claim(header, name, total, find_type(header, samples), period, err))
        return -1;
    if (mixed_rates)
        kt_profile_mix_rates(header->profile, header->columns[total].column);
    kt_profile_add_multiplexing(header->profile, header->columns[total].column, times);
    if (evidence != NO_TYPE)
        kt_profile_set_evidence(header->profile, header->columns[total].column,
                                header->columns[evidence].column);
    return 0;
}

static int read_loss(struct header *header, const char *text, struct kt_error *err)
{
    json_auto_t *object = json_loads(text, 0, NULL);
    const char *kind, *reason;
    json_int_t count;

    if (json_unpack(object, "{ss ss sI}", "kind", &kind, "reason", &reason, "count", &count) ||
        count < 0)
        return kt_fail(err, "it is corrupt: cannot read the loss '%.100s'", text);
    return kt_profile_add_loss(header->profile, kind, reason, (uint64_t)count, err);
}

static int read_gap(struct header *header, const char *text, struct kt_error *err)
{
    json_auto_t *object = json_loads(text, 0, NULL);
    json_int_t start, duration;

    if (json_unpack(object, "{sI sI}", "start_ns", &start, "duration_ns", &duration) || start < 0 ||
        duration < 0)
        return kt_fail(err, "it is corrupt: cannot read the gap '%.100s'", text);
    return kt_profile_add_gap(header->profile,
                              (struct kt_span){(uint64_t)start, (uint64_t)duration}, err);
}

/* A file has several of these if another tool made it from several. */
static int read_gpu_interval(struct header *header, const char *text, struct kt_error *err)
{
    struct kt_gpu_interval known = kt_profile_gpu_interval(header->profile), interval;

    if (kt_gpu_interval_parse(text, &interval, err))
        return kt_fail(err, "it is corrupt: cannot read the GPU's interval '%.100s'", text);
    if (kt_gpu_interval_agree(&known, interval, err))
        return kt_fail_within(err, "it joins runs that only 'ktally report' can merge");
    kt_profile_set_gpu_interval(header->profile, known);
    return 0;
}

static int read_version(struct header *header, const char *text, struct kt_error *err)
{
    (void)header;
    if (strtol(text, NULL, 10) != KT_PPROF_VERSION)
        return kt_fail(err, "it has format version %.20s, and this ktally reads %d; upgrade ktally",
                       text, KT_PPROF_VERSION);
    return 0;
}

/* A comment is judged as it would be kept and written again, which is clean. */
static int read_comment(struct header *header, const char *raw, struct kt_error *err)
{
    static const struct {
        const char *prefix;
        int (*read)(struct header *header, const char *text, struct kt_error *err);
    } kinds[] = {
        {KT_PPROF_FORMAT_COMMENT, read_version},   {KT_PPROF_EVENT_COMMENT, read_event},
        {KT_PPROF_LOSS_COMMENT, read_loss},        {KT_PPROF_GAP_COMMENT, read_gap},
        {KT_PPROF_GPU_COMMENT, read_gpu_interval},
    };
    KT_AUTO_FREE char *text = kt_clean_copy(raw);

    if (!text)
        return kt_fail_memory(err);
    for (size_t i = 0; i < KT_COUNT_OF(kinds); i++)
        if (kt_starts_with(text, kinds[i].prefix))
            return kinds[i].read(header, text + strlen(kinds[i].prefix), err);
    return kt_profile_add_comment(header->profile, text, err);
}

/* The type that "samples" counts the samples of: the period's, or else the only other one. */
static size_t foreign_sampled_type(const struct header *header, size_t samples)
{
    const Kt__Pb__Profile *message = header->message;
    const size_t type = message->period_type
                            ? find_type(header, header->strings[message->period_type->name])
                            : NO_TYPE;

    if (!is_unclaimed(header, samples))
        return NO_TYPE;
    if (type != NO_TYPE && type != samples)
        return type;
    return message->n_types == 2 ? 1 - samples : NO_TYPE;
}

static int claim_foreign(struct header *header, size_t type, size_t samples, struct kt_error *err)
{
    if (!is_unclaimed(header, type))
        return 0;

    const char *name = type_name(header, type);
    if (!strcmp(name, "cpu") && !strcmp(header->units[type], "nanoseconds"))
        name = "cpu-clock";
    return claim(header, name, type, samples, samples == NO_TYPE ? 0 : header->message->period,
                 err);
}

/* Types that no comment describes. The one that pprof would show comes first. */
static int read_foreign_types(struct header *header, struct kt_error *err)
{
    const Kt__Pb__Profile *message = header->message;
    const size_t samples = find_type(header, "samples");
    const size_t shown = find_type(header, header->strings[message->default_type]);

    if (claim_foreign(header, foreign_sampled_type(header, samples), samples, err) ||
        claim_foreign(header, shown == NO_TYPE ? message->n_types - 1 : shown, NO_TYPE, err))
        return -1;
    for (size_t type = 0; type < message->n_types; type++)
        if (claim_foreign(header, type, NO_TYPE, err))
            return -1;
    return 0;
}

int kt_pprof_read_header(const Kt__Pb__Profile *message, const char *const *strings,
                         struct kt_profile *profile, struct kt_pprof_column *columns,
                         struct kt_error *err)
{
    struct header header = {message, strings, profile, columns, {""}};
    const struct kt_span span = {(uint64_t)KT_MAX(message->time_ns, 0),
                                 (uint64_t)KT_MAX(message->duration_ns, 0)};

    if (read_types(&header, err) || kt_profile_cover(profile, span, err))
        return -1;
    for (size_t i = 0; i < message->n_comments; i++)
        if (read_comment(&header, strings[message->comments[i]], err))
            return -1;
    return read_foreign_types(&header, err);
}
