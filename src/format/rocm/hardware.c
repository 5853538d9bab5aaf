#include "format/rocm/hardware.h"

const struct kt_place_field kt_place_fields[] = {
    {"chiplet", "chiplet", 40, 24},
    {"shader_engine", "shader_engine_id", 13, 3},
    {"shader_array", "shader_array_id", 12, 1},
    {"cu", "cu_or_wgp_id", 8, 4},
    {"simd", "simd_id", 4, 2},
    {"wave", "wave_id", 0, 4},
    {"workgroup", "workgroup_id", 16, 4},
    {"vm", "vm_id", 20, 4},
    {"micro_engine", "microengine_id", 30, 2},
    {"pipe", "pipe_id", 6, 2},
    {"queue", "queue_id", 24, 3},
};

const char *const kt_stall_reasons[] = {
    "NO_INSTRUCTION_AVAILABLE", "ALU_DEPENDENCY", "WAITCNT",
    "INTERNAL_INSTRUCTION",     "BARRIER_WAIT",   "ARBITER_NOT_WIN",
    "ARBITER_WIN_EX_STALL",     "OTHER_WAIT",
};
