/* The binary search behind every table of addresses. */
#ifndef KT_SYMBOL_SEARCH_H
#define KT_SYMBOL_SEARCH_H

#include <stddef.h>

/* How many items of a vector that is sorted by `field` have it at or below `key`. */
#define KT_COUNT_UP_TO(vec, field, key)                                                            \
    ({                                                                                             \
        size_t low_ = 0;                                                                           \
        for (size_t high_ = (vec)->count; low_ < high_;) {                                         \
            const size_t middle_ = low_ + (high_ - low_) / 2;                                      \
            if ((vec)->items[middle_].field <= (key))                                              \
                low_ = middle_ + 1;                                                                \
            else                                                                                   \
                high_ = middle_;                                                                   \
        }                                                                                          \
        low_;                                                                                      \
    })

#endif
