/* Writes the table of functions, as text for people or as CSV and JSON. */
#include "format/functions/writer.h"

const double kt_function_no_sums[2 * KT_PROFILE_MAX_EVENTS + KT_DIFF_COLUMN_COUNT];

static void writer_free(struct writer *writer)
{
    kt_functions_free(&writer->functions);
    kt_vec_free(&writer->lines);
    kt_table_free(&writer->table);
}

static void print_totals(FILE *out, const struct kt_profile *profile)
{
    const double *totals = kt_profile_totals(profile);

    for (size_t i = 0; i < kt_profile_event_count(profile); i++) {
        const struct kt_profile_event *event = kt_profile_event(profile, i);
        const double total = totals[event->columns.total];
        const struct scale scale = kt_function_scale_of(profile, event->columns.total);
        if (scale.suffix)
            fprintf(out, "%s: %.2f%s", event->name, total / scale.divisor, scale.suffix);
        else if (!strcmp(event->unit, "count"))
            fprintf(out, "%s: %.15g", event->name, total);
        else
            fprintf(out, "%s: %.15g %s", event->name, total, event->unit);
        if (is_sampled_size(event))
            fprintf(out, " +/- %.1f%%", 100 * kt_relative_error(totals[event->columns.samples]));
        if (event->columns.samples != KT_NO_COLUMN)
            fprintf(out, " in %.15g samples", totals[event->columns.samples]);
        if (kt_counted_share(event) < 1)
            fprintf(out, " (scaled: counted %.1f%% of the time)", 100 * kt_counted_share(event));
        fputc('\n', out);
    }
}

static int print_rows(FILE *out, const struct writer *writer, struct kt_error *err)
{
    KT_AUTO_FREE char *text = NULL;
    size_t size, number = 0;
    FILE *memory = open_memstream(&text, &size);

    if (!memory)
        return kt_fail_memory(err);
    const int result = kt_table_write(&writer->table, KT_TABLE_TEXT, true, memory, err);
    if (fclose(memory) || result)
        return kt_fail_memory(err);
    for (char *rest = text, *row; (row = strsep(&rest, "\n")) && rest; number++) {
        const bool grey = writer->options->colour && writer->options->asked_count && number &&
                          !writer->lines.items[number - 1].first_ratio.reliable;
        fprintf(out, "%s%s%s\n", grey ? "\033[2m" : "", row, grey ? "\033[0m" : "");
    }
    return 0;
}

static int print_text(FILE *out, const struct writer *writer, struct kt_error *err)
{
    const struct kt_function_table *options = writer->options;
    const struct kt_profile_event *event =
        kt_profile_column_event(options->profile, options->view.column);

    print_totals(out, options->profile);
    if (options->diff) {
        char change[256];
        kt_diff_describe(options->diff, options->profile, change, sizeof(change));
        fprintf(out, "Change in %s: %s\n", event->name, change);
    } else if (event && kt_profile_event_count(options->profile) > 1) {
        fprintf(out, "Self and total are %s%s.\n",
                options->view.column == event->columns.samples ? "samples of " : "", event->name);
    }
    fputs(event ? "\n" : "", out);
    if (print_rows(out, writer, err))
        return -1;
    if (writer->left_out)
        fprintf(out, "... and %zu more\n", writer->left_out);
    if (formula_count(options))
        fprintf(out, "\nRatios %s callees; brackets hold 95%% intervals.%s%s\n",
                options->ratios_of_self ? "leave out" : "include",
                writer->marked_few ? " " FEW_SAMPLES_MARK " marks too few samples." : "",
                writer->marked_scaled ? " " SCALED_MARK " marks events that were multiplexed."
                                      : "");
    return 0;
}

int kt_function_table_write(FILE *out, const struct kt_function_table *options,
                            struct kt_error *err)
{
    static const struct kt_identity nobody;
    static const struct kt_function nothing = {
        .identity = &nobody, .self = kt_function_no_sums, .total = kt_function_no_sums};
    KT_CLEANUP(writer_free)
    struct writer writer = {options, .text = options->format == KT_TABLE_TEXT, .naming = true};

    if (kt_function_list_lines(&writer, err))
        return -1;
    if (options->view.column != KT_NO_COLUMN)
        writer.whole = kt_profile_totals(options->profile)[options->view.column];
    for (size_t i = 0; i < kt_profile_event_count(options->profile); i++)
        writer.multiplexed |= kt_counted_share(kt_profile_event(options->profile, i)) < 1;
    kt_function_drop_lines(&writer);
    kt_function_put_line(&writer, &(struct line){.function = &nothing});
    writer.naming = false;
    KT_VEC_EACH (line, &writer.lines)
        kt_function_put_line(&writer, line);
    if (writer.text)
        return print_text(out, &writer, err);
    return kt_table_write(&writer.table, options->format, true, out, err);
}
