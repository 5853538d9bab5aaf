#include "format/flame/data.h"

#include <float.h>
#include <jansson.h>
#include <locale.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "profile/times.h"
#include "profile/wall.h"

#define FEWEST_BARS 3

/* JSON has '<' only in strings. Without it, nothing there can end the script element. */
static int write_escaped(const char *text, size_t size, void *out)
{
    for (size_t i = 0; i < size; i++)
        if (text[i] == '<')
            fputs("\\u003c", out);
        else
            fputc(text[i], out);
    return 0;
}

/* Writes a value after `before`, and releases it. NULL stands for memory that ran out. */
static bool write_json(FILE *out, const char *before, json_t *value)
{
    fputs(before, out);
    const bool written =
        value && !json_dump_callback(value, write_escaped, out, JSON_COMPACT | JSON_ENCODE_ANY);

    json_decref(value);
    return written;
}

/* Returns the array, or releases both and returns NULL. */
static json_t *append(json_t *array, json_t *item)
{
    if (!json_array_append_new(array, item))
        return array;
    json_decref(array);
    return NULL;
}

static json_t *clean_string(const char *text)
{
    KT_AUTO_FREE char *copy = kt_clean_copy(text);

    return json_string(copy);
}

static int column_number(uint32_t column)
{
    return column == KT_NO_COLUMN ? -1 : (int)column;
}

static json_t *describe_column(const struct kt_profile *profile, uint32_t column)
{
    const struct kt_profile_event *event = kt_profile_column_event(profile, column);
    const double wait = kt_profile_wait_weight(profile, column);

    return json_pack("{ss ss si si sf sf sf sf sb}", "event", event->name, "unit",
                     kt_profile_column_unit(profile, column), "samples",
                     column_number(event->columns.samples), "evidence",
                     column_number(event->evidence), "period", (double)event->period, "counted",
                     kt_counted_share(event), "clumping", kt_clumping(event), "waitWeight",
                     isnan(wait) ? -1.0 : wait, "isLevel", kt_event_is_level(event));
}

static json_t *describe_columns(const struct kt_profile *profile)
{
    json_t *columns = json_array();

    for (uint32_t column = 0; column < kt_profile_column_count(profile); column++)
        columns = append(columns, describe_column(profile, column));
    return columns;
}

static json_t *describe_formula(const struct kt_formula *formula)
{
    json_t *columns = json_array();

    for (size_t i = 0; i < formula->term_count; i++)
        columns = append(columns, json_integer(formula->columns[i]));
    return json_pack("{so so so ss? sf}", "name", clean_string(formula->name), "unit",
                     clean_string(formula->unit), "columns", columns, "postfix", formula->postfix,
                     "ceiling", formula->ceiling);
}

static json_t *describe_formulas(const struct kt_formula_list *list)
{
    json_t *formulas = json_array();

    for (size_t i = 0; list && i < list->formulas.count; i++)
        formulas = append(formulas, describe_formula(&list->formulas.items[i]));
    return formulas;
}

static json_t *describe_palette(void)
{
    json_t *kinds = json_array(), *scale = json_array(), *states = json_array();

    for (size_t i = 0; i < KT_FLAME_KIND_COUNT; i++)
        kinds = append(kinds, json_pack("{ss si sb}", "name", kt_flame_kinds[i].name, "colour",
                                        (int)kt_flame_kinds[i].colour, "isKey", i == KT_FLAME_KEY));
    for (size_t i = 0; i < KT_FLAME_SCALE_STEPS; i++)
        scale = append(scale, json_integer(kt_flame_scale[i]));
    for (size_t i = 0; i < KT_STATE_COUNT; i++)
        states = append(states, json_pack("{ss si}", "name", kt_flame_states[i].name, "colour",
                                          (int)kt_flame_states[i].colour));
    return json_pack("{so so so si si si sf sf sf sf}", "kinds", kinds, "scale", scale, "states",
                     states, "unusual", KT_FLAME_UNUSUAL_COLOUR, "lull", KT_FLAME_LULL_COLOUR,
                     "unsure", KT_FLAME_UNSURE_COLOUR, "changeReach", KT_FLAME_CHANGE_REACH,
                     "leastReach", KT_FLAME_LEAST_REACH, "mostReach", KT_FLAME_MOST_REACH,
                     "tellingShare", KT_FLAME_TELLING_SHARE);
}

/* In the page, the base's columns follow the profile's. */
static int base_column_number(const struct kt_profile *profile, uint32_t column)
{
    return column == KT_NO_COLUMN ? -1 : (int)(kt_profile_column_count(profile) + column);
}

static json_t *describe_comparison(const struct kt_flame_stacks *stacks, uint32_t column)
{
    const struct kt_profile *profile = stacks->profile;
    struct kt_diff diff = *stacks->options->diff;

    if (column != stacks->options->view->column && !kt_diff_move(&diff, profile, column))
        return json_null();
    return json_pack("{si si si ss}", "base", base_column_number(profile, diff.view.column),
                     "before", base_column_number(profile, diff.before_column), "after",
                     (int)diff.after_column, "unit",
                     kt_profile_column_unit(profile, diff.after_column));
}

static json_t *describe_diff(const struct kt_flame_stacks *stacks)
{
    const struct kt_diff *diff = stacks->options->diff;
    char lengths[128];

    if (!diff)
        return json_null();

    json_t *comparisons = json_array();
    for (uint32_t column = 0; column < kt_profile_column_count(stacks->profile); column++)
        comparisons = append(comparisons, describe_comparison(stacks, column));
    kt_diff_describe_lengths(diff, stacks->profile, lengths, sizeof(lengths));
    return json_pack("{si so sf sf sb sb ss}", "columnCount",
                     (int)kt_profile_column_count(diff->base), "comparisons", comparisons,
                     "beforeFactor", diff->before_factor, "afterFactor", diff->after_factor,
                     "perSecond", diff->per_second, "byAmount", diff->unit_is_known, "lengths",
                     lengths);
}

/* The columns that a price applies to, and what one of their units costs on each side. */
static json_t *pack_price(const struct kt_flame_stacks *stacks, uint32_t column, uint32_t base,
                          double each, double base_each)
{
    return json_pack("{si si sf sf so}", "column", (int)column, "baseColumn",
                     base_column_number(stacks->profile, base), "each", each, "baseEach", base_each,
                     "currency", clean_string(stacks->options->currency ?: ""));
}

/* A level is priced as memory, and any other width by the CPU time. */
static json_t *describe_price(const struct kt_flame_stacks *stacks, uint32_t width)
{
    const struct kt_flame_options *options = stacks->options;
    const struct kt_profile *profile = stacks->profile,
                            *base = options->diff ? options->diff->base : NULL;
    const struct kt_profile_event *event = kt_profile_column_event(profile, width);

    if (kt_event_is_level(event)) {
        const struct kt_profile_event *same =
            base ? kt_profile_same_event(base, profile, event) : NULL;
        if (!options->gib_hour)
            return json_null();
        return pack_price(stacks, event->columns.total, same ? same->columns.total : KT_NO_COLUMN,
                          kt_profile_byte_price(profile, *options->gib_hour),
                          same ? kt_profile_byte_price(base, *options->gib_hour) : 0);
    }
    if (!options->cpu_hour || kt_profile_cpu_column(profile) == KT_NO_COLUMN)
        return json_null();

    const double each = *options->cpu_hour / KT_NS_PER_CPU_HOUR;
    return pack_price(stacks, kt_profile_cpu_column(profile),
                      base ? kt_profile_cpu_column(base) : KT_NO_COLUMN, each, each);
}

static json_t *describe_prices(const struct kt_flame_stacks *stacks)
{
    json_t *prices = json_array();

    for (uint32_t column = 0; column < kt_profile_column_count(stacks->profile); column++)
        prices = append(prices, describe_price(stacks, column));
    return prices;
}

static json_t *describe_wall(const struct kt_profile *profile)
{
    const struct kt_wall wall = kt_profile_wall(profile);

    if (wall.column == KT_NO_COLUMN)
        return json_null();
    return json_pack("{si s[iii]}", "column", (int)wall.column, "parts",
                     (int)wall.parts[KT_STATE_RUNNING], (int)wall.parts[KT_STATE_ASLEEP],
                     (int)wall.parts[KT_STATE_RUNNABLE]);
}

/* The run's slices. A diff has none, since a range of one side has no match in the other. */
static int32_t count_slices(const struct kt_flame_stacks *stacks)
{
    const struct kt_timeline *timeline = kt_profile_timeline(stacks->profile);
    const uint64_t duration = kt_profile_span(stacks->profile).duration_ns;

    if (stacks->options->diff || !kt_profile_has_times(stacks->profile) || !stacks->stacks.count ||
        timeline->blur_ns > duration / FEWEST_BARS)
        return 0;

    const uint64_t count = (duration - 1) / timeline->slice_ns + 1;
    return count > 1 && count < INT32_MAX ? (int32_t)count : 0;
}

static json_t *describe_times(const struct kt_flame_stacks *stacks)
{
    const struct kt_timeline *timeline = kt_profile_timeline(stacks->profile);

    if (!count_slices(stacks))
        return json_null();
    return json_pack("{si sf sf}", "count", count_slices(stacks), "seconds",
                     (double)timeline->slice_ns / KT_NS_PER_SECOND, "blur",
                     (double)timeline->blur_ns / (double)timeline->slice_ns);
}

/* For each ratio that was counted, each cgroup's path, CPU time and struct kt_ratio_sums. */
static json_t *describe_counted(const struct kt_cgroup_efficiencies *cgroups)
{
    const struct kt_efficiency all =
        cgroups ? kt_cgroup_efficiency(cgroups, NULL) : (struct kt_efficiency){0};
    json_t *ratios = json_array();

    for (size_t i = 0; cgroups && i < KT_EFFICIENCY_RATIOS; i++) {
        if (isnan(kt_efficiency_value(&all, i)))
            continue;
        json_t *rows = json_array();
        for (uint32_t id = 0; id < cgroups->by_id.count; id++) {
            const struct kt_efficiency *own = &cgroups->by_id.items[id];
            rows = append(rows, json_pack("[sffff]", kt_intern_bytes(&cgroups->paths, id),
                                          own->cpu_ns, own->ratios[i].numerator,
                                          own->ratios[i].denominator, own->ratios[i].counted_ns));
        }
        ratios = append(ratios, json_pack("{ss sf so}", "name", kt_efficiency_ratios[i].key,
                                          "factor", kt_efficiency_ratios[i].factor, "rows", rows));
    }
    return ratios;
}

static json_t *describe(const struct kt_flame_stacks *stacks)
{
    const struct kt_flame_options *options = stacks->options;
    json_t *cgroups = json_array();
    char caption[1024];

    for (uint32_t id = 0; id < kt_intern_count(&stacks->cgroups); id++)
        cgroups = append(cgroups, json_string(kt_intern_bytes(&stacks->cgroups, id)));
    kt_flame_caption(stacks->profile, caption, sizeof(caption));
    return json_pack("{so ss so si so sb so so so so so so sb so sb}", "title",
                     clean_string(options->title ? options->title : KT_FLAME_TITLE), "caption",
                     caption, "columns", describe_columns(stacks->profile), "weight",
                     column_number(options->view->column), "formulas",
                     describe_formulas(options->formulas), "colourByFormula",
                     options->colour_by_first_formula, "diff", describe_diff(stacks), "cgroups",
                     cgroups, "palette", describe_palette(), "prices", describe_prices(stacks),
                     "wall", describe_wall(stacks->profile), "times", describe_times(stacks),
                     "embedded", options->embedded, "counted", describe_counted(options->counted),
                     "startsWithCgroups", kt_flame_starts_with_cgroups(stacks));
}

static bool write_names(FILE *out, const struct kt_flame_stacks *stacks)
{
    const char *separator = "";

    KT_VEC_EACH (name, &stacks->names) {
        if (!write_json(out, separator,
                        json_pack("[s i s* s*]", name->text, (int)name->kind,
                                  name->module || !name->function ? name->module : "",
                                  name->function)))
            return false;
        separator = ",";
    }
    return true;
}

/* A comma and a number. A large profile has tens of millions, too many for fprintf. */
static void write_whole(FILE *out, uint64_t number)
{
    char text[24], *start = text + sizeof(text);

    do
        *--start = (char)('0' + number % 10);
    while (number /= 10);
    *--start = ',';
    fwrite_unlocked(start, 1, text + sizeof(text) - start, out);
}

static void write_amount(FILE *out, double amount)
{
    if (amount < 0x1p53 && amount == floor(amount)) {
        write_whole(out, (uint64_t)amount);
        return;
    }
    const locale_t before = uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
    fprintf(out, ",%.15g", fmin(amount, DBL_MAX / 2));
    uselocale(before);
}

static bool repeats(const struct kt_flame_stacks *stacks, size_t index)
{
    const struct kt_flame_stack *stack = &stacks->stacks.items[index];

    return stack->depth == stack[-1].depth && stack->cgroup == stack[-1].cgroup &&
           kt_flame_stacks_shared(stacks, index) == stack->depth;
}

/* Where the stacks that are equal to this one end. */
static size_t end_of_repeats(const struct kt_flame_stacks *stacks, size_t first)
{
    size_t end = first + 1;

    while (end < stacks->stacks.count && repeats(stacks, end))
        end++;
    return end;
}

static void write_sums(FILE *out, const struct kt_flame_stacks *stacks, size_t first, size_t end)
{
    const struct kt_diff *diff = stacks->options->diff;

    for (unsigned in_base = 0; in_base <= (diff != NULL); in_base++) {
        const size_t count = kt_profile_column_count(in_base ? diff->base : stacks->profile);
        for (size_t column = 0; column < count; column++) {
            double sum = 0;
            for (size_t i = first; i < end; i++)
                if (stacks->stacks.items[i].in_base == in_base)
                    sum += stacks->stacks.items[i].values[column];
            write_amount(out, sum);
        }
    }
}

/* Each distinct stack: frames shared with the last, frames added, their names, cgroup, values. */
static void write_stacks(FILE *out, const struct kt_flame_stacks *stacks)
{
    for (size_t first = 0, end; first < stacks->stacks.count; first = end) {
        const struct kt_flame_stack *stack = &stacks->stacks.items[first];
        const size_t shared = kt_flame_stacks_shared(stacks, first);

        end = end_of_repeats(stacks, first);
        if (first)
            write_whole(out, shared);
        else
            fputc('0', out);
        write_whole(out, stack->depth - shared);
        for (size_t i = shared; i < stack->depth; i++)
            write_whole(out, stacks->frames.items[stack->start + i]);
        write_whole(out, stack->cgroup);
        write_sums(out, stacks, first, end);
    }
}

/* The moments of one distinct stack, in slices from the run's start. */
struct gathered {
    const struct kt_profile *profile;
    struct kt_wall wall;
    struct kt_timeless timeless;
    int32_t slice_count;
    KT_VEC(struct kt_moment) moments;
    double last_amounts[2 * KT_PROFILE_MAX_EVENTS]; /* as last written, for any stack */
};

static void gathered_free(struct gathered *gathered)
{
    kt_vec_free(&gathered->moments);
}

static int gather_moment(void *context, struct kt_value value, struct kt_span when,
                         struct kt_error *err)
{
    struct gathered *gathered = context;
    const struct kt_timeline *timeline = kt_profile_timeline(gathered->profile);
    const int64_t zero =
        kt_timeline_nearest(timeline, kt_profile_span(gathered->profile).start_unix_ns);
    const int64_t from = kt_timeline_nearest(timeline, when.start_unix_ns) - zero;
    const int64_t until =
        kt_timeline_nearest(timeline, when.start_unix_ns + when.duration_ns) - zero;
    const int32_t first = (int32_t)KT_MIN(KT_MAX(from, 0), gathered->slice_count - 1);
    const int32_t end = (int32_t)KT_MIN(KT_MAX(until, first + 1), gathered->slice_count);

    return kt_vec_push(&gathered->moments,
                       (struct kt_moment){first, end, value.column, value.amount})
               ? 0
               : kt_fail_memory(err);
}

/*
 * For each set of slices: the gap since the last set's start; twice its length, plus 1 if amounts
 * follow; and the amounts, unless they are those that were last written.
 */
static void write_groups(FILE *out, struct gathered *gathered, const struct kt_moments *moments)
{
    const size_t width = kt_profile_column_count(gathered->profile);
    double amounts[2 * KT_PROFILE_MAX_EVENTS];
    int32_t last_first = 0;

    for (uint32_t at = 0, end; at < moments->count; at = end) {
        const struct kt_moment *group = &moments->items[at];
        bool are_new = false;

        memset(amounts, 0, width * sizeof(*amounts));
        for (end = kt_moments_group_end(moments, at); at < end; at++)
            amounts[moments->items[at].column] = moments->items[at].amount;
        for (size_t i = 0; gathered->wall.column != KT_NO_COLUMN && i < KT_STATE_COUNT; i++)
            amounts[gathered->wall.column] += amounts[gathered->wall.parts[i]];
        for (size_t i = 0; i < width; i++) {
            are_new |= amounts[i] != gathered->last_amounts[i];
            gathered->last_amounts[i] = amounts[i];
        }
        write_whole(out, (uint64_t)(group->first - last_first));
        write_whole(out, 2 * (uint64_t)(group->end - group->first) + are_new);
        for (size_t i = 0; are_new && i < width; i++)
            write_amount(out, amounts[i]);
        last_first = group->first;
    }
}

/* Each distinct stack: its number of groups, and then those. */
static int write_moments(FILE *out, const struct kt_flame_stacks *stacks, struct kt_error *err)
{
    KT_CLEANUP(gathered_free)
    struct gathered gathered = {stacks->profile, kt_profile_wall(stacks->profile),
                                .timeless = kt_profile_timeless(stacks->profile),
                                .slice_count = count_slices(stacks)};

    for (size_t first = 0, end; gathered.slice_count && first < stacks->stacks.count; first = end) {
        size_t groups = 0;

        gathered.moments.count = 0;
        end = end_of_repeats(stacks, first);
        for (size_t i = first; i < end; i++)
            if (kt_profile_visit_amounts(stacks->profile, stacks->stacks.items[i].row,
                                         &gathered.timeless, gather_moment, &gathered, err))
                return -1;

        struct kt_moments moments = {gathered.moments.items,
                                     .count = (uint32_t)gathered.moments.count};
        kt_moments_compact(&moments);
        for (uint32_t at = 0; at < moments.count; at = kt_moments_group_end(&moments, at))
            groups++;
        fprintf(out, "%s%zu", first ? "," : "", groups);
        write_groups(out, &gathered, &moments);
    }
    return 0;
}

int kt_flame_write_data(FILE *out, const struct kt_flame_stacks *stacks, struct kt_error *err)
{
    if (!write_json(out, "{\"about\":", describe(stacks)))
        return kt_fail_memory(err);
    fputs(",\n\"names\":[", out);
    if (!write_names(out, stacks))
        return kt_fail_memory(err);
    fputs("],\n\"stacks\":[", out);
    write_stacks(out, stacks);
    fputs("],\n\"moments\":[", out);
    if (write_moments(out, stacks, err))
        return -1;
    fputs("]}", out);
    return 0;
}
