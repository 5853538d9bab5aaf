/* The formula languages of perf and LIKWID. */
#include <math.h>

#include "metric/expr.h"
#include "metric/postfix.h"
#include "metric_support.h"

static struct kt_metric_value value_of(const struct kt_metrics *metrics, size_t index)
{
    static const char *const texts[] = {"a",           "b",         "zero",   "page-faults",
                                        "cpu/x,y=1/k", "user_time", "A:PMC0", "B:PMC1:EDGEDETECT",
                                        "2nd",         "chip0"};
    static const double values[] = {6, 3, 0, 7, 11, 5e8, 6, 3, 13, 17};
    struct kt_event_name names[KT_COUNT_OF(texts)];
    struct kt_metric_value value;

    for (size_t i = 0; i < KT_COUNT_OF(texts); i++)
        kt_event_name_read(&names[i], texts[i]);
    kt_metrics_evaluate_named(metrics, index, names, values, KT_COUNT_OF(values), 2, &value);
    return value;
}

/* A refusal comes back as the reason. */
static struct kt_metric_value evaluate_perf(const char *formula)
{
    KT_CLEANUP(kt_metrics_freep) struct kt_metrics *metrics = test_open_metrics();
    struct kt_metric_value refused = {.value = NAN};
    KT_AUTO_FREE char *text = NULL;
    struct kt_error err;

    require(asprintf(&text, "m=%s", formula) > 0, "out of memory");
    assert_ok(kt_metrics_define(metrics, "#SMT_on=1", &err));
    assert_ok(kt_metrics_define(metrics, "half=a / 2", &err));
    if (!kt_metrics_define(metrics, text, &err) && !kt_metrics_select(metrics, "m", &err))
        return value_of(metrics, 0);
    snprintf(refused.why, sizeof(refused.why), "%.300s", err.message);
    return refused;
}

static struct kt_metric_value evaluate_likwid(const char *formula)
{
    KT_AUTO_FREE char *text = NULL;

    require(asprintf(&text, "EVENTSET\nPMC0 A\nPMC1:EDGEDETECT B\n\nMETRICS\nM %s\n", formula) > 0,
            "out of memory");
    KT_CLEANUP(kt_metrics_freep) struct kt_metrics *metrics = test_load_metrics("G.txt", text);
    return value_of(metrics, 0);
}

struct formula_case {
    const char *formula;
    double value;
    const char *why;
};

static void check_formula(struct kt_metric_value (*evaluate)(const char *),
                          struct formula_case test)
{
    const struct kt_metric_value got = evaluate(test.formula);

    if (test.why)
        require(isnan(got.value) && strstr(got.why, test.why), "%.80s: %g, '%s'", test.formula,
                got.value, got.why);
    else
        require(fabs(got.value - test.value) <= 1e-12 * fabs(test.value), "%s: %g (%s), not %g",
                test.formula, got.value, got.why, test.value);
}

static void perf_language(void **state)
{
    static const struct formula_case cases[] = {
        {"a - b - 1", 2, NULL},
        {"a / b * 4 + -b", 5, NULL},
        {"7.9 % 2.9", 1, NULL},
        {"1 | 1 ^ 1", 1, NULL},
        {"1 ^ 1 & 0", 1, NULL},
        {"2 ^ 3", 0, NULL},
        {"2 & 4", 1, NULL},
        {"a > b + 1 & b < a", 1, NULL},
        {"1 if zero else 2 if a else 3", 2, NULL},
        {"min(a, b) + max(a, 1 if b else 9)", 9, NULL},
        {"d_ratio(a, zero) + d_ratio(a, b)", 2, NULL},
        {"1e3 + .5 + 2. + 25e-2", 1002.75, NULL},
        {"page\\-faults * cpu@x\\,y\\=1@k", 77, NULL},
        {"2nd + chip?", 30, NULL},
        {"duration_time + user_time", 2.5, NULL},
        {"half * half", 9, NULL},
        {"a if #smt_on else gone", 6, NULL},
        {"has_event(a) + 2 * has_event(gone) + source_count(a)", 2, NULL},
        {"zero & gone", 0, NULL},
        {"strcmp_cpuid_str(0x12345678)", 0, NULL},
        {"a / zero", 0, "division by zero"},
        {"a % 0.5", 0, "division by zero"},
        {"1e308 * 10", 0, "not a finite number"},
        {"0 * gone", 0, "gone was not measured"},
        {"d_ratio(gone, zero)", 0, "gone was not measured"},
        {"max(a, gone)", 0, "gone was not measured"},
        {"1 if gone > 1 else 1", 0, "gone was not measured"},
        {"page-faults-b + a-page-faults/page-faults", 9, NULL},
        {"page-faults:k", 0, "page-faults:k was not measured"},
        {"page-faultsy", 0, "as '\\-'"},
        {"branches-misses", 0, "branches was not measured"},
        {"topdown-retiring", 0, "as '\\-'"},
        {"m + 1", 0, "cycle: m -> m"},
        {"a +", 0, "column 6: expected a number"},
        {"a == b", 0, "column 5: expected an operator"},
        {"(a", 0, "column 5: expected ')'"},
        {"a)", 0, "column 4: this ')' closes nothing"},
        {"min(a, b, a)", 0, "column 11: expected ')'"},
        {"1 + sqrt(a)", 0, "column 7: unknown function 'sqrt'"},
        {"a if b", 0, "column 9: expected 'else'"},
        {"1 + #nope", 0, "column 7: unknown literal '#nope'"},
    };

    (void)state;
    for (size_t i = 0; i < KT_COUNT_OF(cases); i++)
        check_formula(evaluate_perf, cases[i]);
}

static void likwid_language(void **state)
{
    static const struct formula_case cases[] = {
        {"2^3^2", 512, NULL},
        {"2*PMC1:EDGEDETECT^2", 18, NULL},
        {"-2^2", 4, NULL},
        {"1.E-01*PMC0/PMC1/time", 0.1, NULL},
        {"7.5%2", 1.5, NULL},
        {"PMC0 / PMC1 - 1", 1, NULL},
        {"true+false+abs(-2)+floor(1.5)+ceil(1.5)+sqrt(16)+cbrt(8)+log(exp(1))", 13, NULL},
        {"sin(asin(.5))+cos(arccos(.5))+tan(atan(2))", 3, NULL},
        {"min(4,PMC1,5)+10*max(1,PMC0)+100*sum(1,2,sum(3))", 663, NULL},
        {"avg(1,2,6)+10*median(9,1,2)+100*median(1,2,4,9)+1000*var(1,3)", 1323, NULL},
        {"PMC0/0", 0, "division by zero"},
        {"sqrt(-1)", 0, "not a finite number"},
        {"PMC0/PMC10", 0, "G.txt line 6: column 8: 'PMC10' is not a counter"},
        {"(PMC0", 0, "column 8: expected ')'"},
    };

    (void)state;
    for (size_t i = 0; i < KT_COUNT_OF(cases); i++)
        check_formula(evaluate_likwid, cases[i]);
}

/* Writes a random tree with only the brackets that precedence needs, and returns its value. */
static double write_random(FILE *out, uint64_t *seed, int depth, int loosest, const char *variable)
{
    const uint64_t choice = test_random(seed) % 5;

    if (!depth || choice == 4) {
        const int number = (int)(test_random(seed) % 9) + 1;
        if (number == 6)
            fputs(variable, out);
        else
            fprintf(out, "%d", number);
        return number;
    }

    const int binding = 1 + (int)choice / 2;
    fputs(binding < loosest ? "(" : "", out);
    const double a = write_random(out, seed, depth - 1, binding, variable);
    fputc("+-*/"[choice], out);
    const double b = write_random(out, seed, depth - 1, binding + 1, variable);
    fputs(binding < loosest ? ")" : "", out);
    return choice == 0 ? a + b : choice == 1 ? a - b : choice == 2 ? a * b : b ? a / b : NAN;
}

static void random_trees_keep_their_value(void **state)
{
    uint64_t seed = 5;

    (void)state;
    for (int round = 0; round < 300; round++) {
        char text[1024];
        FILE *out = fmemopen(text, sizeof(text), "w");
        const double value = write_random(out, &seed, 5, 1, round % 2 ? "PMC0" : "a");
        fclose(out);
        check_formula(round % 2 ? evaluate_likwid : evaluate_perf,
                      (struct formula_case){text, value, isnan(value) ? "by zero" : NULL});
    }
}

static void random_text_parses_or_points_at_a_column(void **state)
{
    static const char *const pieces[] = {"a",   "1", "(",   ")",         " if ", " else ", "-",
                                         "^",   ",", "min", "#",         "\\",   "@",      "time",
                                         "var", ".", "e",   "has_event", "<"};
    KT_CLEANUP(kt_intern_free) struct kt_intern strings = {0};
    uint64_t seed = 9;

    (void)state;
    for (int round = 0; round < 20000; round++) {
        KT_AUTO_VEC struct kt_expr expr = {0};
        struct kt_error err;
        char text[256] = "", *end = text;
        for (uint64_t count = test_random(&seed) % 8; count; count--)
            end = stpcpy(end, pieces[test_random(&seed) % KT_COUNT_OF(pieces)]);
        if (round % 2 ? kt_expr_parse_likwid(&expr, text, 1, NULL, 0, &err)
                      : kt_expr_parse_perf(&expr, text, 1, &strings, &err))
            assert_in_range(strtoul(err.message + strlen("column "), NULL, 10), 1,
                            strlen(text) + 1);
        else
            assert_true(expr.nodes.count > 0);
    }
}

static void absurd_sizes_are_refused(void **state)
{
    static const struct {
        const char *piece, *why;
        bool likwid;
    } cases[] = {{"(", "nested more than 200", false},
                 {"min(", "nested more than 200", false},
                 {"1 if 1 else ", "nested more than 200", false},
                 {"2^", "nested more than 200", true},
                 {"abs(", "nested more than 200", true},
                 {"a+a+a+a+a+a+a+", "longer than", false}};
    static char text[100000];

    (void)state;
    for (size_t i = 0; i < KT_COUNT_OF(cases); i++) {
        char *end = text;
        for (int count = 0; count < 5000; count++)
            end = stpcpy(end, cases[i].piece);
        stpcpy(end, "1");
        check_formula(cases[i].likwid ? evaluate_likwid : evaluate_perf,
                      (struct formula_case){text, 0, cases[i].why});
    }
}

static void shared_references_are_evaluated_once(void **state)
{
    KT_CLEANUP(kt_metrics_freep) struct kt_metrics *metrics = test_open_metrics();
    KT_AUTO_FREE char *postfix = NULL;
    struct kt_error err;
    char text[64];

    (void)state;
    assert_ok(kt_metrics_define(metrics, "m0=a", &err));
    for (int i = 1; i <= 120; i++) {
        snprintf(text, sizeof(text), "m%d=m%d + m%d", i, i - 1, i - 1);
        assert_ok(kt_metrics_define(metrics, text, &err));
    }
    assert_ok(kt_metrics_select(metrics, "m90", &err));
    assert_true(value_of(metrics, 0).value == 6 * 0x1p90);
    assert_fails_with(kt_metrics_select(metrics, "m120", &err), "nested more than 100");
    assert_ok(kt_metrics_postfix(metrics, 0, NULL, 0, 0, &postfix, &err));
    assert_null(postfix);
}

static void json_metrics_scale_grade_and_fail_alone(void **state)
{
    KT_CLEANUP(kt_metrics_freep)
    struct kt_metrics *metrics = test_load_metrics(
        "m.json",
        "[{\"MetricName\":\"share\",\"MetricExpr\":\"b / a\",\"ScaleUnit\":\"100%\","
        "  \"MetricThreshold\":\"share > 0.6\"},"
        " {\"MetricName\":\"hot\",\"MetricExpr\":\"share\",\"MetricThreshold\":\"hot > 0.4\"},"
        " {\"MetricName\":\"unsure\",\"MetricExpr\":\"a\",\"MetricThreshold\":\"gone > 1\"},"
        " {\"MetricName\":\"broken\",\"MetricExpr\":\"a *\"},"
        " {\"MetricName\":\"user\",\"MetricExpr\":\"broken\"},"
        " {\"MetricName\":\"p\",\"MetricExpr\":\"q\"},{\"MetricName\":\"q\",\"MetricExpr\":\"p\"},"
        " {\"MetricName\":\"h\",\"MetricExpr\":\"cycles:u\",\"Unit\":\"cpu_atom\"}]");
    KT_AUTO_FREE char *postfix = NULL;
    struct kt_event_name names[2];
    struct kt_error err;

    (void)state;
    assert_true(value_of(metrics, 0).value == 50);
    assert_string_equal(kt_metrics_get(metrics, 0)->unit, "%");
    assert_int_equal(value_of(metrics, 0).grade, KT_GRADE_GOOD);
    assert_true(value_of(metrics, 1).value == 0.5);
    assert_int_equal(value_of(metrics, 1).grade, KT_GRADE_BAD);
    assert_int_equal(value_of(metrics, 2).grade, KT_GRADE_NONE);
    assert_non_null(strstr(kt_metrics_get(metrics, 3)->error, "m.json: MetricExpr: column 4"));
    assert_non_null(strstr(kt_metrics_get(metrics, 4)->error, "it needs broken"));
    assert_non_null(strstr(kt_metrics_get(metrics, 5)->error, "p -> q -> p"));
    assert_string_equal(value_of(metrics, 7).why, "cpu_atom/cycles/u was not measured");

    kt_event_name_read(&names[0], "a");
    kt_event_name_read(&names[1], "b");
    assert_ok(kt_metrics_postfix(metrics, 0, names, 2, 0, &postfix, &err));
    assert_string_equal(postfix, "$1 $0 / 100 *");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(perf_language),
        cmocka_unit_test(likwid_language),
        cmocka_unit_test(random_trees_keep_their_value),
        cmocka_unit_test(random_text_parses_or_points_at_a_column),
        cmocka_unit_test(absurd_sizes_are_refused),
        cmocka_unit_test(shared_references_are_evaluated_once),
        cmocka_unit_test(json_metrics_scale_grade_and_fail_alone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
