#include "event/perf_syntax.h"

#include <ctype.h>
#include <errno.h>
#include <linux/hw_breakpoint.h>

#include "base/infile.h"
#include "base/text.h"
#include "base/util.h"
#include "event/modifiers.h"
#include "event/names.h"
#include "event/pfm.h"
#include "event/tracepoint.h"
#include "event/uprobe.h"

#define BREAKPOINT "mem:"
#define UPROBE "uprobe:"
#define ENDS_EVENT ",{}"

/* An event taken apart. */
struct parts {
    char *head;
    bool has_slashes;
    struct kt_terms terms;
    const char *letters; /* the modifiers */
};

/* The slash that opens the terms, or the event's end. A breakpoint's length and a uprobe's path
 * have slashes too. */
static char *end_of_head(char *item)
{
    if (kt_starts_with(item, UPROBE))
        item += strlen(UPROBE) + strcspn(item + strlen(UPROBE), ":");

    char *end = item + strcspn(item, "/" ENDS_EVENT);

    if (kt_starts_with(item, BREAKPOINT) && *end == '/' && isdigit((unsigned char)end[1]))
        end += 1 + strcspn(end + 1, "/" ENDS_EVENT);
    return end;
}

static char *closing_slash(char *at)
{
    for (bool quoted = false; *at && (quoted || *at != '/'); at++)
        quoted ^= *at == '\'';
    return *at ? at : NULL;
}

char *kt_perf_event_end(char *at)
{
    at = end_of_head(at);
    if (*at == '/')
        at = closing_slash(at + 1);
    return at ? at + strcspn(at, ENDS_EVENT) : NULL;
}

/* Takes the modifiers off the end of the head, unless some came after the slashes. */
static void cut_letters(struct parts *parts)
{
    char *colon = strrchr(parts->head, ':');

    if (colon && !*parts->letters && (!colon[1] || kt_modifiers_only(colon + 1))) {
        *colon = '\0';
        parts->letters = colon + 1;
    }
}

static int finish(struct kt_spec *spec, const struct parts *parts)
{
    size_t fault;

    if (kt_terms_apply(spec, &parts->terms))
        return -1;
    if (!*parts->letters)
        return 0;
    const char *reason = kt_modifiers_apply(kt_spec_event(spec), parts->letters, &fault);
    return reason ? kt_spec_fail(spec, parts->letters + fault, "%s", reason) : 0;
}

static int read_access(struct kt_spec *spec, const char *letters, uint32_t *access)
{
    static const char known[] = "rwx"; /* in the order of their HW_BREAKPOINT_ bits */

    *access = *letters ? 0 : HW_BREAKPOINT_RW;
    for (const char *at = letters; *at; at++) {
        const char *found = strchr(known, *at);
        if (!found || *access >> (found - known) & 1)
            return kt_spec_fail(spec, at, "a breakpoint's access is r, w, rw or x");
        *access |= 1U << (found - known);
    }
    return 0;
}

static int encode_breakpoint(struct kt_spec *spec, struct parts *parts)
{
    cut_letters(parts);

    char *letters = parts->head + KT_MIN(strlen(BREAKPOINT), strlen(parts->head));
    char *length_text = strsep(&letters, ":");
    const char *address_text = strsep(&length_text, "/");
    uint64_t address, length;
    uint32_t access;

    if (kt_spec_number(spec, address_text, 0, UINT64_MAX, &address) ||
        read_access(spec, letters ? letters : "", &access))
        return -1;
#ifdef __x86_64__
    length = access == HW_BREAKPOINT_X ? sizeof(long) : HW_BREAKPOINT_LEN_4;
#else
    length = HW_BREAKPOINT_LEN_4;
#endif
    if (length_text && kt_spec_number(spec, length_text, 1, UINT32_MAX, &length))
        return -1;
    struct perf_event_attr *attr = kt_spec_encode(spec, NULL, PERF_TYPE_BREAKPOINT, 0);
    if (!attr)
        return -1;
    attr->bp_type = access;
    attr->bp_addr = address;
    attr->bp_len = length;
    return KT_FOUND;
}

/* uprobe:PATH:SYMBOL */
static int encode_uprobe(struct kt_spec *spec, struct parts *parts)
{
    char *path = parts->head + strlen(UPROBE), *colon = strchr(path, ':'), type[16];
    struct kt_event *event = kt_spec_event(spec);
    struct kt_error cause;
    uint64_t offset;

    if (!colon || colon == path || !colon[1])
        return kt_spec_fail(spec, path,
                            "write uprobe:PATH:SYMBOL, as in uprobe:/bin/bash:readline");
    *colon = '\0';

    const char *symbol = colon + 1;
    if (kt_uprobe_find(path, &symbol, 1, &offset, &cause))
        return kt_spec_fail(spec, path, "%s", cause.message);
    if (!offset)
        return kt_spec_fail(
            spec, symbol,
            "'%s' defines no function '%s'; give a name that nm or nm -D shows with "
            "T, t or W",
            path, symbol);
    if (!kt_read_value(type, sizeof(type), "%s/bus/event_source/devices/uprobe/type",
                       spec->catalog->sysfs))
        return kt_spec_fail(spec, parts->head, "this kernel lacks CONFIG_UPROBE_EVENTS");
    if (!(event->probed_path = strdup(path)))
        return kt_fail_memory(spec->err);

    struct perf_event_attr *attr = kt_spec_encode(spec, NULL, (uint32_t)strtoul(type, NULL, 10), 0);
    if (!attr)
        return -1;
    attr->uprobe_path = (uintptr_t)event->probed_path;
    attr->probe_offset = offset;
    event->is_probe = true;
    return KT_FOUND;
}

static int encode_constant(struct kt_spec *spec, struct parts *parts)
{
    struct kt_generic generic;
    const size_t length = kt_generic_read_constant(parts->head, &generic);
    const char *rest = parts->head + length;

    if (!length || (*rest && (*parts->letters || !kt_modifiers_only(rest + 1))))
        return KT_NOT_FOUND;
    if (*rest)
        parts->letters = rest + 1;
    return kt_encode_generic(spec, &generic, "cpu");
}

/* NAME or NAME:MODIFIERS. */
static int encode_named(struct kt_spec *spec, struct parts *parts)
{
    char *colon = strchr(parts->head, ':');

    if (!colon)
        return kt_encode_name(spec, parts->head, &parts->terms);
    if (*parts->letters || colon[1] == ':')
        return KT_NOT_FOUND;
    *colon = '\0';
    const int found = kt_encode_name(spec, parts->head, &parts->terms);
    if (found)
        parts->letters = colon + 1;
    else
        *colon = ':';
    return found;
}

/* libpfm4 has its own reading of words such as :e and :u, so it gets the first try at them. */
static int encode_vendor(struct kt_spec *spec, struct parts *parts)
{
    const int found = kt_pfm_encode(spec, parts->head, NULL);

    if (found)
        return found;
    cut_letters(parts);
    return kt_pfm_encode(spec, parts->head, NULL);
}

/* Each match replaces the event that was begun, under its own name and the pattern's suffix. */
static int add_tracepoints(struct kt_spec *spec, const struct kt_tracepoints *tracepoints,
                           const struct parts *parts, size_t pattern_length)
{
    KT_AUTO_FREE char *typed = KT_TAKE(kt_spec_event(spec)->name);

    kt_event_list_truncate(spec->list, spec->list->events.count - 1);
    KT_VEC_EACH (tracepoint, &tracepoints->found) {
        KT_AUTO_FREE char *name = kt_format("%s%s", tracepoint->name, typed + pattern_length);
        if (!name)
            return kt_fail_memory(spec->err);
        if (kt_spec_begin(spec, spec->item, 0) || kt_spec_rename(spec, name) ||
            !kt_spec_encode(spec, NULL, PERF_TYPE_TRACEPOINT, tracepoint->id) ||
            finish(spec, parts))
            return -1;
        kt_spec_event(spec)->is_probe = tracepoint->is_probe;
    }
    return KT_FOUND;
}

/* Unlike the others, this applies the terms and modifiers too. */
static int parse_tracepoints(struct kt_spec *spec, struct parts *parts, int *errnum)
{
    const char *colon = strchr(parts->head, ':');
    const char *letters = colon ? strchr(colon + 1, ':') : NULL;
    struct kt_tracepoints tracepoints = {0};

    if (!colon || colon[1] == ':' || (letters && *parts->letters))
        return KT_NOT_FOUND;
    const size_t length = letters ? (size_t)(letters - parts->head) : strlen(parts->head);
    KT_AUTO_FREE char *pattern = strndup(parts->head, length);
    int found = pattern
                    ? kt_tracepoints_find(spec->catalog->sysfs, pattern, &tracepoints, spec->err)
                    : kt_fail_memory(spec->err);
    if (!found && tracepoints.found.count) {
        parts->letters = letters ? letters + 1 : parts->letters;
        found = add_tracepoints(spec, &tracepoints, parts, length);
    }
    *errnum = tracepoints.errnum;
    kt_vec_free(&tracepoints.found);
    return found;
}

static int fail_unknown_tracepoint(struct kt_spec *spec, const char *name, int errnum)
{
    if (errnum == ENOENT)
        return kt_spec_fail(spec, name,
                            "unknown event '%s'; a tracepoint needs tracefs: "
                            "mount -t tracefs nodev /sys/kernel/tracing",
                            name);
    if (errnum)
        return kt_spec_fail(spec, name, "cannot look up the tracepoint '%s'; run as root", name);
    return kt_spec_fail(spec, name,
                        "unknown tracepoint '%s'; 'ktally list %.*s:' shows those near it", name,
                        (int)strcspn(name, ":"), name);
}

static int fail_unknown(struct kt_spec *spec, const struct parts *parts, int tracefs_errnum)
{
    const char *name = parts->head, *objection = kt_pfm_objection(name);
    struct kt_nearest nearest = {.wanted = name};

    if (objection)
        return kt_spec_fail(spec, name, "libpfm4 refuses '%s': %s; see 'ktally list %.*s'", name,
                            objection, (int)strcspn(name, ":."), name);
    if (strchr(name, ':') && !strstr(name, "::") && !isupper((unsigned char)*name))
        return fail_unknown_tracepoint(spec, name, tracefs_errnum);
    if (!parts->has_slashes)
        return kt_fail_unknown_name(spec, name);
    KT_VEC_EACH (pmu, &spec->catalog->pmus.all)
        kt_nearest_offer(&nearest, pmu->family);
    if (*nearest.best)
        return kt_spec_fail(spec, name, "this machine has no PMU '%s'; did you mean '%s'?", name,
                            nearest.best);
    return kt_spec_fail(spec, name, "this machine has no PMU or event '%s'; see 'ktally list'",
                        name);
}

static int take_apart(struct kt_spec *spec, char *item, struct parts *parts)
{
    char *open = end_of_head(item), *close = *open ? closing_slash(open + 1) : NULL;

    parts->head = item;
    parts->has_slashes = close != NULL;
    parts->letters = close ? close + 1 + (close[1] == ':') : open;
    parts->terms.count = 0;
    if (!close)
        return 0;
    *open = *close = '\0';
    return kt_terms_split(spec, open + 1, &parts->terms);
}

int kt_perf_parse_event(struct kt_spec *spec, char *item)
{
    struct kt_generic generic;
    struct parts parts;
    int tracefs_errnum = 0;

    if (kt_spec_begin(spec, item, strlen(item)) || take_apart(spec, item, &parts))
        return -1;
    int found = kt_starts_with(item, BREAKPOINT) ? encode_breakpoint(spec, &parts)
                : kt_starts_with(item, UPROBE)   ? encode_uprobe(spec, &parts)
                                                 : encode_constant(spec, &parts);
    if (!found && parts.has_slashes && !kt_generic_find(item, &generic))
        found = kt_encode_pmu(spec, item, &parts.terms);
    /* A subsystem may share an event's name, so only modifiers make the name win at once. */
    const char *colon = strchr(item, ':');
    if (!found && colon && !kt_modifiers_only(colon + 1) &&
        (found = parse_tracepoints(spec, &parts, &tracefs_errnum)))
        return found < 0 ? -1 : 0;
    if (!found)
        found = encode_named(spec, &parts);
    if (!found)
        found = encode_vendor(spec, &parts);
    if (!found)
        return fail_unknown(spec, &parts, tracefs_errnum);
    return found < 0 ? -1 : finish(spec, &parts);
}
