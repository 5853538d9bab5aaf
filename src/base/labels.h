/* Labels: an open list of keys and values that travels with a row. */
#ifndef KT_BASE_LABELS_H
#define KT_BASE_LABELS_H

#include "base/intern.h"

struct kt_label {
    const char *key;
    const char *value;
};

/* It borrows its items. A zeroed one is empty. */
struct kt_labels {
    const struct kt_label *items;
    size_t count;
};

/* The value of the label with that key, or NULL. */
const char *kt_labels_find(struct kt_labels labels, const char *key);

/* The same, but "" if there is none. */
const char *kt_labels_text(struct kt_labels labels, const char *key);

/* Points `labels` to a copy in `table`, made clean by kt_clean_text. False without memory. */
bool kt_labels_keep(struct kt_intern *table, struct kt_labels *labels);

/* Makes a copy that is one block: the caller frees `copy->items`. False without memory. */
bool kt_labels_copy(struct kt_labels labels, struct kt_labels *copy);

#endif
