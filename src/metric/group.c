#include "metric/group.h"

#include "base/text.h"
#include "base/util.h"

static bool has_key(const struct kt_bill_keys *keys, const char *key)
{
    for (size_t i = 0; i < keys->count; i++)
        if (!strcmp(keys->items[i], key))
            return true;
    return false;
}

int kt_bill_keys_parse(struct kt_bill_keys *keys, const char *list, struct kt_error *err)
{
    char *rest = keys->text;

    keys->count = 0;
    if (!list)
        return 0;
    if (snprintf(keys->text, sizeof(keys->text), "%s", list) >= (int)sizeof(keys->text))
        return kt_fail_usage(err, "the keys are longer than %zu bytes", sizeof(keys->text) - 1);
    for (char *key; (key = strsep(&rest, ","));) {
        if (!*(key = kt_trim(key)))
            return kt_fail_usage(err, "a key is empty; write a list such as namespace,workload");
        if (has_key(keys, key))
            continue;
        if (keys->count == KT_MAX_BILL_KEYS)
            return kt_fail_usage(err, "a bill has at most %d keys", KT_MAX_BILL_KEYS);
        keys->items[keys->count++] = key;
    }
    keys->count -= keys->count == 1 && has_key(keys, "cgroup");
    return 0;
}

static const char *value_of(const struct kt_bill_row *row, const char *key)
{
    if (!strcmp(key, "cgroup"))
        return row->is_cgroup ? kt_bill_row_label(row) : "";
    return kt_labels_text(row->labels, key);
}

struct kt_bill_row *kt_bill_group(struct kt_bill *bill, const struct kt_bill_keys *keys,
                                  const struct kt_bill_row *from)
{
    struct kt_label items[KT_MAX_BILL_KEYS];
    struct kt_labels labels = {items, keys->count};
    size_t found = 0, size = 1;

    for (size_t i = 0; i < keys->count; i++) {
        const char *value = value_of(from, keys->items[i]);
        found += *value != '\0';
        items[i] = (struct kt_label){keys->items[i], *value            ? value
                                                     : from->is_cgroup ? KT_BILL_NO_LABEL
                                                                       : from->name};
        size += strlen(items[i].value) + 1;
    }
    /* The values are clean after this, so none of them holds a tab. */
    KT_AUTO_FREE char *name = malloc(size);
    if (!name || !kt_labels_keep(&bill->labels, &labels))
        return NULL;
    char *end = stpcpy(name, "");
    for (size_t i = 0; i < labels.count; i++)
        end = stpcpy(stpcpy(end, i ? "\t" : ""), labels.items[i].value);

    struct kt_bill_row *row =
        kt_bill_row(bill, name, from->is_cgroup ? found > 0 : found == keys->count);
    if (row)
        row->labels = labels;
    return row;
}

int kt_bill_regroup(const struct kt_bill *bill, const struct kt_bill_keys *keys,
                    struct kt_bill *grouped, struct kt_error *err)
{
    kt_bill_init(grouped, KT_BILL_ANY_DEPTH, bill->event_count);
    grouped->elapsed_ns = bill->elapsed_ns;
    grouped->has_memory = bill->has_memory;
    grouped->reserved = bill->reserved;
    KT_VEC_EACH (row, &bill->rows) {
        struct kt_bill_row *sum = kt_bill_group(grouped, keys, row);
        if (!sum)
            return kt_fail_memory(err);
        kt_bill_row_add(sum, row, bill->event_count);
    }
    return 0;
}
