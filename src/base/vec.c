#include "base/vec.h"

#include <string.h>

#include "base/util.h"

bool kt_vec_grow(void *items_variable, size_t *capacity, size_t total, size_t item_size)
{
    const size_t wanted = KT_MAX(total, *capacity + *capacity / 2 + 4);
    void *items;

    memcpy(&items, items_variable, sizeof(items));
    items = reallocarray(items, wanted, item_size);
    if (!items)
        return false;
    memcpy(items_variable, &items, sizeof(items));
    *capacity = wanted;
    return true;
}

void kt_vec_cleanup(void *vec)
{
    kt_free_pointer(vec); /* `items` is the first member */
}
