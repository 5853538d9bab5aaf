/* Finds the label, class, file and line of the frame that `work` holds. */
#ifndef KT_BPF_RUBY_NAMES_H
#define KT_BPF_RUBY_NAMES_H

#include "ruby/objects.h"

#define LINE_BASE_STEP (1U << (KT_POSITION_BITS - 1))
#define MOVED_OBJECT 0x1e

/*
 * The index of lines says how many entries begin at or before each word of bytecode. For the first
 * words it holds those counts, nine to a word. Then come blocks, each for 512 words: the count
 * before the block, seven counts within it, and a bit for each word.
 */
#define DIRECT_WORDS 54
#define DIRECT_BYTES 48
#define BLOCK_WORDS 512

static __always_inline __u64 count_bits(__u64 bits)
{
    bits -= bits >> 1 & 0x5555555555555555ULL;
    bits = (bits & 0x3333333333333333ULL) + (bits >> 2 & 0x3333333333333333ULL);
    return ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0fULL) * 0x0101010101010101ULL >> 56;
}

static __always_inline __u64 ruby_count_entries(struct scratch *scratch, struct work *work,
                                                __u64 index, __u64 word)
{
    if (word < DIRECT_WORDS)
        return user_word(scratch, index + word / 9 * 8) >> word % 9 * 7 & 127;
    word -= DIRECT_WORDS;
    user_read(scratch, work->record, sizeof(work->record),
              index + DIRECT_BYTES + word / BLOCK_WORDS * sizeof(work->record));

    __u64 part = word / 64;
    WALK_PIN(part);
    part %= 8;
    return (__u32)work->record[0] + (part ? work->record[1] >> (part - 1) * 9 & 511 : 0) +
           count_bits(work->record[2 + part] << (63 - word % 64));
}

/* The line of work->pc in work->body. */
GLOBAL int ruby_line(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work)
        return 0;

    const __u64 next = (work->pc - FIELD_WORD(work->body, KT_RUBY_BODY_CODE)) / 8;
    const __u64 *lines = work->body + work->layout.body_lines / 8 % 16;
    const __u32 count = lines[KT_RUBY_LINES_COUNT / 8];

    /* A JIT leaves the pc of a new frame unset until its code calls out. */
    if (!next || next > FIELD_U32(work->body, KT_RUBY_BODY_WORDS))
        return FIELD_U32(work->body, KT_RUBY_BODY_FIRST_LINE) >> (work->layout.tagged_line & 1);

    const __u64 entry =
        count > 1 ? ruby_count_entries(scratch, work, lines[KT_RUBY_LINES_INDEX / 8], next - 1) - 1
                  : 0;
    return entry < count ? user_word(scratch, lines[0] + entry * KT_RUBY_LINE_SIZE) : 0;
}

static __always_inline void ruby_add_string(struct scratch *scratch, struct work *work,
                                            enum kt_ruby_part part, __u64 string)
{
    if (ruby_open_string(scratch, work, string))
        function_part(scratch, &work->draft, FUNCTION_PART(part, KT_PART_UTF8), work->text,
                      work->length);
    else
        work->draft.unreadable = true;
}

/* A class with no name adds nothing, and nor does the singleton class of an ordinary object. */
static __always_inline void ruby_add_owner(struct scratch *scratch, struct work *work)
{
    __u64 owner = FIELD_WORD(work->entry, KT_RUBY_ENTRY_OWNER);
    __u64 type = ruby_open(scratch, work, owner);

    if (type == KT_RUBY_CLASS && work->object[0] & work->layout.singleton_flag) {
        work->draft.record.numbers[KT_RUBY_IS_SINGLETON] = true;
        owner = ruby_class_field(scratch, work, owner, true);
        type = ruby_open(scratch, work, owner);
    }
    if (!type || type == MOVED_OBJECT)
        work->draft.unreadable = true;
    if (type != KT_RUBY_CLASS && type != KT_RUBY_MODULE)
        return;

    const __u64 name = ruby_class_field(scratch, work, owner, false);
    /* The values below this are nil and the like. */
    if (name >= KT_STACK_PAGE)
        ruby_add_string(scratch, work, KT_RUBY_OWNER, name);
}

/* Reads the frame's bytecode, adds its file, and returns its line. */
static __always_inline __u32 ruby_add_place(struct scratch *scratch, struct work *work)
{
    ruby_open(scratch, work, work->sequence);
    if ((work->object[0] & KT_RUBY_INTERNAL_TYPE) != KT_RUBY_SEQUENCE ||
        !user_read(scratch, work->body, sizeof(work->body),
                   FIELD_WORD(work->object, KT_RUBY_SEQUENCE_BODY))) {
        work->draft.unreadable = true;
        return 0;
    }

    const __u64 path = FIELD_WORD(work->body, KT_RUBY_BODY_PATH);
    if (!function_repeat_part(&work->draft, KT_RUBY_PATH, path))
        ruby_add_string(scratch, work, KT_RUBY_PATH, ruby_item(scratch, work, path, 0) ?: path);

    /* An eval may number its lines from below zero. */
    const int line = ruby_line(scratch, work);
    return line > 0 ? line : 0;
}

/* Returns the frame. If it has a method, work->entry and work->definition hold that. */
static __always_inline __u64 ruby_name(struct scratch *scratch, struct work *work)
{
    struct function_draft *draft = &work->draft;
    const bool in_c = (work->flags & KT_RUBY_SCOPE_TYPE) == KT_RUBY_SCOPE_C_METHOD;
    const bool plain = work->method && (in_c || work->flags & KT_RUBY_SCOPE_IS_DEFINED);

    function_begin(draft);
    draft->unreadable = in_c && !plain;

    const __u32 line = in_c ? 0 : ruby_add_place(scratch, work);
    draft->record.numbers[KT_RUBY_LINE_BASE] = line - line % LINE_BASE_STEP;
    draft->record.numbers[KT_RUBY_IS_PLAIN] = plain;
    ruby_add_string(
        scratch, work, KT_RUBY_LABEL,
        plain ? ruby_id_string(scratch, work, FIELD_WORD(work->definition, KT_RUBY_DEFINITION_NAME))
              : FIELD_WORD(work->body, KT_RUBY_BODY_LABEL));
    /* A block inside one that define_method was given is labelled by where it was written. */
    if (plain || (work->method && !(work->definition[0] & KT_RUBY_DEFINITION_TYPE)))
        ruby_add_owner(scratch, work);
    return runtime_frame(function_finish(scratch, draft, RUNTIME_KIND), line % LINE_BASE_STEP);
}

#endif
