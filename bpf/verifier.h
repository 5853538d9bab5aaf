/* Marks that keep the compiler's idea of a function the same as the verifier's. */
#ifndef KT_BPF_VERIFIER_H
#define KT_BPF_VERIFIER_H

/*
 * A global function. The verifier reads it once, assumes nothing about its arguments, and lets its
 * callers assume nothing about its result. The compiler would draw conclusions from the body, such
 * as that the result is 0 or 1, and drop checks that the verifier needs. It may not for a weak one.
 */
#define GLOBAL __attribute__((noinline, weak))

#endif
