/*
 * The colours of flame graphs, as 0xRRGGBB. All take black text, and stay apart under red-green
 * colour blindness.
 */
#ifndef KT_FORMAT_FLAME_PALETTE_H
#define KT_FORMAT_FLAME_PALETTE_H

#include <stdint.h>

#include "profile/wall.h"

enum kt_flame_kind {
    KT_FLAME_KEY, /* a label that heads a stack, such as the command's name */
    KT_FLAME_PROGRAM,
    KT_FLAME_LIBRARY,
    KT_FLAME_KERNEL,
    KT_FLAME_RUNTIME,
    KT_FLAME_JIT,
    KT_FLAME_GPU,
    KT_FLAME_MARKER,
    KT_FLAME_KIND_COUNT,
};

struct kt_flame_swatch {
    const char *name;
    uint32_t colour;
};

extern const struct kt_flame_swatch kt_flame_kinds[KT_FLAME_KIND_COUNT];
extern const struct kt_flame_swatch kt_flame_states[KT_STATE_COUNT];

/* In the strip of activity over time. */
#define KT_FLAME_UNUSUAL_COLOUR 0xe86c2c
#define KT_FLAME_LULL_COLOUR 0x99ddff

/* Ratios and changes run from blue, for less than the reference, to orange, for more. */
#define KT_FLAME_SCALE_STEPS 11
extern const uint32_t kt_flame_scale[KT_FLAME_SCALE_STEPS];
#define KT_FLAME_UNSURE_COLOUR 0xa6a6a6

/*
 * A value's contrast with its reference is (value - reference) / (|value| + |reference|). The scale
 * ends at a contrast called its reach. For a change that is fixed, at fourfold. For a ratio it is
 * the greatest among the frames that have at least the telling share of the width, within bounds.
 */
#define KT_FLAME_CHANGE_REACH 0.6
#define KT_FLAME_LEAST_REACH 0.1
#define KT_FLAME_MOST_REACH 0.9
#define KT_FLAME_TELLING_SHARE 0.01

#endif
