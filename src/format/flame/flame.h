/* Flame graphs: an interactive page that needs no other file, and a static picture. */
#ifndef KT_FORMAT_FLAME_FLAME_H
#define KT_FORMAT_FLAME_FLAME_H

#include <stdio.h>

#include "metric/efficiency.h"
#include "profile/diff.h"
#include "profile/formula.h"

/* All pointers are borrowed, and all but `view` may be NULL. */
struct kt_flame_options {
    const struct kt_view *view;
    const struct kt_formula_list *formulas; /* the ratios to offer */
    bool colour_by_first_formula;
    const struct kt_diff *diff; /* colours by change, unless a formula is asked for */
    const char *title;
    const struct kt_cgroup_efficiencies *counted; /* ratios known for cgroups, not for functions */
    /* For the page only. */
    const double *cpu_hour; /* prices each function, if the profile has a CPU clock */
    const double *gib_hour; /* and a level, while that is the width, over the profile's span */
    const char *currency;
    bool embedded; /* in another page, which gives the title, the theme and the history */
};

/* The caller checks the stream for errors. */
int kt_flame_write_html(FILE *out, const struct kt_profile *profile,
                        const struct kt_flame_options *options, struct kt_error *err);
int kt_flame_write_svg(FILE *out, const struct kt_profile *profile,
                       const struct kt_flame_options *options, struct kt_error *err);

#endif
