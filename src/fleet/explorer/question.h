/* What a request asks for: the parameters of its address, which docs/explorer.md lists. */
#ifndef KT_FLEET_EXPLORER_QUESTION_H
#define KT_FLEET_EXPLORER_QUESTION_H

#include "profile/merge.h"

#define KT_QUESTION_MAX_LABELS 32
#define KT_QUESTION_MAX_KEYS 8
#define KT_QUESTION_MAX_STEPS 1000

/* A zeroed one asks for everything. It owns its strings, and must stay in place. */
struct kt_question {
    struct kt_filter filter, base;
    bool compares;     /* with the base */
    const char *by;    /* the label that names a bill's rows; NULL for the cgroup */
    uint64_t step_ns;  /* of a trend; 0 for one sum */
    const char *value; /* the event that weighs stacks; NULL for the first */
    const char *id;    /* under which the asker can follow its progress; may be NULL */
    bool may_estimate; /* rather than wait for many files */
    bool embedded;     /* the flame graph is for the explorer's own page */
    size_t stride;     /* over 1 for an estimate; 0 while the server is yet to choose */
    struct kt_label labels[2][KT_QUESTION_MAX_LABELS];
    const char *keys[KT_QUESTION_MAX_KEYS]; /* the labels that head each stack */
    struct kt_intern strings;
};

/* Each fails with a usage error. Call kt_question_finish after the last parameter. */
int kt_question_set(struct kt_question *question, const char *name, const char *value,
                    struct kt_error *err);
int kt_question_finish(struct kt_question *question, struct kt_error *err);
void kt_question_free(struct kt_question *question);

#endif
