/* PHP's stage: lists the chain of zend_execute_data, and takes the native walk out of JIT code. */
#include "runtime/functions.h"

#include "php_format.h"

#define MAX_STEPS 1024
/* In pt_regs: the evaluator keeps its frame in r14, and the frame's instruction in r15. */
#define FRAME_REGISTER (KT_ARM64 ? 27 : 1)
#define INSTRUCTION_REGISTER (KT_ARM64 ? 28 : 0)

struct work {
    struct kt_php_layout layout;
    __u64 frame_address;
    __u64 function_address, id; /* of the function in `function` */
    bool call_is_open;          /* frames have been listed for the evaluator's current call */
    __u64 frame[7];
    __u64 function[32];
    struct function_draft draft;
};

#define RUNTIME_KIND KT_RUNTIME_PHP
#define RUNTIME_NAME php
#define RUNTIME_LISTS
#define RUNTIME_STEPS
#include "runtime/stage.h"

struct context {
    struct scratch *scratch;
    struct work *work;
};

static __always_inline void php_add_string(struct scratch *scratch, struct work *work,
                                           enum kt_php_part part, __u64 string)
{
    const __u64 length = user_word(scratch, string + KT_PHP_STRING_LENGTH);

    if (!length)
        work->draft.unreadable = true;
    function_part(scratch, &work->draft, FUNCTION_PART(part, KT_PART_UTF8),
                  string + KT_PHP_STRING_TEXT, length);
}

static __always_inline bool php_is_internal(const struct work *work)
{
    return FIELD_U8(work->function, 0) == KT_PHP_INTERNAL_FUNCTION;
}

/*
 * Opcache keeps names in memory that workers share, and BPF cannot read a page of it that this
 * worker has never touched. So the id that one worker finds is noted for the others, which have the
 * same function, with the same pointers, at the same address.
 */
static __always_inline __u64 php_share_id(struct scratch *scratch, const struct work *work,
                                          __u64 id)
{
    const struct kt_php_layout *layout = &work->layout;
    __u64 key = walk_mix(scratch->lister.bias, scratch->lister.file);

    key = walk_mix(key, FIELD_WORD(work->function, KT_PHP_FUNCTION_NAME));
    key = walk_mix(key, FIELD_WORD(work->function, KT_PHP_FUNCTION_CLASS));
    if (!php_is_internal(work)) {
        key = walk_mix(key, FIELD_WORD(work->function, layout->function_file));
        key = walk_mix(key, FIELD_WORD(work->function, layout->function_instructions));
        key = walk_mix(key, FIELD_U32(work->function, layout->function_first_line));
    }
    if (id != KT_UNKNOWN_FUNCTION) {
        note_put(key, id, 0);
        return id;
    }
    id = note_get(key).first;
    return function_is_known(scratch, id) ? id : KT_UNKNOWN_FUNCTION;
}

/* Reads a function, and sets its id. Returns 0 if it is none. */
GLOBAL int php_read_function(struct scratch *scratch, struct work *work, __u64 address)
{
    if (!scratch || !work)
        return 0;

    const struct kt_php_layout *layout = &work->layout;
    struct function_draft *draft = &work->draft;
    /* An internal function is shorter than a user's, and may be the last thing in its page. */
    if (!user_read_some(scratch, work->function, layout->function_first_line + 4ULL,
                        sizeof(work->function), address) &&
        !(user_read(scratch, work->function, KT_PHP_FUNCTION_CLASS + 8, address) &&
          php_is_internal(work)))
        return 0;

    const __u8 type = FIELD_U8(work->function, 0);
    const __u64 name = FIELD_WORD(work->function, KT_PHP_FUNCTION_NAME);
    const __u64 class = FIELD_WORD(work->function, KT_PHP_FUNCTION_CLASS);
    const __u64 file = FIELD_WORD(work->function, layout->function_file);
    if (type != KT_PHP_INTERNAL_FUNCTION && type != KT_PHP_USER_FUNCTION &&
        type != KT_PHP_EVAL_CODE)
        return 0;
    function_begin(draft);
    if (name)
        php_add_string(scratch, work, KT_PHP_NAME, name);
    if (name && class && !function_repeat_part(draft, KT_PHP_CLASS, class))
        php_add_string(scratch, work, KT_PHP_CLASS, user_word(scratch, class + KT_PHP_CLASS_NAME));
    if (!php_is_internal(work)) {
        draft->record.numbers[KT_PHP_FIRST_LINE] =
            FIELD_U32(work->function, layout->function_first_line);
        if (!function_repeat_part(draft, KT_PHP_FILE, file))
            php_add_string(scratch, work, KT_PHP_FILE, file);
    }
    work->id = php_share_id(scratch, work, function_finish(scratch, draft, RUNTIME_KIND));
    work->function_address = address;
    return 1;
}

static __always_inline bool php_has_instruction(const struct work *work, __u64 instruction)
{
    const __u64 offset =
        instruction - FIELD_WORD(work->function, work->layout.function_instructions);

    return !(offset % KT_PHP_INSTRUCTION_SIZE) &&
           offset / KT_PHP_INSTRUCTION_SIZE <
               FIELD_U32(work->function, work->layout.function_instruction_count);
}

/* The line of the frame in work->frame, from its function's first. */
static __always_inline __u64 php_position(struct scratch *scratch, struct work *work)
{
    const __u64 *registers = scratch->walk.registers;
    __u64 instruction = FIELD_WORD(work->frame, KT_PHP_FRAME_INSTRUCTION);
    __u32 line;

    /* The frame's own copy is brought up to date only before something that could fail. */
    if (registers[FRAME_REGISTER] == work->frame_address &&
        php_has_instruction(work, registers[INSTRUCTION_REGISTER]))
        instruction = registers[INSTRUCTION_REGISTER];
    if (php_is_internal(work) || !php_has_instruction(work, instruction) ||
        !user_read(scratch, &line, sizeof(line), instruction + KT_PHP_INSTRUCTION_LINE))
        return 0;

    const __u32 first = FIELD_U32(work->function, work->layout.function_first_line);
    return line > first ? line - first : 0;
}

/* Takes one frame. Returns 1 when the chain has ended. */
GLOBAL int php_step(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work ||
        !user_read(scratch, work->frame, sizeof(work->frame), work->frame_address))
        return 1;

    /* A frame with no function only links others, as where one generator yields from another. */
    const __u64 function = FIELD_WORD(work->frame, KT_PHP_FRAME_FUNCTION);
    if (function) {
        if (function != work->function_address && !php_read_function(scratch, work, function))
            return 1;
        if (!listing_add(scratch, runtime_frame(work->id, php_position(scratch, work)),
                         scratch->listing.calls))
            return 1;
        /* C calls an internal function without the evaluator. */
        work->call_is_open = php_is_internal(work) ||
                             !(FIELD_U32(work->frame, KT_PHP_FRAME_FLAGS) & KT_PHP_CALLED_FROM_C);
        scratch->listing.calls += !work->call_is_open;
    }
    work->frame_address = FIELD_WORD(work->frame, KT_PHP_FRAME_PREVIOUS);
    return !work->frame_address;
}

static long php_next_frame(__u32 index, struct context *context)
{
    return php_step(context->scratch, context->work) ? 1 : 0;
}

static __always_inline void runtime_list(struct scratch *scratch, struct work *work, __u64 bias)
{
    struct context context = {scratch, work};

    function_forget_parts(&work->draft);
    work->function_address = 0;
    work->call_is_open = false;
    work->frame_address = user_word(scratch, bias + work->layout.current_frame);
    if (work->frame_address)
        bpf_loop(MAX_STEPS, php_next_frame, &context, 0);
    scratch->listing.calls += work->call_is_open;
    if (work->frame_address)
        scratch->listing.cut_short = true;
}

/*
 * The evaluator jumps into the JIT's code, which makes no frame of its own. That code lies inside
 * opcache's shared mapping; other made code, such as a regular expression's, is private.
 */
static __always_inline void runtime_step(struct scratch *scratch, struct work *work, __u64 bias)
{
    struct kt_walk *walk = &scratch->walk;

    if (work->layout.evaluator_body && walk->mapping.base != walk->mapping.start)
        walk_arrive(walk, bias + work->layout.evaluator_body, walk->sp, walk->fp);
}
