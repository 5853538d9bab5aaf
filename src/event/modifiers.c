#include "event/modifiers.h"

#include <string.h>

#define MAX_PRECISION 3

bool kt_modifiers_only(const char *text)
{
    return *text && !text[strspn(text, KT_MODIFIER_LETTERS)];
}

static unsigned count_letter(const char *letters, char letter)
{
    unsigned count = 0;

    for (; *letters; letters++)
        count += *letters == letter;
    return count;
}

static const char *check_letter(const char *letters, char letter)
{
    if (!strchr(KT_MODIFIER_LETTERS, letter))
        return "unknown modifier; use u, k, h, I, G, H, p, P, S, D, W or e";
    if (letter == 'R')
        return "retirement latency (:R) cannot be summed; drop the modifier";
    if (count_letter(letters, letter) > (letter == 'p' ? MAX_PRECISION : 1))
        return letter == 'p' ? "the highest precision is ppp" : "repeated modifier";
    return NULL;
}

/* The first letter that names a mode leaves out all the others; later ones add theirs. */
static void apply_modes(struct perf_event_attr *attr, const char *letters)
{
    if (!strpbrk(letters, "ukh"))
        return;
    if (!attr->exclude_user && !attr->exclude_kernel && !attr->exclude_hv)
        attr->exclude_user = attr->exclude_kernel = attr->exclude_hv = 1;
    attr->exclude_user &= !strchr(letters, 'u');
    attr->exclude_kernel &= !strchr(letters, 'k');
    attr->exclude_hv &= !strchr(letters, 'h');
}

/* Without G or H both sides count, as in perf since 6.13. */
static void apply_guest(struct perf_event_attr *attr, const char *letters)
{
    if (!strpbrk(letters, "GH"))
        return;
    attr->exclude_guest = !strchr(letters, 'G');
    attr->exclude_host = !strchr(letters, 'H');
}

const char *kt_modifiers_apply(struct kt_event *event, const char *letters, size_t *fault)
{
    for (*fault = 0; letters[*fault]; ++*fault) {
        const char *reason = check_letter(letters, letters[*fault]);
        if (reason)
            return reason;
    }
    *fault = 0;
    event->sample_reads |= strchr(letters, 'S') != NULL;
    event->weak_group |= strchr(letters, 'W') != NULL;
    event->highest_precision |= strchr(letters, 'P') != NULL;
    KT_VEC_EACH (instance, &event->instances) {
        struct perf_event_attr *attr = &instance->attr;
        const unsigned precision = attr->precise_ip + count_letter(letters, 'p');
        if (precision > MAX_PRECISION && !event->highest_precision)
            return "the highest precision is ppp";
        attr->precise_ip = event->highest_precision ? MAX_PRECISION : precision;
        attr->exclude_idle |= strchr(letters, 'I') != NULL;
        attr->pinned |= strchr(letters, 'D') != NULL;
        attr->exclusive |= strchr(letters, 'e') != NULL;
        apply_modes(attr, letters);
        apply_guest(attr, letters);
    }
    return NULL;
}
