/* Checks the labels that an operator gives, and joins them with those of a cgroup. */
#include "fleet/labels.h"

#include "base/text.h"
#include "base/util.h"

#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"

bool kt_label_varies_on_host(const char *key)
{
    static const char *const keys[] = {"cgroup", "comm", "pid",    "tid",   "cpu",
                                       "data",   "wait", "behind", "memory"};

    for (size_t i = 0; i < KT_COUNT_OF(keys); i++)
        if (!strcmp(key, keys[i]))
            return true;
    return kt_workload_has_key(key);
}

int kt_check_label_value(const char *value, struct kt_error *err)
{
    char clean[KT_MAX_LABEL_BYTES + 1];

    snprintf(clean, sizeof(clean), "%s", value);
    kt_clean_text(clean);
    if (!*value || strcmp(clean, value) != 0)
        return kt_fail_usage(err, "give 1 to %d bytes of UTF-8 text with no control characters",
                             KT_MAX_LABEL_BYTES);
    return 0;
}

int kt_identity_set(struct kt_identity *identity, const char *key, const char *value,
                    struct kt_error *err)
{
    const size_t length = strlen(key);
    size_t index = 0;

    if (!length || length > KT_MAX_LABEL_BYTES || strspn(key, KEY_CHARACTERS) != length ||
        (*key >= '0' && *key <= '9') || kt_starts_with(key, "__"))
        return kt_fail_usage(err,
                             "'%s' cannot be a key: use letters, digits and '_', and begin "
                             "with a letter",
                             key);
    if (kt_label_varies_on_host(key) || !strcmp(key, "host") || !strcmp(key, "ktally_version"))
        return kt_fail_usage(err, "ktally sets the label '%s' itself; choose another key", key);
    if (kt_check_label_value(value, err))
        return kt_fail_within(err, "the value of '%s'", key);
    while (index < identity->label_count && strcmp(identity->labels[index].key, key) != 0)
        index++;
    if (index == KT_MAX_HOST_LABELS)
        return kt_fail_usage(err, "a host can have at most %d labels", KT_MAX_HOST_LABELS);
    identity->labels[index] = (struct kt_label){key, value};
    identity->label_count += index == identity->label_count;
    return 0;
}

void kt_label_set_init(struct kt_label_set *set, const struct kt_identity *identity,
                       const char *cgroup, struct kt_labels labels)
{
    set->count = 0;
    set->items[set->count++] = (struct kt_label){"host", identity->host};
    for (size_t i = 0; i < identity->label_count; i++)
        if (!kt_labels_find(labels, identity->labels[i].key))
            set->items[set->count++] = identity->labels[i];
    if (!cgroup)
        return;
    set->items[set->count++] = (struct kt_label){"cgroup", cgroup};
    for (size_t i = 0; i < KT_MIN(labels.count, KT_MAX_WORKLOAD_LABELS); i++)
        set->items[set->count++] = labels.items[i];
}

void kt_label_set_add(struct kt_label_set *set, struct kt_labels labels)
{
    for (size_t i = 0; i < labels.count && set->count < KT_COUNT_OF(set->items); i++)
        if (!kt_label_set_find(set, labels.items[i].key))
            set->items[set->count++] = labels.items[i];
}

const char *kt_label_set_find(const struct kt_label_set *set, const char *key)
{
    return kt_labels_find((struct kt_labels){set->items, set->count}, key);
}
