/* Checks answers as they come in, and keeps them in the form in which they came. */
#include "collect/sample/answers.h"

#include "base/demangle.h"

/* A question's value in the map is this while it is open, and then FIRST_ANSWER + its text's id. */
#define OPEN 1
#define FIRST_ANSWER 2
#define QUESTION_BYTES 48 /* in the map, which is up to three quarters empty */
#define TEXT_OVERHEAD 40

static uint64_t key_of(struct kt_question question)
{
    return walk_mix(walk_mix(0, question.address), question.from_ns);
}

static uintptr_t state_of(const struct kt_answers *answers, struct kt_question question)
{
    return (uintptr_t)kt_map_get(&answers->by_question, key_of(question));
}

bool kt_answers_have(struct kt_answers *answers, struct kt_question question, bool ask)
{
    const uintptr_t state = state_of(answers, question);

    if (!state && ask && kt_vec_reserve(&answers->open, answers->open.count + 1) &&
        kt_map_put(&answers->by_question, key_of(question), (void *)OPEN)) {
        answers->open.items[answers->open.count++] = question;
        answers->bytes += QUESTION_BYTES;
    }
    return state >= FIRST_ANSWER;
}

static const char *read_text(struct kt_cursor *cursor)
{
    const char *text = kt_cursor_string(cursor);

    cursor->failed |= strnlen(text, KT_MAX_NAME + 1) > KT_MAX_NAME;
    return *text ? text : NULL;
}

static bool read_answer(struct kt_cursor *cursor, struct kt_code_names *names)
{
    names->function_offset = kt_cursor_unsigned(cursor, 8);
    names->count = kt_cursor_unsigned(cursor, 1);
    if (names->count > KT_MAX_INLINE_DEPTH)
        return false;
    for (size_t i = 0; i < names->count; i++) {
        struct kt_symbol *symbol = &names->symbols[i];
        symbol->line = (uint32_t)kt_cursor_unsigned(cursor, 4);
        symbol->start_line = (uint32_t)kt_cursor_unsigned(cursor, 4);
        symbol->name = read_text(cursor) ?: "";
        symbol->linkage_name = read_text(cursor);
        symbol->source_file = read_text(cursor);
    }
    return !cursor->failed;
}

bool kt_answers_get(const struct kt_answers *answers, struct kt_question question,
                    struct kt_code_names *names)
{
    const uintptr_t state = state_of(answers, question);

    if (state < FIRST_ANSWER)
        return false;

    const uint32_t id = (uint32_t)(state - FIRST_ANSWER);
    struct kt_cursor text = {.bytes = kt_intern_bytes(&answers->texts, id),
                             .size = kt_intern_size(&answers->texts, id)};
    return read_answer(&text, names);
}

bool kt_answers_take(struct kt_answers *answers, struct kt_cursor *reply)
{
    struct kt_code_names names;
    size_t taken = 0;
    uint32_t id;

    for (; kt_cursor_left(reply); taken++) {
        const size_t start = reply->at;
        if (taken == answers->open.count || !read_answer(reply, &names))
            return false;

        const int added =
            kt_intern_add(&answers->texts, reply->bytes + start, reply->at - start, &id);
        if (added < 0 || !kt_map_put(&answers->by_question, key_of(answers->open.items[taken]),
                                     (void *)((uintptr_t)id + FIRST_ANSWER)))
            return false;
        answers->bytes += added ? TEXT_OVERHEAD + reply->at - start : 0;
    }
    answers->open.count -= taken;
    if (answers->open.count)
        memmove(answers->open.items, answers->open.items + taken,
                answers->open.count * sizeof(*answers->open.items));
    else
        kt_vec_free(&answers->open);
    return taken > 0;
}

void kt_answers_withdraw(struct kt_answers *answers)
{
    KT_VEC_EACH (question, &answers->open)
        kt_map_remove(&answers->by_question, key_of(*question));
    kt_vec_free(&answers->open);
}

void kt_answers_free(struct kt_answers *answers)
{
    kt_map_free(&answers->by_question, NULL);
    kt_intern_free(&answers->texts);
    kt_vec_free(&answers->open);
    answers->bytes = 0;
}
