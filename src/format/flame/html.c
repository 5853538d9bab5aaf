/* Writes the page: its markup, style and scripts, and the profile as JSON for model.js. */
#include <float.h>
#include <jansson.h>
#include <locale.h>
#include <math.h>
#include <string.h>

#include "base/embed.h"
#include "base/text.h"
#include "format/flame/stacks.h"

KT_EMBED(kt_flame_markup, "src/format/flame/page.html");
KT_EMBED(kt_flame_style, "src/format/flame/page.css");
KT_EMBED(kt_flame_model_script, "src/format/flame/model.js");
KT_EMBED(kt_flame_ratio_script, "src/format/flame/ratio.js");
KT_EMBED(kt_flame_colour_script, "src/format/flame/colour.js");
KT_EMBED(kt_flame_graph_script, "src/format/flame/graph.js");
KT_EMBED(kt_flame_detail_script, "src/format/flame/detail.js");
KT_EMBED(kt_flame_page_script, "src/format/flame/page.js");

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

    return json_pack("{ss ss si si sf sf sf}", "event", event->name, "unit",
                     kt_profile_column_unit(profile, column), "samples",
                     column_number(event->columns.samples), "evidence",
                     column_number(event->evidence), "period", (double)event->period, "counted",
                     kt_counted_share(event), "clumping", kt_clumping(event));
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
    json_t *kinds = json_array(), *scale = json_array();

    for (size_t i = 0; i < KT_FLAME_KIND_COUNT; i++)
        kinds = append(kinds, json_pack("{ss si sb}", "name", kt_flame_kinds[i].name, "colour",
                                        (int)kt_flame_kinds[i].colour, "isKey", i == KT_FLAME_KEY));
    for (size_t i = 0; i < KT_FLAME_SCALE_STEPS; i++)
        scale = append(scale, json_integer(kt_flame_scale[i]));
    return json_pack("{so so si sf sf sf sf}", "kinds", kinds, "scale", scale, "unsure",
                     KT_FLAME_UNSURE_COLOUR, "changeReach", KT_FLAME_CHANGE_REACH, "leastReach",
                     KT_FLAME_LEAST_REACH, "mostReach", KT_FLAME_MOST_REACH, "tellingShare",
                     KT_FLAME_TELLING_SHARE);
}

static json_t *describe_diff(const struct kt_profile *profile, const struct kt_diff *diff)
{
    char summary[256];

    if (!diff)
        return json_null();
    kt_diff_describe(diff, profile, summary, sizeof(summary));
    return json_pack("{ss sb sb so}", "unit", kt_profile_column_unit(profile, diff->after_column),
                     "perSecond", diff->per_second, "byAmount", diff->unit_is_known, "summary",
                     clean_string(summary));
}

static json_t *describe(const struct kt_flame_stacks *stacks)
{
    const struct kt_flame_options *options = stacks->options;
    json_t *cgroups = json_array();
    char caption[1024];

    for (uint32_t id = 0; id < kt_intern_count(&stacks->cgroups); id++)
        cgroups = append(cgroups, json_string(kt_intern_bytes(&stacks->cgroups, id)));
    kt_flame_caption(stacks->profile, caption, sizeof(caption));
    return json_pack("{so ss so si so sb so so so}", "title",
                     clean_string(options->title ? options->title : KT_FLAME_TITLE), "caption",
                     caption, "columns", describe_columns(stacks->profile), "weight",
                     column_number(options->view->column), "formulas",
                     describe_formulas(options->formulas), "colourByFormula",
                     options->colour_by_first_formula, "diff",
                     describe_diff(stacks->profile, options->diff), "cgroups", cgroups, "palette",
                     describe_palette());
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

/* Each distinct stack: frames shared with the last, frames added, their names, cgroup, values. */
static void write_stacks(FILE *out, const struct kt_flame_stacks *stacks, double *sums)
{
    for (size_t first = 0, end; first < stacks->stacks.count; first = end) {
        const struct kt_flame_stack *stack = &stacks->stacks.items[first];
        const size_t shared = kt_flame_stacks_shared(stacks, first);

        for (end = first + 1; end < stacks->stacks.count && repeats(stacks, end);)
            end++;
        if (first)
            write_whole(out, shared);
        else
            fputc('0', out);
        write_whole(out, stack->depth - shared);
        for (size_t i = shared; i < stack->depth; i++)
            write_whole(out, stacks->frames.items[stack->start + i]);
        write_whole(out, stack->cgroup);
        kt_flame_stacks_sum(stacks, first, end, sums);
        for (size_t column = 0; column < stacks->column_count; column++)
            write_amount(out, sums[column]);
    }
}

static bool write_profile(FILE *out, const struct kt_flame_stacks *stacks)
{
    KT_AUTO_FREE double *sums = calloc(stacks->column_count + 1, sizeof(*sums));

    if (!sums || !write_json(out, "{\"about\":", describe(stacks)))
        return false;
    fputs(",\n\"names\":[", out);
    if (!write_names(out, stacks))
        return false;
    fputs("],\n\"stacks\":[", out);
    write_stacks(out, stacks, sums);
    fputs("]}", out);
    return true;
}

int kt_flame_write_html(FILE *out, const struct kt_profile *profile,
                        const struct kt_flame_options *options, struct kt_error *err)
{
    KT_CLEANUP(kt_flame_stacks_free) struct kt_flame_stacks stacks = {0};
    const char *head_end = strstr(kt_flame_markup, "</head>");
    const char *body_end = strstr(kt_flame_markup, "</body>");

    if (kt_flame_stacks_build(&stacks, profile, options, err))
        return -1;
    fprintf(out, "%.*s<style>\n%s</style>\n%.*s", (int)(head_end - kt_flame_markup),
            kt_flame_markup, kt_flame_style, (int)(body_end - head_end), head_end);
    fputs("<script type=\"application/json\" id=\"profile\">", out);
    if (!write_profile(out, &stacks))
        return kt_fail_memory(err);
    fprintf(out, "</script>\n<script>\n%s%s%s%s%s%s</script>\n%s", kt_flame_model_script,
            kt_flame_ratio_script, kt_flame_colour_script, kt_flame_graph_script,
            kt_flame_detail_script, kt_flame_page_script, body_end);
    return 0;
}
