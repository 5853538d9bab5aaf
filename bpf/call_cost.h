/* For programs that time themselves, so that the agent can keep its budget. */
#ifndef KT_BPF_CALL_COST_H
#define KT_BPF_CALL_COST_H

/* About what the kernel spends on calling a program at a tracepoint, which that cannot time. */
#define CALL_NS 100

#endif
