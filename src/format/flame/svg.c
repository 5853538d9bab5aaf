/* Writes the static picture. It has no script, so it shows in a README, a ticket or a slide. */
#include <locale.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "format/flame/stacks.h"

/* In pixels. */
enum {
    WIDTH = 1200,
    MARGIN = 12,
    GRAPH_WIDTH = WIDTH - 2 * MARGIN,
    HEADER = 58,
    FOOTER = 44,
    ROW = 17,
};
#define LETTER 6.7
#define NARROWEST (GRAPH_WIDTH / 1000.0)

enum colouring {
    BY_KIND,
    BY_STATE,
    BY_RATIO,
    BY_CHANGE,
    BY_SHARE_CHANGE,
};

/* A frame, and the stacks that pass through it. */
struct box {
    const struct kt_flame_name *name;
    size_t first, end, depth;
    double start, weight;
    double compared[KT_DIFF_COLUMN_COUNT];
    double states[KT_STATE_COUNT];
    struct kt_estimate ratio;
};

struct picture {
    FILE *out;
    struct kt_flame_stacks stacks;
    KT_VEC(struct box) boxes; /* the root is the last */
    double *sums;
    const struct kt_formula *formula;
    enum colouring colouring;
    uint32_t column;
    struct kt_wall wall;
    double total, reach;
    size_t rows;
};

static void picture_free(struct picture *picture)
{
    kt_flame_stacks_free(&picture->stacks);
    kt_vec_free(&picture->boxes);
    free(picture->sums);
}

static double pixels(const struct picture *picture, double weight)
{
    return weight / picture->total * GRAPH_WIDTH;
}

static bool close_box(struct picture *picture, struct box box, size_t end, double position)
{
    box.end = end;
    box.weight = position - box.start;
    if (pixels(picture, box.weight) < NARROWEST)
        return true;
    kt_flame_stacks_sum(&picture->stacks, box.first, end, picture->sums);
    box.weight = picture->sums[picture->column];
    if (picture->stacks.options->diff)
        memcpy(box.compared, picture->sums + kt_profile_column_count(picture->stacks.profile),
               sizeof(box.compared));
    for (size_t i = 0; picture->colouring == BY_STATE && i < KT_STATE_COUNT; i++)
        box.states[i] = picture->sums[picture->wall.parts[i]];
    if (picture->formula)
        box.ratio = kt_formula_estimate(picture->formula, picture->sums);
    picture->rows = KT_MAX(picture->rows, box.depth + 1);
    return kt_vec_push(&picture->boxes, box);
}

static bool lay_out(struct picture *picture)
{
    static const struct kt_flame_name root = {"all", .kind = KT_FLAME_KEY};
    const struct kt_flame_stacks *stacks = &picture->stacks;
    KT_AUTO_FREE struct box *open = calloc(stacks->max_depth + 1, sizeof(*open));
    size_t depth = 0;
    double position = 0;

    if (!open)
        return false;
    open[0].name = &root;
    for (size_t i = 0; i < stacks->stacks.count; i++) {
        const struct kt_flame_stack *stack = &stacks->stacks.items[i];
        for (const size_t shared = kt_flame_stacks_shared(stacks, i); depth > shared; depth--)
            if (!close_box(picture, open[depth], i, position))
                return false;
        for (; depth < stack->depth; depth++)
            open[depth + 1] =
                (struct box){&stacks->names.items[stacks->frames.items[stack->start + depth]],
                             .first = i, .depth = depth + 1, .start = position};
        if (!stack->in_base)
            position += stack->values[picture->column];
    }
    for (depth++; depth--;)
        if (!close_box(picture, open[depth], stacks->stacks.count, position))
            return false;
    return true;
}

static double reference_ratio(const struct picture *picture)
{
    return picture->boxes.items[picture->boxes.count - 1].ratio.value;
}

/* As palette.h defines it; NaN where the ratio cannot be trusted. */
static double contrast_of(const struct picture *picture, const struct box *box)
{
    const bool by_ratio = picture->colouring == BY_RATIO;
    const bool by_share = picture->colouring == BY_SHARE_CHANGE;
    const double value = by_ratio   ? box->ratio.value
                         : by_share ? box->weight
                                    : box->compared[KT_DIFF_AFTER];
    const double reference = by_ratio
                                 ? reference_ratio(picture)
                                 : box->compared[by_share ? KT_DIFF_SCALED_BASE : KT_DIFF_BEFORE];

    if (by_ratio && !box->ratio.reliable)
        return NAN;
    return value == reference ? 0 : (value - reference) / (fabs(value) + fabs(reference));
}

static double find_reach(const struct picture *picture)
{
    double reach = KT_FLAME_LEAST_REACH;

    if (picture->colouring != BY_RATIO)
        return KT_FLAME_CHANGE_REACH;
    KT_VEC_EACH (box, &picture->boxes)
        if (box->weight >= picture->total * KT_FLAME_TELLING_SHARE)
            reach = fmax(reach, fabs(contrast_of(picture, box)));
    return fmin(reach, KT_FLAME_MOST_REACH);
}

static uint32_t colour_of(const struct picture *picture, const struct box *box)
{
    if (picture->colouring == BY_KIND)
        return kt_flame_kinds[box->name->kind].colour;

    const double contrast = contrast_of(picture, box) / picture->reach;
    if (isnan(contrast))
        return KT_FLAME_UNSURE_COLOUR;
    return kt_flame_scale[lround((fmin(fmax(contrast, -1), 1) + 1) / 2 *
                                 (KT_FLAME_SCALE_STEPS - 1))];
}

/* Writes valid UTF-8 as XML text, cut to about `room` letters. */
static void write_text(FILE *out, const char *text, size_t room)
{
    static const char *const entities[] = {['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;"};

    for (size_t used = 0, size; *text; text += size) {
        const unsigned char lead = *text;
        size = lead < 0x80 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
        used += size > 2 ? 2 : 1;
        if (used > room || (used == room && text[size])) {
            fputs("…", out);
            return;
        }
        if (lead < KT_COUNT_OF(entities) && entities[lead])
            fputs(entities[lead], out);
        else
            fwrite(text, 1, size, out);
    }
}

/* For what the user typed, which unlike the profile's strings has not been cleaned. */
static void write_raw_text(FILE *out, const char *text, size_t room)
{
    char copy[1024];

    snprintf(copy, sizeof(copy), "%s", text);
    kt_clean_text(copy);
    write_text(out, copy, room);
}

static void write_amount(const struct picture *picture, uint32_t column, double amount)
{
    const char *unit = kt_profile_column_unit(picture->stacks.profile, column);

    if (!strcmp(unit, "nanoseconds")) {
        fprintf(picture->out, "%.4g s", amount / KT_NS_PER_SECOND);
        return;
    }
    if (!strcmp(unit, "bytes") && amount >= 0x1p20) {
        fprintf(picture->out, "%.1f MiB", amount / 0x1p20);
        return;
    }
    fprintf(picture->out, "%.12g ", amount);
    write_text(picture->out, strcmp(unit, "count") ? unit : "events", SIZE_MAX);
}

/* What was counted in one cgroup, or with NULL in all. */
static void write_counted(const struct picture *picture, const char *cgroup)
{
    const struct kt_cgroup_efficiencies *all = picture->stacks.options->counted;
    const struct kt_efficiency own =
        all ? kt_cgroup_efficiency(all, cgroup) : (struct kt_efficiency){0};
    const double counted = kt_efficiency_counted_pct(&own);

    for (size_t i = 0; i < KT_EFFICIENCY_RATIOS; i++)
        if (!isnan(kt_efficiency_value(&own, i)))
            fprintf(picture->out, ", %s %.3g", kt_efficiency_ratios[i].key,
                    kt_efficiency_value(&own, i));
    if (counted < 99.5)
        fprintf(picture->out, " from %.2g%% of the CPU time", counted);
}

static void write_tooltip(const struct picture *picture, const struct box *box)
{
    const struct kt_diff *diff = picture->stacks.options->diff;
    FILE *out = picture->out;

    fputs("<title>", out);
    write_text(out, box->name->text, SIZE_MAX);
    fputs(" (", out);
    write_amount(picture, picture->column, box->weight);
    fprintf(out, ", %.2f%%", box->weight / picture->total * 100);
    for (size_t i = 0; i < KT_STATE_COUNT; i++)
        if (box->states[i] > 0)
            fprintf(out, ", %.0f%% of it %s", box->states[i] / box->weight * 100,
                    kt_flame_states[i].name);
    if (diff) {
        fprintf(out, ", %+.2f points, from ",
                (box->weight - box->compared[KT_DIFF_SCALED_BASE]) / picture->total * 100);
        write_amount(picture, diff->after_column, box->compared[KT_DIFF_BEFORE]);
        fputs(" to ", out);
        write_amount(picture, diff->after_column, box->compared[KT_DIFF_AFTER]);
        fputs(diff->per_second ? " a second" : "", out);
    }
    if (picture->formula && !isnan(box->ratio.value)) {
        fputs(", ", out);
        write_raw_text(out, picture->formula->name, SIZE_MAX);
        fprintf(out, " %.3g", box->ratio.value);
        write_raw_text(out, picture->formula->unit, SIZE_MAX);
        fputs(box->ratio.scaled ? " scaled" : "", out);
        fputs(box->ratio.reliable ? "" : " from too few samples", out);
    }
    if (!box->depth)
        write_counted(picture, NULL);
    else if (box->depth == 1 && kt_flame_starts_with_cgroups(&picture->stacks))
        write_counted(picture, strcmp(box->name->text, "/") ? box->name->text : "");
    fputs(")</title>", out);
}

static void write_rectangle(FILE *out, double x, size_t y, double width, uint32_t colour)
{
    fprintf(out, "<rect x=\"%.1f\" y=\"%zu\" width=\"%.1f\" height=\"%d\" fill=\"#%06x\"/>", x, y,
            width, ROW - 1, colour);
}

static void fill_box(const struct picture *picture, const struct box *box, double x, size_t y,
                     double width)
{
    if (picture->colouring != BY_STATE)
        write_rectangle(picture->out, x, y, width, colour_of(picture, box));
    for (size_t i = 0; i < KT_STATE_COUNT; i++) {
        const double part = width * box->states[i] / box->weight;
        if (part > 0)
            write_rectangle(picture->out, x, y, part, kt_flame_states[i].colour);
        x += part;
    }
}

static void write_box(const struct picture *picture, const struct box *box)
{
    const double x = MARGIN + pixels(picture, box->start), width = pixels(picture, box->weight);
    const size_t y = HEADER + (picture->rows - 1 - box->depth) * ROW;
    const double room = (width - 6) / LETTER;

    fputs("<g>", picture->out);
    write_tooltip(picture, box);
    fill_box(picture, box, x, y, width > 2 ? width - 0.7 : width);
    if (room >= 3) {
        fprintf(picture->out, "<text x=\"%.1f\" y=\"%zu\">", x + 3, y + ROW - 5);
        write_text(picture->out, box->name->text, (size_t)room);
        fputs("</text>", picture->out);
    }
    fputs("</g>\n", picture->out);
}

/* The legend is written from left to right; each part returns where the next one starts. */
static double write_swatch(const struct picture *picture, double x, uint32_t colour)
{
    fprintf(picture->out, "<rect x=\"%.0f\" width=\"14\" height=\"12\" fill=\"#%06x\"/>", x,
            colour);
    return x + 14;
}

static double write_label(const struct picture *picture, double x, const char *text)
{
    fprintf(picture->out, "<text class=\"ink\" x=\"%.0f\" y=\"10\">", x + LETTER);
    write_raw_text(picture->out, text, SIZE_MAX);
    fputs("</text>", picture->out);
    return x + (double)(strlen(text) + 2) * LETTER;
}

static double write_entry(const struct picture *picture, double x, struct kt_flame_swatch swatch)
{
    return LETTER + write_label(picture, write_swatch(picture, x, swatch.colour), swatch.name);
}

static void write_state_legend(const struct picture *picture)
{
    double x = 0;

    for (size_t i = 0; i < KT_STATE_COUNT; i++)
        x = write_entry(picture, x, kt_flame_states[i]);
}

static void write_kind_legend(const struct picture *picture)
{
    bool present[KT_FLAME_KIND_COUNT] = {false};
    double x = 0;

    KT_VEC_EACH (box, &picture->boxes)
        present[box->name->kind] = true;
    for (size_t kind = 0; kind < KT_FLAME_KIND_COUNT; kind++)
        if (present[kind])
            x = write_entry(picture, x, kt_flame_kinds[kind]);
}

static void write_scale_legend(const struct picture *picture)
{
    const bool by_ratio = picture->colouring == BY_RATIO;
    const double factor = (1 + picture->reach) / (1 - picture->reach);
    const double middle = by_ratio ? reference_ratio(picture) : 1;
    const char *unit = by_ratio ? picture->formula->unit : "x";
    char text[256];

    snprintf(text, sizeof(text), "%.100s: %.3g%.40s",
             by_ratio                          ? picture->formula->name
             : picture->colouring == BY_CHANGE ? "amount against the base"
                                               : "share against the base",
             fmin(middle / factor, middle * factor), unit);
    double x = write_label(picture, -LETTER, text);
    for (size_t i = 0; i < KT_FLAME_SCALE_STEPS; i++)
        x = write_swatch(picture, x, kt_flame_scale[i]);
    snprintf(text, sizeof(text), "%.3g%.40s", fmax(middle / factor, middle * factor), unit);
    x = write_label(picture, x, text);
    if (by_ratio) {
        snprintf(text, sizeof(text), "(overall %.3g%.40s)", middle, unit);
        x = write_label(picture, x, text);
        write_label(picture, write_swatch(picture, x, KT_FLAME_UNSURE_COLOUR), "too few samples");
    }
}

static void write_heading(const struct picture *picture)
{
    const char *title = picture->stacks.options->title;
    const struct kt_profile *profile = picture->stacks.profile;
    FILE *out = picture->out;
    char caption[1024];

    fprintf(out, "<text class=\"ink\" x=\"%d\" y=\"26\" font-size=\"16\" font-weight=\"bold\">",
            MARGIN);
    write_raw_text(out, title ? title : KT_FLAME_TITLE, 120);
    fprintf(out, "</text>\n<text class=\"ink\" x=\"%d\" y=\"44\">", MARGIN);
    if (picture->boxes.count) {
        write_text(out, kt_profile_column_event(profile, picture->column)->name, SIZE_MAX);
        fputs(": ", out);
        write_amount(picture, picture->column, picture->total);
        write_counted(picture, NULL);
    } else {
        fputs("No samples", out);
    }
    kt_flame_caption(profile, caption, sizeof(caption));
    fputs(*caption ? "; " : "", out);
    write_text(out, caption, 140);
    fputs("</text>\n", out);
}

static void write_picture(const struct picture *picture)
{
    const size_t height = HEADER + picture->rows * ROW + FOOTER;
    FILE *out = picture->out;

    fprintf(out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" "
            "viewBox=\"0 0 %d %zu\" font-family=\"monospace\" font-size=\"11\">\n"
            "<style>@media (prefers-color-scheme: dark) "
            "{ .paper { fill: #16181d } .ink { fill: #e4e6ea } }</style>\n"
            "<rect class=\"paper\" width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
            WIDTH, height, WIDTH, height);
    write_heading(picture);
    KT_VEC_EACH (box, &picture->boxes)
        write_box(picture, box);
    fprintf(out, "<g transform=\"translate(%d %zu)\">", MARGIN, height - FOOTER + 16);
    if (picture->colouring == BY_KIND)
        write_kind_legend(picture);
    else if (picture->colouring == BY_STATE)
        write_state_legend(picture);
    else
        write_scale_legend(picture);
    fputs("</g>\n</svg>\n", out);
}

int kt_flame_write_svg(FILE *out, const struct kt_profile *profile,
                       const struct kt_flame_options *options, struct kt_error *err)
{
    KT_CLEANUP(picture_free)
    struct picture picture = {out, .column = options->view->column,
                              .wall = kt_profile_wall(profile)};

    if (kt_flame_stacks_build(&picture.stacks, profile, options, err))
        return -1;
    if (picture.column != KT_NO_COLUMN)
        picture.total = kt_profile_totals(profile)[picture.column];
    if (picture.total > 0) {
        if (options->colour_by_first_formula && options->formulas &&
            options->formulas->formulas.count)
            picture.formula = options->formulas->formulas.items;
        if (picture.formula)
            picture.colouring = BY_RATIO;
        else if (options->diff)
            picture.colouring = options->diff->unit_is_known ? BY_CHANGE : BY_SHARE_CHANGE;
        else if (picture.column == picture.wall.column)
            picture.colouring = BY_STATE;
        picture.sums = calloc(picture.stacks.column_count, sizeof(*picture.sums));
        if (!picture.sums || !lay_out(&picture))
            return kt_fail_memory(err);
        picture.reach = find_reach(&picture);
    }

    const locale_t before = uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
    write_picture(&picture);
    uselocale(before);
    return 0;
}
