#include "fleet/explorer/question.h"

#include "base/number.h"
#include "base/text.h"

static int parse_seconds(const char *text, uint64_t *ns, struct kt_error *err)
{
    if (kt_parse_u64(text, 0, INT64_MAX / KT_NS_PER_SECOND, ns, err))
        return -1;
    *ns *= KT_NS_PER_SECOND;
    return 0;
}

static int add_where(struct kt_question *question, struct kt_filter *filter, const char *text,
                     struct kt_error *err)
{
    struct kt_label *labels = question->labels[filter == &question->base];
    const char *equals = strchr(text, '=');
    uint32_t key;

    if (!equals || equals == text)
        return kt_fail_usage(err, "'%s' is not KEY=VALUE, such as unit=nginx.service", text);
    if (filter->where_count == KT_QUESTION_MAX_LABELS)
        return kt_fail_usage(err, "a query takes at most %d", KT_QUESTION_MAX_LABELS);
    if (kt_intern_add(&question->strings, text, equals - text, &key) < 0)
        return kt_fail_memory(err);

    struct kt_label label = {kt_intern_bytes(&question->strings, key), equals + 1};
    if (!strcmp(label.key, "cgroup"))
        label.value += strspn(label.value, "/");
    labels[filter->where_count++] = label;
    filter->where = labels;
    return 0;
}

static int add_key(struct kt_question *question, const char *key, struct kt_error *err)
{
    if (question->filter.key_count == KT_QUESTION_MAX_KEYS)
        return kt_fail_usage(err, "a query takes at most %d", KT_QUESTION_MAX_KEYS);
    question->filter.regroup = true;
    if (strcmp(key, "none") != 0)
        question->keys[question->filter.key_count++] = key;
    return 0;
}

static int set(struct kt_question *question, const char *name, const char *value,
               struct kt_error *err)
{
    const bool of_base = kt_starts_with(name, "base-");
    struct kt_filter *filter = of_base ? &question->base : &question->filter;
    const char *choice = of_base ? name + strlen("base-") : name;

    question->compares |= of_base;
    if (!strcmp(choice, "since"))
        return parse_seconds(value, &filter->since_unix_ns, err);
    if (!strcmp(choice, "until"))
        return parse_seconds(value, &filter->until_unix_ns, err);
    if (!strcmp(choice, "where"))
        return add_where(question, filter, value, err);
    if (!strcmp(name, "step"))
        return parse_seconds(value, &question->step_ns, err);
    if (!strcmp(name, "split"))
        return add_key(question, value, err);
    if (!strcmp(name, "by") && strchr(value, ','))
        return kt_fail_usage(err, "give one label, and choose by the others with 'where'");
    if (!strcmp(name, "by"))
        question->by = strcmp(value, "cgroup") ? value : NULL;
    else if (!strcmp(name, "value"))
        question->value = value;
    else if (!strcmp(name, "id"))
        question->id = value;
    else if (!strcmp(name, "estimate"))
        question->may_estimate = true;
    else if (!strcmp(name, "embedded"))
        question->embedded = true;
    else
        return kt_fail_usage(err, "there is no such parameter");
    return 0;
}

int kt_question_set(struct kt_question *question, const char *name, const char *value,
                    struct kt_error *err)
{
    if (!value || !*value)
        return kt_fail_usage(err, "%s: it needs a value", name);
    if (!(value = kt_intern_clean(&question->strings, value)))
        return kt_fail_memory(err);
    return set(question, name, value, err) ? kt_fail_within(err, "%s", name) : 0;
}

static bool is_backwards(const struct kt_filter *filter)
{
    return filter->until_unix_ns && filter->since_unix_ns >= filter->until_unix_ns;
}

int kt_question_finish(struct kt_question *question, struct kt_error *err)
{
    struct kt_filter *filter = &question->filter, *base = &question->base;

    if (is_backwards(filter) || is_backwards(base))
        return kt_fail_usage(err, "the period must begin before it ends");
    if (question->step_ns && (!filter->until_unix_ns ||
                              (filter->until_unix_ns - filter->since_unix_ns) / question->step_ns >
                                  KT_QUESTION_MAX_STEPS))
        return kt_fail_usage(err, "step: give since and until, at most %d steps apart",
                             KT_QUESTION_MAX_STEPS);
    if (!filter->regroup)
        question->keys[filter->key_count++] = "comm";
    filter->regroup = base->regroup = true;
    filter->keys = base->keys = question->keys;
    base->key_count = filter->key_count;
    return 0;
}

void kt_question_free(struct kt_question *question)
{
    kt_intern_free(&question->strings);
}
