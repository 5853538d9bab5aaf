#include "format/table.h"

#include <csv.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <strings.h>

#include "base/text.h"
#include "base/util.h"

/* Every decimal of this many digits survives a trip through a double, so 0.1 prints as 0.1. */
#define REAL_DIGITS 15
#define NUMBER_SIZE 384

struct layout {
    size_t width;
    bool left;
};

int kt_table_parse_format(const char *text, enum kt_table_format *format, struct kt_error *err)
{
    static const char *const names[] = {
        [KT_TABLE_TEXT] = "table", [KT_TABLE_CSV] = "csv", [KT_TABLE_JSON] = "json"};

    for (size_t i = 0; i < KT_COUNT_OF(names); i++) {
        if (!strcasecmp(text, names[i])) {
            *format = (enum kt_table_format)i;
            return 0;
        }
    }
    return kt_fail_usage(err, "unknown format '%s'; use table, csv or json", text);
}

static const char *keep(struct kt_table *table, const char *text)
{
    const char *kept = kt_intern_clean(&table->strings, text);

    table->out_of_memory |= !kept;
    return kept;
}

static bool has_column(const struct kt_table *table, const char *name)
{
    KT_VEC_EACH (column, &table->columns)
        if (column->name && !strcmp(column->name, name))
            return true;
    return false;
}

static const char *keep_unique(struct kt_table *table, const char *wanted)
{
    const char *name = keep(table, wanted);
    char numbered[512];

    for (int copy = 2; name && has_column(table, name); copy++) {
        snprintf(numbered, sizeof(numbered), "%.480s_%d", wanted, copy);
        name = keep(table, numbered);
    }
    return name;
}

void kt_table_column(struct kt_table *table, struct kt_column column)
{
    column.name = keep_unique(table, column.name);
    column.heading = column.heading ? keep(table, column.heading) : column.name;
    column.suffix = keep(table, column.suffix ? column.suffix : "");
    table->out_of_memory |= !kt_vec_push(&table->columns, column);
}

static void add_cell(struct kt_table *table, struct kt_cell cell)
{
    table->out_of_memory |= !kt_vec_push(&table->cells, cell);
}

void kt_table_text(struct kt_table *table, const char *text)
{
    add_cell(table, text ? (struct kt_cell){KT_CELL_TEXT, .text = keep(table, text)}
                         : (struct kt_cell){.kind = KT_CELL_NONE});
}

void kt_table_integer(struct kt_table *table, int64_t value)
{
    add_cell(table, (struct kt_cell){KT_CELL_INTEGER, .integer = value});
}

void kt_table_real(struct kt_table *table, double value)
{
    add_cell(table, (struct kt_cell){isfinite(value) ? KT_CELL_REAL : KT_CELL_NONE, .real = value});
}

static size_t text_width(const char *text)
{
    size_t width = 0;

    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

static const char *show(const struct kt_column *column, const struct kt_cell *cell, char *number)
{
    if (cell->kind == KT_CELL_TEXT)
        return cell->text;
    if (cell->kind == KT_CELL_NONE)
        return "-";
    if (cell->kind == KT_CELL_INTEGER)
        snprintf(number, NUMBER_SIZE, "%" PRId64 "%s", cell->integer, column->suffix);
    else
        snprintf(number, NUMBER_SIZE, "%.*f%s", column->decimals, cell->real, column->suffix);
    return number;
}

/* Spaces are owed until some text follows them, so that no line ends in any. */
static void write_padded(const char *text, const struct layout *layout, size_t *owed, FILE *out)
{
    const size_t padding = layout->width - text_width(text);

    *owed += layout->left ? 0 : padding;
    if (*text) {
        fprintf(out, "%*s%s", (int)*owed, "", text);
        *owed = 0;
    }
    *owed += (layout->left ? padding : 0) + 2;
}

static int write_text(const struct kt_table *table, bool header, FILE *out)
{
    const struct kt_column *columns = table->columns.items;
    const size_t count = table->columns.count;
    KT_AUTO_FREE struct layout *layouts = calloc(count, sizeof(*layouts));
    char number[NUMBER_SIZE];
    size_t owed = 0;

    if (!layouts)
        return -1;
    for (size_t i = 0; i < count; i++)
        layouts[i].width = text_width(columns[i].heading);
    for (size_t i = 0; i < table->cells.count; i++) {
        const struct kt_cell *cell = &table->cells.items[i];
        const size_t width = text_width(show(&columns[i % count], cell, number));
        layouts[i % count].width = KT_MAX(layouts[i % count].width, width);
        layouts[i % count].left |= cell->kind == KT_CELL_TEXT;
    }
    for (size_t i = header ? 0 : count; i < count + table->cells.count; i++) {
        const struct kt_column *column = &columns[i % count];
        write_padded(i < count ? column->heading
                               : show(column, &table->cells.items[i - count], number),
                     &layouts[i % count], &owed, out);
        if ((i + 1) % count == 0) {
            fputc('\n', out);
            owed = 0;
        }
    }
    return 0;
}

static int write_csv_text(const char *text, FILE *out)
{
    KT_AUTO_FREE char *field = kt_format("%s%s", kt_starts_formula(text) ? "'" : "", text);

    if (!field)
        return -1;
    if (strpbrk(field, "\",; "))
        csv_fwrite(out, field, strlen(field));
    else
        fputs(field, out);
    return 0;
}

static int write_csv(const struct kt_table *table, bool header, FILE *out)
{
    const size_t count = table->columns.count;

    for (size_t i = header ? 0 : count; i < count + table->cells.count; i++) {
        const struct kt_cell cell =
            i < count ? (struct kt_cell){KT_CELL_TEXT, .text = table->columns.items[i].name}
                      : table->cells.items[i - count];
        if (cell.kind == KT_CELL_TEXT && write_csv_text(cell.text, out))
            return -1;
        if (cell.kind == KT_CELL_INTEGER)
            fprintf(out, "%" PRId64, cell.integer);
        if (cell.kind == KT_CELL_REAL)
            fprintf(out, "%.*g", REAL_DIGITS, cell.real);
        fputc((i + 1) % count ? ',' : '\n', out);
    }
    return 0;
}

static json_t *to_json(const struct kt_cell *cell)
{
    switch (cell->kind) {
    case KT_CELL_TEXT:
        return json_string(cell->text);
    case KT_CELL_INTEGER:
        return json_integer(cell->integer);
    case KT_CELL_REAL:
        return json_real(cell->real);
    default:
        return json_null();
    }
}

static int write_json(const struct kt_table *table, FILE *out)
{
    const size_t count = table->columns.count;

    for (size_t row = 0; row + count <= table->cells.count; row += count) {
        json_auto_t *object = json_object();
        for (size_t i = 0; i < count; i++) {
            if (json_object_set_new(object, table->columns.items[i].name,
                                    to_json(&table->cells.items[row + i])))
                return -1;
        }
        if (json_dumpf(object, out, JSON_REAL_PRECISION(REAL_DIGITS)) && !ferror(out))
            return -1;
        fputc('\n', out);
    }
    return 0;
}

int kt_table_write(const struct kt_table *table, enum kt_table_format format, bool header,
                   FILE *out, struct kt_error *err)
{
    if (table->out_of_memory)
        return kt_fail_memory(err);
    if (!table->columns.count)
        return 0;
    const int result = format == KT_TABLE_JSON  ? write_json(table, out)
                       : format == KT_TABLE_CSV ? write_csv(table, header, out)
                                                : write_text(table, header, out);
    return result ? kt_fail_memory(err) : 0;
}

void kt_table_free(struct kt_table *table)
{
    kt_vec_free(&table->columns);
    kt_vec_free(&table->cells);
    kt_intern_free(&table->strings);
    *table = (struct kt_table){0};
}
