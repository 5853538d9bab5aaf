/* The names that a parser has given for one file or process, and those that are still to come. */
#ifndef KT_COLLECT_SAMPLE_ANSWERS_H
#define KT_COLLECT_SAMPLE_ANSWERS_H

#include "base/cursor.h"
#include "base/intern.h"
#include "base/map.h"
#include "collect/read/protocol.h"
#include "symbol/module.h"

/* A zeroed one is empty. */
struct kt_answers {
    struct kt_map by_question;
    struct kt_intern texts;          /* answers as they came; a function's addresses share one */
    KT_VEC(struct kt_question) open; /* in the order in which they were asked */
    size_t bytes;
};

/* True if the answer is here. Otherwise, with `ask`, the question is open from now on. */
bool kt_answers_have(struct kt_answers *answers, struct kt_question question, bool ask);

/* False if there is none. The strings last until the answers next change. */
bool kt_answers_get(const struct kt_answers *answers, struct kt_question question,
                    struct kt_code_names *names);

/* Takes a parser's answers to the first open questions. False if they are malformed or missing. */
bool kt_answers_take(struct kt_answers *answers, struct kt_cursor *reply);

/* Drops the open questions, which may be asked again. */
void kt_answers_withdraw(struct kt_answers *answers);
void kt_answers_free(struct kt_answers *answers);

#endif
