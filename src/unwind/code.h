/*
 * The code of a file, as inference sees it: its instructions, the gaps that no FDE describes, and
 * the rules that have been found for them so far. Code is addressed by file offset.
 */
#ifndef KT_UNWIND_CODE_H
#define KT_UNWIND_CODE_H

#include "symbol/cfi.h"
#include "unwind/builder.h"
#include "unwind/instruction.h"

#define KT_CODE_WINDOW 16384

struct kt_span {
    uint32_t start, end;
    uint32_t rule;
};

struct kt_gap {
    uint32_t start, end;
};

struct kt_code {
    const struct kt_elf *elf;
    const struct kt_machine *machine;
    struct kt_table_builder *builder; /* numbers the rules, and notes when memory runs out */
    KT_VEC(struct kt_gap) gaps;       /* in order */
    KT_VEC(struct kt_span) spans;     /* none overlaps another */
    KT_VEC(uint32_t) calls;           /* functions that have yet to be traced */
    uint8_t *has_rule, *is_function;  /* a bit for each byte, up to `end` */
    uint32_t end;
    uint64_t work_left, until_ns, until_cpu_ns;
    uint32_t window_start, window_size;
    uint8_t window[KT_CODE_WINDOW];
};

/* Borrows all three. From here on, code can be read and decoded. */
void kt_code_init(struct kt_code *code, const struct kt_elf *elf, const struct kt_machine *machine,
                  struct kt_table_builder *builder);

/* Call it before anything about gaps or rules. False when memory runs out. */
bool kt_code_find_gaps(struct kt_code *code, const struct kt_cfi *cfi);
void kt_code_free(struct kt_code *code);

/* The file offset of a link-time address. False unless that is code. */
bool kt_code_offset(const struct kt_elf *elf, uint64_t address, uint64_t *offset);

/* The bytes from `offset` on, of which there are `wanted` or more unless the file ends. */
struct kt_cursor kt_code_bytes(struct kt_code *code, uint32_t offset, size_t wanted);

/* Takes from the work that one file may cost. False once that, or the time for it, is used up. */
bool kt_code_spend(struct kt_code *code, uint64_t work);

/* False if there is no instruction, or no work left. */
bool kt_code_decode(struct kt_code *code, uint32_t offset, struct kt_instruction *instruction);

bool kt_code_in_gap(const struct kt_code *code, uint64_t offset);

/* Whether a byte is in a gap, and no rule has been found for it. */
bool kt_code_lacks_rule(const struct kt_code *code, uint64_t offset);

/* Gives a rule to those of these bytes that have none yet. */
void kt_code_add_rule(struct kt_code *code, uint64_t start, uint64_t end,
                      const struct kt_unwind_rule *rule);

/* Notes that a function starts here, and queues it for tracing if it needs that. */
void kt_code_add_function(struct kt_code *code, uint64_t offset);
bool kt_code_is_function(const struct kt_code *code, uint64_t offset);

/* The first byte from `offset` on that has no rule yet, or else `end`, which is that of its gap. */
uint32_t kt_code_next_without_rule(const struct kt_code *code, uint32_t offset, uint32_t end);

/* The first byte from `offset` on that is no padding, or that does not lack a rule. */
uint32_t kt_code_skip_padding(struct kt_code *code, uint32_t offset);

#endif
