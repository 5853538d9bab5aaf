/* The name by which perf's tables know a CPU. */
#ifndef KT_EVENT_CPU_ID_H
#define KT_EVENT_CPU_ID_H

#include <stdbool.h>

struct kt_cpu_id {
    char text[128]; /* "GenuineIntel-6-55-4", an Arm MIDR such as "0x00000000410fd0c1", or "" */
};

/* This machine's id. As in perf, the variable PERF_CPUID overrides it. */
struct kt_cpu_id kt_cpu_id(void);

/* Whether `id` fits the first column of a mapfile.csv row, or strcmp_cpuid_str's argument. */
bool kt_cpu_id_matches(const char *pattern, const char *id);

/* The nominal clock rate, for showing cycles as time; 0 if the kernel does not say. */
double kt_cpu_hz(void);

#endif
