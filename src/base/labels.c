/* Looks labels up, and copies them into the table of whoever keeps their row. */
#include "base/labels.h"

#include <string.h>

#include "base/util.h"

const char *kt_labels_find(struct kt_labels labels, const char *key)
{
    for (size_t i = 0; i < labels.count; i++)
        if (!strcmp(labels.items[i].key, key))
            return labels.items[i].value;
    return NULL;
}

const char *kt_labels_text(struct kt_labels labels, const char *key)
{
    const char *value = kt_labels_find(labels, key);

    return value ? value : "";
}

bool kt_labels_keep(struct kt_intern *table, struct kt_labels *labels)
{
    uint32_t id;

    if (!labels->count) {
        labels->items = NULL;
        return true;
    }
    KT_AUTO_FREE struct kt_label *items = calloc(labels->count, sizeof(*items));
    if (!items)
        return false;
    for (size_t i = 0; i < labels->count; i++) {
        items[i].key = kt_intern_clean(table, labels->items[i].key);
        items[i].value = kt_intern_clean(table, labels->items[i].value);
        if (!items[i].key || !items[i].value)
            return false;
    }
    if (kt_intern_add(table, items, labels->count * sizeof(*items), &id) < 0)
        return false;
    labels->items = kt_intern_bytes(table, id);
    return true;
}

bool kt_labels_copy(struct kt_labels labels, struct kt_labels *copy)
{
    size_t size = labels.count * sizeof(*labels.items);

    *copy = (struct kt_labels){0};
    if (!labels.count)
        return true;
    for (size_t i = 0; i < labels.count; i++)
        size += strlen(labels.items[i].key) + strlen(labels.items[i].value) + 2;
    struct kt_label *items = malloc(size);
    if (!items)
        return false;
    char *text = (char *)(items + labels.count);
    for (size_t i = 0; i < labels.count; i++) {
        items[i].key = text;
        items[i].value = text = stpcpy(text, labels.items[i].key) + 1;
        text = stpcpy(text, labels.items[i].value) + 1;
    }
    *copy = (struct kt_labels){items, labels.count};
    return true;
}
