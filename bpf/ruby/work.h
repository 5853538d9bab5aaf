/* The working memory of Ruby's stage. */
#ifndef KT_BPF_RUBY_WORK_H
#define KT_BPF_RUBY_WORK_H

#include "runtime/functions.h"
#include "runtime/shortcuts.h"
#include "runtime/window.h"

#include "ruby_format.h"

struct work {
    struct kt_ruby_layout layout;
    __u64 bias, context, era;
    __u64 stack, stack_end, innermost, next; /* the last two are frames */

    /* The frame that is being listed. */
    __u64 pc, sequence, flags;
    __u64 method; /* its entry; 0 if the code is in no method */
    bool in_eval; /* the code is not the method's own, and may be freed before it */
    bool
        may_wait; /* the innermost frame begins a call of the evaluator, which may be yet to come */
    __u64 scope[3], entry[5], definition[6];

    __u64 last_key, last_frame;
    __u64 native_calls; /* of the evaluator */
    __u64 text, length; /* of the string that was last opened */
    __u64 object[5], body[20], record[10];
    struct window frames, scopes;
    struct function_draft draft;
};

#define RUNTIME_KIND KT_RUNTIME_RUBY
#define RUNTIME_NAME ruby
#define RUNTIME_LISTS
#define RUNTIME_STEPS
#include "runtime/stage.h"

#endif
