/* PHP's stage: lists the chain of zend_execute_data, and takes the native walk out of JIT code. */
#include "runtime/functions.h"
#include "runtime/shortcuts.h"
#include "runtime/window.h"

#include "php_format.h"

#define MAX_STEPS 1024
/* In pt_regs: the evaluator keeps its frame in r14, and the frame's instruction in r15. */
#define FRAME_REGISTER (KT_ARM64 ? 27 : 1)
#define INSTRUCTION_REGISTER (KT_ARM64 ? 28 : 0)
#define IS_INTERNAL SHORTCUT_FLAG

enum {
    NOTE_FRAME = NOTE_RUNTIME_OWN,
};

/* The hash of a name, which most frames share with the one before. */
struct known_hash {
    __u64 owner, hash;
};

struct work {
    struct kt_php_layout layout;
    __u64 era;
    __u64 frame;
    __u64 function_address; /* of the function in `function` */
    __u64 function_key;     /* tells it from any that had its memory before; 0 if nothing does */
    struct known_hash class, file;
    bool call_is_open; /* frames have been listed for the evaluator's current call */
    __u64 function[32];
    struct window window;
    struct function_draft draft;
};

#define RUNTIME_KIND KT_RUNTIME_PHP
#define RUNTIME_NAME php
#define RUNTIME_LISTS
#define RUNTIME_STEPS
#include "runtime/stage.h"

#include "runtime/chain.h"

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

/* The id of the function in work->function. */
GLOBAL __u64 php_draft_function(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work)
        return KT_UNKNOWN_FUNCTION;

    const struct kt_php_layout *layout = &work->layout;
    struct function_draft *draft = &work->draft;
    const __u64 name = FIELD_WORD(work->function, KT_PHP_FUNCTION_NAME);
    const __u64 class = FIELD_WORD(work->function, KT_PHP_FUNCTION_CLASS);
    function_begin(draft);
    if (name)
        php_add_string(scratch, work, KT_PHP_NAME, name);
    if (name && class)
        php_add_string(scratch, work, KT_PHP_CLASS, user_word(scratch, class + KT_PHP_CLASS_NAME));
    if (!php_is_internal(work)) {
        draft->record.numbers[KT_PHP_FIRST_LINE] =
            FIELD_U32(work->function, layout->function_first_line);
        php_add_string(scratch, work, KT_PHP_FILE,
                       FIELD_WORD(work->function, layout->function_file));
    }
    return php_share_id(scratch, work, function_finish(scratch, draft, RUNTIME_KIND));
}

/* PHP has no need to hash the name of code that eval compiled. */
static __always_inline __u64 php_hash_file(struct scratch *scratch, struct work *work, __u64 file)
{
    const __u64 hash = user_word(scratch, file + KT_PHP_STRING_HASH);

    if (hash)
        return hash;
    function_begin(&work->draft);
    php_add_string(scratch, work, KT_PHP_FILE, file);
    return work->draft.parts[KT_PHP_FILE].hash;
}

/* A key that is 0 stays so, and a name with no hash makes it so. */
static __always_inline __u64 php_mix(__u64 key, __u64 hash)
{
    return key && hash ? walk_mix(key, hash) : 0;
}

/* Reads a function, and sets its key. Returns 0 if it is none. */
GLOBAL int php_read_function(struct scratch *scratch, struct work *work, __u64 address)
{
    if (!scratch || !work)
        return 0;

    const struct kt_php_layout *layout = &work->layout;
    /* An internal function is shorter than a user's, and may be the last thing in its page. */
    if (!user_read_some(scratch, work->function, layout->function_first_line + 8ULL,
                        sizeof(work->function), address) &&
        !(user_read(scratch, work->function, KT_PHP_FUNCTION_CLASS + 8, address) &&
          php_is_internal(work)))
        return 0;

    const __u8 type = FIELD_U8(work->function, 0);
    const __u64 name = FIELD_WORD(work->function, KT_PHP_FUNCTION_NAME);
    const __u64 class = FIELD_WORD(work->function, KT_PHP_FUNCTION_CLASS);
    const __u64 file = FIELD_WORD(work->function, layout->function_file);
    __u64 key = type;
    if (type != KT_PHP_INTERNAL_FUNCTION && type != KT_PHP_USER_FUNCTION &&
        type != KT_PHP_EVAL_CODE)
        return 0;
    if (name)
        key = php_mix(key, user_word(scratch, name + KT_PHP_STRING_HASH));
    if (name && class) {
        if (class != work->class.owner)
            work->class = (struct known_hash){
                class, user_word(scratch, user_word(scratch, class + KT_PHP_CLASS_NAME) +
                                              KT_PHP_STRING_HASH)};
        key = php_mix(key, work->class.hash);
    }
    if (type != KT_PHP_INTERNAL_FUNCTION) {
        if (file != work->file.owner)
            work->file = (struct known_hash){file, php_hash_file(scratch, work, file)};
        key = php_mix(php_mix(key, work->file.hash),
                      FIELD_WORD(work->function, layout->function_first_line));
        key = php_mix(key, FIELD_U32(work->function, layout->function_instruction_count));
    }
    work->function_address = address;
    work->function_key = key;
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

/* The instruction that a frame is at; 0 if that is not known. */
static __always_inline __u64 php_instruction(const struct work *work, __u64 saved, __u64 live)
{
    if (php_is_internal(work))
        return 0;
    /* The frame's own copy is brought up to date only before something that could fail. */
    if (live && php_has_instruction(work, live))
        return live;
    return php_has_instruction(work, saved) ? saved : 0;
}

/* A function with a name lasts until its request ends. A file's own code is freed once it has run.
 */
static __always_inline bool php_lasts(const struct work *work)
{
    return FIELD_WORD(work->function, KT_PHP_FUNCTION_NAME) &&
           !(FIELD_U32(work->function, KT_PHP_FUNCTION_FLAGS) & KT_PHP_FUNCTION_IS_TEMPORARY);
}

static __always_inline __u64 php_shortcut_key(const struct scratch *scratch, __u64 function,
                                              __u64 saved, __u64 live)
{
    return shortcut_key(scratch, function, saved ^ live << 16);
}

/*
 * Returns the frame, with IS_INTERNAL if it is, or 0 if there is no function at that address.
 * `saved` is the frame's copy of its instruction, and `live` the one in a register, or 0.
 */
GLOBAL __u64 php_find_frame(struct scratch *scratch, struct work *work, __u64 function, __u64 saved,
                            __u64 live)
{
    if (!scratch || !work ||
        (function != work->function_address && !php_read_function(scratch, work, function)))
        return 0;

    const __u64 instruction = php_instruction(work, saved, live);
    const __u64 key = note_key(scratch, NOTE_FRAME, walk_mix(work->function_key, instruction));
    __u64 frame = work->function_key ? frame_recall(scratch, key) : 0;
    if (!frame) {
        const __u32 first = FIELD_U32(work->function, work->layout.function_first_line);
        const __u32 line =
            instruction ? user_word(scratch, instruction + KT_PHP_INSTRUCTION_LINE) : 0;
        frame = runtime_frame(php_draft_function(scratch, work), line > first ? line - first : 0);
        if (work->function_key)
            frame_remember(scratch, key, frame);
    }
    frame |= php_is_internal(work) ? IS_INTERNAL : 0;
    if (php_lasts(work))
        shortcut_put(work->era, php_shortcut_key(scratch, function, saved, live), frame);
    return frame;
}

static __always_inline bool chain_step(struct scratch *scratch, struct work *work)
{
    if (!window_cover(scratch, &work->window, work->frame, KT_PHP_FRAME_PREVIOUS + 8, 0))
        return false;

    const __u64 *words = window_at(&work->window, work->frame);
    const __u64 function = words[KT_PHP_FRAME_FUNCTION / 8];
    /* A frame with no function only links others, as where one generator yields from another. */
    if (function) {
        const __u64 *registers = scratch->walk.registers;
        const __u64 saved = words[KT_PHP_FRAME_INSTRUCTION / 8];
        const __u64 live =
            registers[FRAME_REGISTER] == work->frame ? registers[INSTRUCTION_REGISTER] : 0;
        const __u64 frame =
            shortcut_get(work->era, php_shortcut_key(scratch, function, saved, live))
                ?: php_find_frame(scratch, work, function, saved, live);
        if (!frame || !listing_add(scratch, frame & ~IS_INTERNAL, scratch->listing.calls))
            return false;
        /* C calls an internal function without the evaluator. */
        work->call_is_open =
            frame & IS_INTERNAL || !(words[KT_PHP_FRAME_FLAGS / 8] & KT_PHP_CALLED_FROM_C);
        scratch->listing.calls += !work->call_is_open;
    }
    work->frame = words[KT_PHP_FRAME_PREVIOUS / 8];
    return work->frame;
}

/*
 * An era is a request, which is told by its time. That is a floating-point number of seconds, and
 * is 0 until something has asked for it, as opcache and the command line always do.
 */
static __always_inline __u64 php_era(struct scratch *scratch, const struct work *work, __u64 bias)
{
    const __u64 address = work->layout.request_time;
    const __u64 time = address ? user_word(scratch, bias + address) : 0;
    const __u64 exponent = (time >> 52) - 1023;

    return exponent == 30 || exponent == 31 ? era_of(scratch, 0, time) : NO_ERA;
}

static __always_inline void runtime_list(struct scratch *scratch, struct work *work, __u64 bias)
{
    work->function_address = work->class.owner = work->file.owner = work->window.size = 0;
    work->call_is_open = false;
    work->frame = user_word(scratch, bias + work->layout.current_frame);
    if (!work->frame)
        return;
    work->era = php_era(scratch, work, bias);
    chain_follow(scratch, work, MAX_STEPS);
    scratch->listing.calls += work->call_is_open;
    if (work->frame)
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
