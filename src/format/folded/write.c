/*
 * Writes folded stacks. Interpreted frames keep their lines, but lines move between a base and a
 * profile. So in a diff, the base's weight in a chain of functions is shared out over the profile's
 * stacks in that chain.
 */
#include "format/folded.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "profile/identity.h"

struct line {
    const char *stack;
    double weight, base_weight;
    uint32_t chain;
};

struct folder {
    KT_VEC(char) text;
    struct kt_intern stacks;
    KT_VEC(struct line) lines; /* by stack */
    /* Only for a diff. */
    struct kt_identities identities;
    struct kt_intern chains;  /* stacks with no lines */
    KT_VEC(struct line) sums; /* by chain */
};

static void folder_free(struct folder *folder)
{
    kt_vec_free(&folder->text);
    kt_intern_free(&folder->stacks);
    kt_vec_free(&folder->lines);
    kt_identities_free(&folder->identities);
    kt_intern_free(&folder->chains);
    kt_vec_free(&folder->sums);
}

static bool append(struct folder *folder, const char *name)
{
    const size_t length = strlen(name);

    if (!kt_vec_reserve(&folder->text, folder->text.count + length + 2))
        return false;
    if (folder->text.count)
        folder->text.items[folder->text.count++] = ';';
    for (size_t i = 0; i < length; i++)
        folder->text.items[folder->text.count++] = name[i] == ';' ? ':' : name[i];
    folder->text.items[folder->text.count] = '\0';
    return true;
}

/* A lone name that is blank, or that starts like a comment, would not be read as a stack. */
static bool is_unreadable(const struct folder *folder)
{
    if (!folder->text.count)
        return true;

    const char *start = folder->text.items + kt_bom_length(folder->text.items);
    start += strspn(start, " ");
    return !*start || (*start == '#' && (!start[1] || start[1] == ' ') && !strchr(start, ';'));
}

/* Leaves the row's stack in `text`. With `of_frame`, interpreted frames go without their lines. */
static bool spell(struct folder *folder, const struct kt_profile *profile,
                  const struct kt_view *view, const struct kt_row *row, const uint32_t *of_frame)
{
    folder->text.count = 0;
    for (size_t i = 0; i < view->key_count; i++) {
        const char *key = kt_view_key(view, row, i);
        if (key && !append(folder, key))
            return false;
    }
    for (size_t i = 0; i < row->depth; i++) {
        const struct kt_identity *function =
            of_frame ? &folder->identities.functions.items[of_frame[row->frames[i]]] : NULL;
        if (!append(folder, function && function->interpreted
                                ? function->name
                                : kt_profile_frame_name(profile, row->frames[i])))
            return false;
    }
    return !is_unreadable(folder) || append(folder, "[unknown]");
}

static bool fold_row(struct folder *folder, const struct kt_profile *profile,
                     const struct kt_view *view, const struct kt_row *row, bool is_base)
{
    const uint32_t *of_frame = folder->identities.of_frame[is_base];
    const double weight = row->values[view->column];
    uint32_t id, chain = 0;

    if (of_frame) {
        if (!spell(folder, profile, view, row, of_frame) ||
            kt_intern_add(&folder->chains, folder->text.items, folder->text.count, &chain) < 0 ||
            (chain == folder->sums.count && !kt_vec_push(&folder->sums, (struct line){0})))
            return false;

        struct line *sum = &folder->sums.items[chain];
        *(is_base ? &sum->base_weight : &sum->weight) += weight;
        if (is_base && sum->weight > 0)
            return true;
    }
    if (!spell(folder, profile, view, row, NULL) ||
        kt_intern_add(&folder->stacks, folder->text.items, folder->text.count, &id) < 0 ||
        (id == folder->lines.count &&
         !kt_vec_push(&folder->lines,
                      (struct line){kt_intern_bytes(&folder->stacks, id), .chain = chain})))
        return false;
    *(is_base ? &folder->lines.items[id].base_weight : &folder->lines.items[id].weight) += weight;
    return true;
}

static bool fold(struct folder *folder, const struct kt_profile *profile,
                 const struct kt_view *view, bool is_base)
{
    for (size_t i = 0; i < kt_profile_row_count(profile); i++) {
        const struct kt_row row = kt_profile_row(profile, i);
        if (row.values[view->column] > 0 && !fold_row(folder, profile, view, &row, is_base))
            return false;
    }
    return true;
}

static double base_weight_of(const struct folder *folder, const struct line *line)
{
    const struct line *sum = &folder->sums.items[line->chain];

    return line->base_weight +
           (line->weight > 0 ? sum->base_weight * (line->weight / sum->weight) : 0);
}

static int compare_lines(const void *left, const void *right)
{
    return strcmp(((const struct line *)left)->stack, ((const struct line *)right)->stack);
}

/* flamegraph.pl takes such a number for the first count of a differential line. */
static bool ends_in_number(const char *stack)
{
    const char *space = strrchr(stack, ' ');

    return space && space[1] && !space[1 + strspn(space + 1, KT_DIGITS ".")];
}

/* With a point in every locale, and no exponent, which other tools would not read. */
static void print_weight(FILE *out, double weight)
{
    const double whole = floor(weight + 0.5e-9);
    long fraction = weight < 1e15 ? lround(fmax(weight - whole, 0) * 1e9) : 0;
    int digits = 9;

    /* A double holds 15 digits; any after them are the noise of adding fractions. */
    for (long limit = 1000000; digits && whole >= (double)limit; limit *= 10, digits--)
        fraction = (fraction + 5) / 10;
    for (; digits && fraction % 10 == 0; digits--)
        fraction /= 10;
    fprintf(out, "%.0f", whole + (digits ? 0 : (double)fraction));
    if (digits)
        fprintf(out, ".%0*ld", digits, fraction);
}

int kt_folded_write_diff(FILE *out, const struct kt_profile *profile, const struct kt_view *view,
                         const struct kt_diff *diff, struct kt_error *err)
{
    KT_CLEANUP(folder_free) struct folder folder = {0};

    if (diff && kt_identities_build(&folder.identities, profile, diff->base, err))
        return -1;
    if (!fold(&folder, profile, view, false) ||
        (diff && !fold(&folder, diff->base, &diff->view, true)))
        return kt_fail_memory(err);
    if (folder.lines.count)
        qsort(folder.lines.items, folder.lines.count, sizeof(struct line), compare_lines);
    KT_VEC_EACH (line, &folder.lines) {
        fputs(line->stack, out);
        fputs(ends_in_number(line->stack) ? "  " : " ", out);
        if (diff) {
            print_weight(out, base_weight_of(&folder, line) * diff->scale);
            fputc(' ', out);
        }
        print_weight(out, line->weight);
        fputc('\n', out);
    }
    return 0;
}

int kt_folded_write(FILE *out, const struct kt_profile *profile, const struct kt_view *view,
                    struct kt_error *err)
{
    return kt_folded_write_diff(out, profile, view, NULL, err);
}
