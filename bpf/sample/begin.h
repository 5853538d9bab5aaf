/* What every entry program does once it has decided on a sample. */
#ifndef KT_BPF_SAMPLE_BEGIN_H
#define KT_BPF_SAMPLE_BEGIN_H

#include "sample/beat.h"
#include "sample/groups.h"
#include "sample/holdings.h"
#include "sample/waits.h"

/* Reading the clock twice would be a tenth of a sample's cost. */
#define TIMED_ONE_IN 8

/* Starts a sample that stands for `period`. It returns only if none is taken. */
static __always_inline void sample_begin(void *ctx, struct task_struct *task,
                                         struct kt_sample_cpu *cpu, struct stages *stages,
                                         const struct occasion *occasion, __u64 period)
{
    if (control.stopped)
        return;
    period = thinned_amount(&cpu->overflows[occasion->event % KT_MAX_SAMPLED_EVENTS], period);
    if (!period)
        return;

    const __u64 number = samples_nest() ? __sync_fetch_and_add(&cpu->samples, 1) : cpu->samples++;
    const __u64 began = number % TIMED_ONE_IN == TIMED_ONE_IN / 2 ? bpf_ktime_get_ns() : 0;
    struct scratch *scratch = scratch_claim(cpu, ctx);
    if (!scratch) {
        __u64 *lost = control.lost[occasion->event < KT_EVENT_KINDS ? occasion->event : 0];
        count_drop(KT_DROP_NESTED);
        __sync_fetch_and_add(&lost[KT_VALUE_SAMPLES], 1);
        __sync_fetch_and_add(&lost[KT_VALUE_TOTAL], period);
        return;
    }
    scratch->began_ns = began;
    enter_gate(scratch);
    /* Stopping waits only for those that are inside the gate, so this one may have been missed. */
    if (!*(volatile __u64 *)&control.stopped) {
        {
            TIME_AS(task);
            if (is_wall_event(occasion->event))
                period = thread_take_running(scratch, task, cpu, period);
            if (settings.holds)
                scratch->holding = occasion->holding;
            if (settings.off_cpu || settings.holds) {
                __builtin_memset(scratch->values, 0, 8 * KT_MEMORY_VALUE_COUNT);
                scratch->details = (struct kt_row_details){0};
            }
            if (settings.timed)
                scratch->details.first_slice = scratch->details.last_slice =
                    (bpf_ktime_get_ns() - control.began_ns) / KT_SLICE_NS;
            scratch->values[KT_VALUE_SAMPLES] = 1;
            scratch->values[KT_VALUE_TOTAL] = period;
            if (settings.read_count && occasion->event < KT_MAX_SAMPLED_EVENTS)
                group_collect(cpu, scratch, occasion->event);
            capture_begin(ctx, task, scratch, occasion);
        }
        bpf_tail_call(ctx, stages, KT_RUNTIME_NONE);
    }
    __sync_fetch_and_add(&cpu->samples, -1);
    sample_end(ctx, cpu, scratch, &cpu->busy_ns, TIMED_ONE_IN);
}

#endif
