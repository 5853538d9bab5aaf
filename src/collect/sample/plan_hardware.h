/* The part of a plan that asks for the CPU's own records: memory accesses and branches. */
#ifndef KT_COLLECT_SAMPLE_PLAN_HARDWARE_H
#define KT_COLLECT_SAMPLE_PLAN_HARDWARE_H

#include "collect/sample/plan.h"

/* Call it once the events have their roles. Fails if none of them can give what is asked for. */
int kt_plan_hardware(struct kt_sample_plan *plan, struct kt_error *err);

#endif
