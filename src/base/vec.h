/* A growable array. A zeroed one is empty; growing it moves its items. */
#ifndef KT_BASE_VEC_H
#define KT_BASE_VEC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#define KT_VEC(type)                                                                               \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t count, capacity;                                                                    \
    }

/* Makes room for `total` items in all. False when memory runs out. */
#define kt_vec_reserve(vec, total)                                                                 \
    ((total) <= (vec)->capacity ||                                                                 \
     kt_vec_grow(&(vec)->items, &(vec)->capacity, total, sizeof(*(vec)->items)))

/* Appends a value. False when memory runs out. */
#define kt_vec_push(vec, ...)                                                                      \
    (kt_vec_reserve(vec, (vec)->count + 1) && ((vec)->items[(vec)->count++] = (__VA_ARGS__), true))

#define kt_vec_free(vec)                                                                           \
    (free((vec)->items), (vec)->items = NULL, (void)((vec)->count = (vec)->capacity = 0))

#define KT_VEC_EACH(item, vec)                                                                     \
    for (__typeof__((vec)->items + 0)(item) = (vec)->items;                                        \
         (item) && (item) < (vec)->items + (vec)->count; (item)++)

/* For locals: `KT_AUTO_VEC KT_VEC(int) numbers = {0};`. */
#define KT_AUTO_VEC __attribute__((cleanup(kt_vec_cleanup)))

bool kt_vec_grow(void *items_variable, size_t *capacity, size_t total, size_t item_size);
void kt_vec_cleanup(void *vec);

#endif
