#include "format/flame/palette.h"

/* From Paul Tol's "light" scheme. */
const struct kt_flame_swatch kt_flame_kinds[] = {
    [KT_FLAME_KEY] = {"label", 0xdddddd},       [KT_FLAME_PROGRAM] = {"program", 0xee8866},
    [KT_FLAME_LIBRARY] = {"library", 0xeedd88}, [KT_FLAME_KERNEL] = {"kernel", 0x77aadd},
    [KT_FLAME_RUNTIME] = {"runtime", 0x44bb99}, [KT_FLAME_JIT] = {"JIT", 0xbbcc33},
    [KT_FLAME_GPU] = {"GPU", 0x99ddff},         [KT_FLAME_MARKER] = {"marker", 0xffaabb},
};

const struct kt_flame_swatch kt_flame_states[] = {
    [KT_STATE_RUNNING] = {"on a CPU", 0xee8866},
    [KT_STATE_ASLEEP] = {"off CPU", 0x77aadd},
    [KT_STATE_RUNNABLE] = {"runnable", 0xeedd88},
};

const uint32_t kt_flame_scale[] = {
    0x4b94db, 0x6ba8e2, 0x8cbbe8, 0xadceed, 0xcedff0, 0xf1ede4,
    0xf6d9b8, 0xf7c18d, 0xf5a765, 0xf08b44, 0xe86c2c,
};
