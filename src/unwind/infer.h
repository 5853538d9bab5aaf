/*
 * Rules for code that has no FDE: entry points, PLTs, trampolines, Go, and any function whose
 * instructions show where its frame is. That takes in assembly, and libraries built without rules.
 */
#ifndef KT_UNWIND_INFER_H
#define KT_UNWIND_INFER_H

#include "unwind/code.h"

/* Fills code->spans, in order. `debug` is the separate debug file, and may be zeroed. */
void kt_infer_rules(struct kt_code *code, const struct kt_elf *debug);

/* Adds the rules of the functions in Go's table, if the file has one. */
void kt_infer_go(struct kt_code *code);

#endif
