#include "unwind/code.h"

#include "base/util.h"
#include "symbol/search.h"

/* In instructions, or the like. It covers about 40 MB of code without rules, in a few seconds. */
#define MAX_WORK (12U << 20)
/*
 * Inference must not outlast its reader's deadline, which would cost a file the rules that it does
 * have. A reader that is starved of CPU gets more time, so inference ends only past both of these.
 */
#define MAX_WALL_NS (6 * KT_NS_PER_SECOND)
#define MAX_CPU_NS (4 * KT_NS_PER_SECOND)
#define WORK_BETWEEN_CLOCKS 4096
/* Rules are inferred only this far into a file, which bounds the two bitmaps. */
#define MAX_CODE_END (1U << 30)

static bool bit(const uint8_t *bits, uint64_t index)
{
    return bits[index / 8] >> index % 8 & 1;
}

static void set_bit(uint8_t *bits, uint64_t index)
{
    bits[index / 8] |= 1U << index % 8;
}

/* Adds the parts of an area that no FDE covers. An area out of order is malformed. */
static bool add_gaps(struct kt_code *code, const struct kt_cfi *cfi, uint64_t start, uint64_t size)
{
    const uint64_t limit = KT_MIN(code->elf->size, MAX_CODE_END);

    if (start < code->end || start >= limit)
        return true;
    code->end = start + KT_MIN(size, limit - start);

    const size_t before = KT_COUNT_UP_TO(&cfi->ranges, start, start);
    for (size_t i = before - (before > 0); start < code->end; i++) {
        const struct kt_cfi_range *next = i < cfi->ranges.count ? &cfi->ranges.items[i] : NULL;
        const uint32_t end = next ? KT_MIN(next->start, code->end) : code->end;
        if (start < end && !kt_vec_push(&code->gaps, (struct kt_gap){start, end}))
            return false;
        start = next ? KT_MAX(start, next->end) : code->end;
    }
    return true;
}

void kt_code_init(struct kt_code *code, const struct kt_elf *elf, const struct kt_machine *machine,
                  struct kt_table_builder *builder)
{
    *code = (struct kt_code){.elf = elf,
                             .machine = machine,
                             .builder = builder,
                             .work_left = MAX_WORK,
                             .until_ns = kt_clock_ns(CLOCK_MONOTONIC) + MAX_WALL_NS,
                             .until_cpu_ns = kt_clock_ns(CLOCK_THREAD_CPUTIME_ID) + MAX_CPU_NS};
}

bool kt_code_find_gaps(struct kt_code *code, const struct kt_cfi *cfi)
{
    const struct kt_elf *elf = code->elf;

    KT_VEC_EACH (section, &elf->sections)
        if ((section->flags & SHF_EXECINSTR) && section->type == SHT_PROGBITS &&
            !add_gaps(code, cfi, section->offset, section->size))
            return false;
    /* A segment can hold constants too, so it serves only where there are no sections. */
    const bool has_sections = code->end;
    KT_VEC_EACH (segment, &elf->segments)
        if (!has_sections && segment->type == PT_LOAD && (segment->flags & PF_X) &&
            !add_gaps(code, cfi, segment->offset, segment->size))
            return false;
    code->has_rule = calloc(code->end / 8 + 1, 1);
    code->is_function = calloc(code->end / 8 + 1, 1);
    return code->has_rule && code->is_function;
}

void kt_code_free(struct kt_code *code)
{
    kt_vec_free(&code->gaps);
    kt_vec_free(&code->spans);
    kt_vec_free(&code->calls);
    kt_free_pointer(&code->has_rule);
    kt_free_pointer(&code->is_function);
}

bool kt_code_offset(const struct kt_elf *elf, uint64_t address, uint64_t *offset)
{
    const struct kt_elf_segment *segment = kt_elf_segment_at(elf, address);

    if (!address || !segment || !(segment->flags & PF_X))
        return false;
    *offset = address - segment->address + segment->offset;
    return true;
}

bool kt_code_spend(struct kt_code *code, uint64_t work)
{
    const uint64_t before = code->work_left;

    code->work_left -= KT_MIN(work, before);
    if (before / WORK_BETWEEN_CLOCKS != code->work_left / WORK_BETWEEN_CLOCKS &&
        kt_clock_ns(CLOCK_MONOTONIC) > code->until_ns &&
        kt_clock_ns(CLOCK_THREAD_CPUTIME_ID) > code->until_cpu_ns)
        code->work_left = 0;
    return code->work_left && !code->builder->out_of_memory;
}

struct kt_cursor kt_code_bytes(struct kt_code *code, uint32_t offset, size_t wanted)
{
    if (offset < code->window_start || offset - code->window_start + wanted > code->window_size) {
        /* Loops jump backwards, so the window starts a little early if it has the room. */
        code->window_start = offset - KT_MIN(offset, (sizeof(code->window) - wanted) / 4);
        code->window_size =
            kt_elf_read_some(code->elf, code->window_start, code->window, sizeof(code->window));
        kt_code_spend(code, 8);
    }
    return (struct kt_cursor){code->window, code->window_size, offset - code->window_start, false};
}

bool kt_code_decode(struct kt_code *code, uint32_t offset, struct kt_instruction *instruction)
{
    const struct kt_cursor cursor = kt_code_bytes(code, offset, KT_MAX_INSTRUCTION_BYTES);
    const size_t size = kt_cursor_left(&cursor);

    if (!kt_code_spend(code, 1) || !size)
        return false;
    if (kt_machine_is_arm64(code->machine))
        return !(offset % 4) && kt_decode_arm64(cursor.bytes + cursor.at, size, instruction);
    return kt_decode_x86(code->machine, cursor.bytes + cursor.at, size, instruction);
}

bool kt_code_in_gap(const struct kt_code *code, uint64_t offset)
{
    const size_t count = KT_COUNT_UP_TO(&code->gaps, start, offset);

    return count && offset < code->gaps.items[count - 1].end;
}

bool kt_code_lacks_rule(const struct kt_code *code, uint64_t offset)
{
    return offset < code->end && !bit(code->has_rule, offset) && kt_code_in_gap(code, offset);
}

void kt_code_add_rule(struct kt_code *code, uint64_t start, uint64_t end,
                      const struct kt_unwind_rule *rule)
{
    const uint32_t number = kt_table_builder_rule(code->builder, rule);

    end = KT_MIN(end, code->end);
    if (start >= end || !kt_code_spend(code, (end - start) / 256))
        return;
    for (uint32_t at = start; at < end; at++) {
        if (bit(code->has_rule, at))
            continue;
        set_bit(code->has_rule, at);
        struct kt_span *last = code->spans.count ? &code->spans.items[code->spans.count - 1] : NULL;
        if (last && last->end == at && last->rule == number)
            last->end++;
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a vector with room has items
        else if (!kt_vec_push(&code->spans, (struct kt_span){at, at + 1, number}))
            code->builder->out_of_memory = true;
    }
}

bool kt_code_is_function(const struct kt_code *code, uint64_t offset)
{
    return offset < code->end && bit(code->is_function, offset);
}

void kt_code_add_function(struct kt_code *code, uint64_t offset)
{
    if (!kt_code_in_gap(code, offset) || bit(code->is_function, offset))
        return;
    set_bit(code->is_function, offset);
    if (!bit(code->has_rule, offset) && !kt_vec_push(&code->calls, (uint32_t)offset))
        code->builder->out_of_memory = true;
}

uint32_t kt_code_next_without_rule(const struct kt_code *code, uint32_t offset, uint32_t end)
{
    while (offset < end && bit(code->has_rule, offset))
        offset += offset % 8 == 0 && code->has_rule[offset / 8] == UINT8_MAX ? 8 : 1;
    return KT_MIN(offset, end);
}

uint32_t kt_code_skip_padding(struct kt_code *code, uint32_t offset)
{
    const size_t zeros = kt_machine_is_arm64(code->machine) ? 4 : 1;
    struct kt_instruction instruction;

    while (kt_code_lacks_rule(code, offset) && !bit(code->is_function, offset) &&
           kt_code_spend(code, 1)) {
        struct kt_cursor bytes = kt_code_bytes(code, offset, zeros);
        if (!kt_cursor_unsigned(&bytes, zeros))
            offset += zeros;
        else if (kt_code_decode(code, offset, &instruction) && instruction.is_padding)
            offset += instruction.length;
        else
            break;
    }
    return offset;
}
