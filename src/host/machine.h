/* The size of the machine, and how much of it stands unused. */
#ifndef KT_HOST_MACHINE_H
#define KT_HOST_MACHINE_H

#include <stdint.h>

uint64_t kt_machine_memory_bytes(void);

/* The idle time of all CPUs since boot, waits for I/O included, in steps of 10 ms. */
uint64_t kt_machine_idle_ns(void);

#endif
