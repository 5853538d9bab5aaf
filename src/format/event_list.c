#include "format/event_list.h"

#include <inttypes.h>
#include <jansson.h>

#include "base/text.h"
#include "base/util.h"

#define NAME_WIDTH 38

struct writer {
    FILE *out;
    struct kt_event_listing *listing;
    char source[32]; /* of the last heading */
    bool out_of_memory;
};

static void write_text(struct writer *writer, const char *text, int width, bool as_json)
{
    KT_AUTO_FREE char *clean = kt_clean_copy(text);

    writer->out_of_memory |= !clean;
    if (!clean)
        return;
    if (!as_json) {
        fprintf(writer->out, "%-*s", width, clean);
        return;
    }
    json_auto_t *string = json_string(clean);
    writer->out_of_memory |= !string;
    json_dumpf(string, writer->out, JSON_ENCODE_ANY);
}

static void write_member(struct writer *writer, const char *before, const char *key,
                         const char *text)
{
    if (!text)
        return;
    fprintf(writer->out, "%s\"%s\":", before, key);
    write_text(writer, text, 0, true);
}

static void write_info_json(struct writer *writer, const struct kt_event_info *info)
{
    write_member(writer, "{", "event", info->name);
    write_member(writer, ",", "alias", info->alias);
    write_member(writer, ",", "source", info->source);
    write_member(writer, ",", "description", info->description);
    fprintf(writer->out, ",\"available\":%s}\n", info->absent ? "false" : "true");
}

static void write_info_text(struct writer *writer, const struct kt_event_info *info)
{
    char name[1024];

    if (strcmp(writer->source, info->source) != 0)
        fprintf(writer->out, "%sEvents: %s\n", *writer->source ? "\n" : "", info->source);
    snprintf(writer->source, sizeof(writer->source), "%s", info->source);
    snprintf(name, sizeof(name), "  %s%s%s%s", info->name, info->alias ? " or " : "",
             info->alias ? info->alias : "", *info->description ? "  " : "");
    write_text(writer, name, *info->description ? NAME_WIDTH : 0, false);
    write_text(writer, info->description, 0, false);
    fputs(info->absent ? " [not on this machine]\n" : "\n", writer->out);
}

static bool mentions(const struct kt_event_info *info, const char *word)
{
    const char *const texts[] = {info->name, info->alias, info->constant, info->source,
                                 info->description};

    for (size_t i = 0; i < KT_COUNT_OF(texts); i++)
        if (texts[i] && strcasestr(texts[i], word))
            return true;
    return false;
}

static void write_info(const struct kt_event_info *info, void *context)
{
    struct writer *writer = context;
    struct kt_event_listing *listing = writer->listing;

    if (listing->word && !mentions(info, listing->word))
        return;
    /* Whoever brought a table wants to see it. */
    if (!listing->word && info->absent && strcmp(info->source, "table") != 0) {
        listing->hidden++;
        return;
    }
    listing->shown++;
    (listing->json ? write_info_json : write_info_text)(writer, info);
}

int kt_event_listing_write(FILE *out, struct kt_event_catalog *catalog,
                           struct kt_event_listing *listing, struct kt_error *err)
{
    struct writer writer = {.out = out, .listing = listing};

    listing->shown = listing->hidden = 0;
    if (kt_event_catalog_each(catalog, write_info, &writer, err))
        return -1;
    return writer.out_of_memory ? kt_fail_memory(err) : 0;
}

/* Printed rather than built with jansson, whose integers end at 2^63. */
static void write_attr(FILE *out, const struct perf_event_attr *attr)
{
    const bool breakpoint = attr->type == PERF_TYPE_BREAKPOINT;
    const struct {
        const char *name;
        uint64_t value;
    } fields[] = {
        {"type", attr->type},
        {"config", attr->config},
        {"config1", attr->config1},
        {"config2", attr->config2},
        {"freq", attr->freq},
        {"sample_period", attr->freq ? 0 : attr->sample_period},
        {"sample_freq", attr->freq ? attr->sample_freq : 0},
        {"pinned", attr->pinned},
        {"exclusive", attr->exclusive},
        {"exclude_user", attr->exclude_user},
        {"exclude_kernel", attr->exclude_kernel},
        {"exclude_hv", attr->exclude_hv},
        {"exclude_idle", attr->exclude_idle},
        {"exclude_host", attr->exclude_host},
        {"exclude_guest", attr->exclude_guest},
        {"precise_ip", attr->precise_ip},
        {"bp_type", attr->bp_type},
        {"bp_addr", breakpoint ? attr->bp_addr : 0},
        {"bp_len", breakpoint ? attr->bp_len : 0},
    };

    for (size_t i = 0; i < KT_COUNT_OF(fields); i++)
        fprintf(out, ",\"%s\":%" PRIu64, fields[i].name, fields[i].value);
}

static void write_encoding(struct writer *writer, const struct kt_event *event,
                           const struct kt_event_instance *instance)
{
    FILE *out = writer->out;
    const char *kind = !instance ? "time" : event->kind == KT_EVENT_UNCORE ? "uncore" : "core";
    json_auto_t *scale = json_real(event->scale);

    write_member(writer, "{", "name", event->name);
    write_member(writer, ",", "kind", kind);
    if (instance)
        write_attr(out, &instance->attr);
    if (instance && instance->cpus) {
        const char *comma = "";
        fputs(",\"cpus\":[", out);
        for (int cpu = -1; (cpu = kt_cpu_set_next(instance->cpus, cpu)) >= 0; comma = ",")
            fprintf(out, "%s%d", comma, cpu);
        fputc(']', out);
    }
    write_member(writer, ",", "unit", event->unit);
    fprintf(out, ",\"leader\":%zu,\"scale\":", event->leader);
    json_dumpf(scale ? scale : json_null(), out, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    fputs("}\n", out);
}

int kt_event_encodings_write(FILE *out, const struct kt_event_list *list, struct kt_error *err)
{
    struct writer writer = {.out = out};

    KT_VEC_EACH (event, &list->events) {
        if (!event->instances.count)
            write_encoding(&writer, event, NULL);
        KT_VEC_EACH (instance, &event->instances)
            write_encoding(&writer, event, instance);
    }
    return writer.out_of_memory ? kt_fail_memory(err) : 0;
}
