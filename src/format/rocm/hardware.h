/* Facts about gfx9 that more than one reader needs. */
#ifndef KT_FORMAT_ROCM_HARDWARE_H
#define KT_FORMAT_ROCM_HARDWARE_H

#include <stddef.h>
#include <stdint.h>

/* One field of a place: the hardware id, with the chiplet-and-wave word above it. */
struct kt_place_field {
    const char *key;       /* as a label */
    const char *json_name; /* in rocprofv3's hw_id object */
    unsigned shift, width;
};

#define KT_PLACE_FIELD_COUNT 11
extern const struct kt_place_field kt_place_fields[KT_PLACE_FIELD_COUNT];

static inline uint64_t kt_place_mask(const struct kt_place_field *field)
{
    return ((1ULL << field->width) - 1) << field->shift;
}

/* By the number in a snapshot. */
#define KT_STALL_REASON_COUNT 8
extern const char *const kt_stall_reasons[KT_STALL_REASON_COUNT];

#endif
