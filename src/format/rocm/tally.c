#include "format/rocm/tally.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>

#include "base/text.h"
#include "format/rocm/hardware.h"

#define REASON_PREFIX "NOT_ISSUED_REASON_"
#define UNKNOWN_OBJECT "Unrecognized code object"
#define MAX_FRAMES 5

static int choose_field(struct kt_gpu_tally *tally, const char *key)
{
    char known[256] = "";

    for (size_t i = 0; i < KT_PLACE_FIELD_COUNT; i++) {
        if (!strcmp(key, kt_place_fields[i].key)) {
            tally->place_mask |= kt_place_mask(&kt_place_fields[i]);
            return 0;
        }
        kt_list_name(known, sizeof(known), kt_place_fields[i].key);
    }
    return kt_fail_usage(tally->err, "GPU samples have no key '%s'; use %s", key, known);
}

int kt_gpu_tally_init(struct kt_gpu_tally *tally, const struct kt_rocm_options *options,
                      struct kt_error *err)
{
    uint32_t empty;

    *tally = (struct kt_gpu_tally){.options = options, .err = err, .interval = options->interval};
    for (size_t i = 0; i < options->key_count; i++)
        if (choose_field(tally, options->keys[i]))
            return -1;
    return kt_gpu_tally_name(tally, "", &empty)
               ? -1
               : kt_gpu_tally_name(tally, "[unmatched]", &tally->unmatched);
}

void kt_gpu_tally_free(struct kt_gpu_tally *tally)
{
    kt_intern_free(&tally->names);
    kt_wave_table_free(&tally->sites);
}

int kt_gpu_tally_name(struct kt_gpu_tally *tally, const char *text, uint32_t *id)
{
    return kt_intern_add(&tally->names, text, strlen(text), id) < 0 ? kt_fail_memory(tally->err)
                                                                    : 0;
}

int kt_gpu_tally_format_name(struct kt_gpu_tally *tally, uint32_t *id, const char *format, ...)
{
    char text[128];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    return kt_gpu_tally_name(tally, text, id);
}

int kt_gpu_tally_reason(struct kt_gpu_tally *tally, const char *text, uint32_t *id)
{
    char upper[160];
    size_t length = 0;

    for (; text[length] && length < sizeof(upper) - 1; length++)
        upper[length] = (char)toupper((unsigned char)text[length]);
    upper[length] = '\0';
    const char *prefix = strstr(upper, REASON_PREFIX);
    return kt_gpu_tally_name(tally, prefix ? prefix + strlen(REASON_PREFIX) : upper, id);
}

struct writer {
    const struct kt_gpu_tally *tally;
    struct kt_profile *profile;
    struct kt_event_columns samples, snapshots, issued, stalled, active_lanes, lanes;
    uint32_t frames[MAX_FRAMES];
    size_t depth;
};

static const char *name_of(const struct writer *writer, uint32_t id)
{
    return kt_intern_bytes(&writer->tally->names, id);
}

static int push_frame(struct writer *writer, struct kt_frame frame)
{
    if (!*frame.function)
        return 0;
    frame.kind = *frame.function == '[' ? KT_FRAME_MARKER : KT_FRAME_GPU;
    return kt_profile_add_frame(writer->profile, &frame, &writer->frames[writer->depth++],
                                writer->tally->err);
}

static int push_name(struct writer *writer, const char *name)
{
    return push_frame(writer, (struct kt_frame){.function = name});
}

static int push_pc(struct writer *writer, uint64_t pc)
{
    char name[32];

    snprintf(name, sizeof(name), "0x%" PRIx64, pc);
    return push_frame(writer, (struct kt_frame){.function = name, .address = pc});
}

/* The comment is FILE:LINE, or a sentence that ends in an address. */
static int push_code(struct writer *writer, const struct kt_gpu_site *site)
{
    const char *comment = name_of(writer, site->line), *digits = comment + strlen(comment);

    while (digits > comment && isdigit((unsigned char)digits[-1]))
        digits--;
    if (!site->instruction && *digits && kt_starts_with(comment, UNKNOWN_OBJECT))
        return push_name(writer, "[unknown code object]")
                   ? -1
                   : push_pc(writer, strtoull(digits, NULL, 10));

    const bool located = *digits && digits > comment && digits[-1] == ':';
    KT_AUTO_FREE char *file = located ? strndup(comment, digits - 1 - comment) : NULL;
    if (located && !file)
        return kt_fail_memory(writer->tally->err);
    if (push_frame(writer, (struct kt_frame){.function = comment,
                                             .source_file = file,
                                             .line = located ? strtoul(digits, NULL, 10) : 0}))
        return -1;
    return site->has_pc ? push_pc(writer, site->pc)
                        : push_name(writer, name_of(writer, site->instruction));
}

static int build_stack(struct writer *writer, const struct kt_gpu_site *site)
{
    char reason[192] = "";

    if (site->reason)
        snprintf(reason, sizeof(reason), "stall %s", name_of(writer, site->reason));
    writer->depth = 0;
    if (push_name(writer, name_of(writer, site->device)) ||
        push_name(writer, name_of(writer, site->kernel)) || push_code(writer, site) ||
        push_name(writer, reason))
        return -1;
    return writer->depth ? 0 : push_name(writer, "[unknown]");
}

static int write_site(struct writer *writer, const struct kt_gpu_site *site,
                      const struct kt_wave_sums *sums)
{
    const unsigned asked = writer->tally->options->wave_size;
    const bool narrow = (asked ? asked : site->wave_size) == 32;
    const struct kt_value values[] = {
        {writer->samples.samples, (double)sums->samples},
        {writer->samples.total, (double)sums->samples},
        {writer->snapshots.total, (double)(sums->issued + sums->stalled)},
        {writer->issued.total, (double)sums->issued},
        {writer->stalled.total, (double)sums->stalled},
        {writer->active_lanes.total, (double)(sums->low_lanes + (narrow ? 0 : sums->high_lanes))},
        {writer->lanes.total, (double)sums->samples * (narrow ? 32 : 64)},
    };
    struct kt_label labels[KT_PLACE_FIELD_COUNT];
    char numbers[KT_PLACE_FIELD_COUNT][24];
    size_t count = 0;

    for (size_t i = 0; i < KT_PLACE_FIELD_COUNT; i++) {
        const struct kt_place_field *field = &kt_place_fields[i];
        if (!(writer->tally->place_mask & kt_place_mask(field)))
            continue;
        snprintf(numbers[i], sizeof(numbers[i]), "%" PRIu64,
                 (site->place & kt_place_mask(field)) >> field->shift);
        labels[count++] = (struct kt_label){field->key, numbers[i]};
    }
    if (build_stack(writer, site))
        return -1;
    const struct kt_sample sample = {writer->frames, writer->depth, labels,
                                     count,          values,        KT_COUNT_OF(values)};
    return kt_profile_add_sample(writer->profile, &sample, writer->tally->err);
}

static int add_count(struct writer *writer, const char *name, struct kt_event_columns *columns)
{
    return kt_profile_add_event(writer->profile, name, "count", false, 0, columns,
                                writer->tally->err);
}

/* Host traps say nothing of issue, so those rates are out of the snapshots, where there are any. */
static int add_events(struct writer *writer)
{
    bool snapshots = false;

    KT_VEC_EACH (row, &writer->tally->sites.rows)
        snapshots |= row->sums.issued || row->sums.stalled;
    writer->snapshots.total = writer->issued.total = writer->stalled.total = KT_NO_COLUMN;
    if (kt_profile_add_event(writer->profile, KT_GPU_SAMPLES, "count", true, 1, &writer->samples,
                             writer->tally->err) ||
        (snapshots && (add_count(writer, "snapshots", &writer->snapshots) ||
                       add_count(writer, "issued", &writer->issued) ||
                       add_count(writer, "stalled", &writer->stalled))) ||
        add_count(writer, "active-lanes", &writer->active_lanes))
        return -1;
    return add_count(writer, "lanes", &writer->lanes);
}

int kt_gpu_tally_write(struct kt_gpu_tally *tally, struct kt_profile *profile,
                       struct kt_rocm_summary *summary)
{
    struct writer writer = {.tally = tally, .profile = profile};

    *summary = (struct kt_rocm_summary){.invalid = tally->invalid};
    if (!kt_wave_table_flush(&tally->sites))
        return kt_fail_memory(tally->err);
    if (add_events(&writer))
        return -1;
    kt_profile_set_gpu_interval(profile, tally->interval);
    KT_VEC_EACH (row, &tally->sites.rows) {
        const struct kt_wave_sums *sums = &row->sums;
        struct kt_gpu_site site;
        memcpy(&site, row->key, sizeof(site));
        if (write_site(&writer, &site, sums))
            return -1;
        summary->samples += sums->samples;
        summary->unmatched += site.kernel == tally->unmatched ? sums->samples : 0;
    }
    if (summary->unmatched && kt_profile_add_loss(profile, "unmatched", "no_gpu_dispatch",
                                                  summary->unmatched, tally->err))
        return -1;
    return summary->invalid ? kt_profile_add_loss(profile, "lost", "invalid_gpu_snapshot",
                                                  summary->invalid, tally->err)
                            : 0;
}
