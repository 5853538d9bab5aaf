#include "format/rocm/sheet.h"

#include <csv.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>

#include "base/text.h"
#include "base/vec.h"

#define BLOCK_SIZE (64 << 10)
#define MAX_ROW_SIZE (4 << 20)
#define MAX_TITLE_LINES 100
#define MAX_HEADING 64

struct kt_sheet {
    const char *name;
    const struct kt_sheet_layout *layout;
    void *context;
    struct kt_error *err;
    struct csv_parser parser;
    bool found_header, read_header, failed;
    uint64_t line, row_line;
    size_t row_size;
    size_t field, header_fields;
    bool row_has_text;
    size_t positions[KT_SHEET_MAX_COLUMNS]; /* counted from 1; 0 for an absent column */
    size_t starts[KT_SHEET_MAX_COLUMNS];    /* of each cell in `text` */
    KT_VEC(char) text;                      /* the wanted cells, or a line before the header */
};

bool kt_sheet_has(const struct kt_sheet *sheet, size_t column)
{
    return sheet->positions[column];
}

const char *kt_sheet_text(const struct kt_sheet *sheet, size_t column)
{
    return sheet->positions[column] ? sheet->text.items + sheet->starts[column] : "";
}

static int fail_at(const struct kt_sheet *sheet, size_t position, const char *cause)
{
    return kt_fail(sheet->err, "%s: line %" PRIu64 ", column %zu: %s", sheet->name, sheet->row_line,
                   position, cause);
}

void kt_sheet_error(const struct kt_sheet *sheet, size_t column, const char *format, ...)
{
    char cause[512];
    va_list arguments;
    const int used = snprintf(cause, sizeof(cause), "%s ", sheet->layout->columns[column]);

    va_start(arguments, format);
    vsnprintf(cause + used, sizeof(cause) - used, format, arguments);
    va_end(arguments);
    fail_at(sheet, sheet->positions[column], cause);
}

int kt_sheet_require(const struct kt_sheet *sheet, size_t column)
{
    if (kt_sheet_has(sheet, column))
        return 0;
    return kt_fail(
        sheet->err, "%s: line %" PRIu64 ": there is no column %s; is this %s of rocprofv3?",
        sheet->name, sheet->row_line, sheet->layout->columns[column], sheet->layout->what);
}

/* The ".0" or ",00" of a number format. Three zeros could as well be thousands. */
static bool is_empty_fraction(const char *text)
{
    const size_t zeros = *text == '.' || *text == ',' ? strspn(text + 1, "0") : 0;

    return zeros && zeros != 3 && !text[zeros + 1];
}

int kt_sheet_number(const struct kt_sheet *sheet, size_t column, uint64_t *value)
{
    const char *text = kt_sheet_text(sheet, column);
    char *end;

    errno = 0;
    *value = strtoull(text, &end, kt_starts_with(text, "0x") ? 16 : 10);
    const bool digit = isdigit((unsigned char)*text), too_big = errno;
    if (digit && !too_big && (!*end || is_empty_fraction(end)))
        return 0;
    if (digit && (too_big || strcasestr(end, "E+")))
        return kt_sheet_fail(
            sheet, column,
            "is '%.40s', which a spreadsheet has rounded; import the file as rocprofv3 wrote it",
            text);
    return kt_sheet_fail(sheet, column, "is '%.40s'; expected a whole number in plain digits",
                         text);
}

/* Keeps letters and digits in lower case, so that "Exec mask" is Exec_Mask. */
static void simplify(char *to, size_t room, const char *from, size_t size)
{
    for (const char *end = from + size; from < end && room > 1; from++) {
        if (isalnum((unsigned char)*from)) {
            *to++ = (char)tolower((unsigned char)*from);
            room--;
        }
    }
    *to = '\0';
}

/* The index of the column with this heading, or the count of columns. */
static size_t find_column(const struct kt_sheet_layout *layout, const char *text, size_t size)
{
    char heading[MAX_HEADING], known[MAX_HEADING];
    size_t column = 0;

    simplify(heading, sizeof(heading), text, size);
    for (; column < layout->column_count; column++) {
        simplify(known, sizeof(known), layout->columns[column], strlen(layout->columns[column]));
        if (!strcmp(known, heading))
            break;
    }
    return column;
}

static int append(struct kt_sheet *sheet, const char *bytes, size_t size)
{
    if (!kt_vec_reserve(&sheet->text, sheet->text.count + size + 1))
        return kt_fail_memory(sheet->err);
    memcpy(sheet->text.items + sheet->text.count, bytes, size);
    sheet->text.count += size;
    sheet->text.items[sheet->text.count] = '\0';
    return 0;
}

static int take_heading(struct kt_sheet *sheet, const char *text, size_t size)
{
    const size_t column = find_column(sheet->layout, text, size);

    if (size)
        sheet->header_fields = sheet->field;
    if (column == sheet->layout->column_count)
        return 0;
    if (sheet->positions[column])
        return fail_at(sheet, sheet->field, "an earlier column has the same heading");
    sheet->positions[column] = sheet->field;
    return 0;
}

static int take_cell(struct kt_sheet *sheet, const char *text, size_t size)
{
    if (size && sheet->field > sheet->header_fields)
        return fail_at(
            sheet, sheet->field,
            "the row has more cells than the header; quote text that holds the separator");
    sheet->row_has_text |= size > 0;
    for (size_t column = 0; column < sheet->layout->column_count; column++) {
        if (sheet->positions[column] != sheet->field)
            continue;
        sheet->starts[column] = sheet->text.count;
        if (append(sheet, text, size))
            return -1;
        sheet->text.count++;
    }
    return 0;
}

/* Spreadsheets and web pages put no-break spaces where there were plain ones. */
static size_t make_spaces_plain(char *text, size_t size)
{
    size_t kept = 0;

    if (!memchr(text, '\xc2', size))
        return size;
    for (size_t i = 0; i < size; i++) {
        const bool no_break = i + 1 < size && text[i] == '\xc2' && text[i + 1] == '\xa0';
        text[kept++] = no_break ? ' ' : text[i];
        i += no_break;
    }
    return kept;
}

static void on_field(void *bytes, size_t size, void *context)
{
    struct kt_sheet *sheet = context;
    const char *text = size ? bytes : "";

    if (size)
        size = make_spaces_plain(bytes, size);
    for (; size && isspace((unsigned char)*text); size--)
        text++;
    while (size && isspace((unsigned char)text[size - 1]))
        size--;
    sheet->field++;
    sheet->failed =
        sheet->failed || (sheet->read_header ? take_cell : take_heading)(sheet, text, size);
}

static int take_row(struct kt_sheet *sheet)
{
    if (!sheet->read_header) {
        sheet->read_header = true;
        return sheet->layout->check_header(sheet, sheet->context);
    }
    if (!sheet->row_has_text)
        return 0;
    if (sheet->field < sheet->header_fields)
        return fail_at(sheet, sheet->field + 1,
                       "the row has fewer cells than the header; is the file cut off?");
    return sheet->layout->read_row(sheet, sheet->context);
}

static void on_row(int ending, void *context)
{
    struct kt_sheet *sheet = context;

    (void)ending;
    sheet->failed = sheet->failed || take_row(sheet);
    sheet->field = sheet->row_size = sheet->text.count = 0;
    sheet->row_has_text = false;
}

static int parse(struct kt_sheet *sheet, const char *bytes, size_t size)
{
    const size_t parsed = csv_parse(&sheet->parser, bytes, size, on_field, on_row, sheet);

    if (sheet->failed || parsed == size)
        return sheet->failed ? -1 : 0;
    return csv_error(&sheet->parser) == CSV_EPARSE
               ? fail_at(sheet, sheet->field + 1, "a quotation mark is out of place")
               : kt_fail_memory(sheet->err);
}

/* The separator under which `line` holds two known headings, or 0. */
static char separator_of_header(const struct kt_sheet_layout *layout, const char *line)
{
    for (const char *separator = ",;\t|"; *separator; separator++) {
        size_t known = 0;
        for (const char *at = line, *end; *at; at = end + (*end != '\0')) {
            end = strchrnul(at, *separator);
            known += find_column(layout, at, end - at) < layout->column_count;
        }
        if (known >= 2)
            return *separator;
    }
    return '\0';
}

static int fail_no_header(const struct kt_sheet *sheet)
{
    return kt_fail(
        sheet->err,
        "%s: found no header line with columns such as %s and %s; is this %s of rocprofv3?",
        sheet->name, sheet->layout->columns[0], sheet->layout->columns[1], sheet->layout->what);
}

static int is_blank(unsigned char byte)
{
    return byte == ' ';
}

/* Passes over a whole line that was gathered in `text`, unless it is the header. */
static int try_header(struct kt_sheet *sheet)
{
    const size_t size = sheet->text.count;
    const char separator = size ? separator_of_header(sheet->layout, sheet->text.items) : '\0';

    sheet->text.count = sheet->row_size = 0;
    if (!separator)
        return sheet->line > MAX_TITLE_LINES ? fail_no_header(sheet) : 0;
    sheet->found_header = true;
    csv_set_delim(&sheet->parser, separator);
    csv_set_space_func(&sheet->parser, is_blank);
    return parse(sheet, sheet->text.items, size);
}

/* Takes a line, or the part of one that a block holds. */
static int take_piece(struct kt_sheet *sheet, const char *bytes, size_t size, bool ends_line)
{
    if (!sheet->row_size)
        sheet->row_line = sheet->line;
    if (size > ends_line || sheet->row_size)
        sheet->row_size += size;
    if (sheet->row_size > MAX_ROW_SIZE)
        return fail_at(sheet, sheet->field + 1,
                       "the row is longer than 4 MiB; is a quotation mark missing?");
    if (sheet->found_header)
        return parse(sheet, bytes, size);
    if (append(sheet, bytes, size))
        return -1;
    return ends_line ? try_header(sheet) : 0;
}

static int read_blocks(struct kt_sheet *sheet, FILE *stream)
{
    KT_AUTO_FREE char *block = malloc(BLOCK_SIZE + 1);

    if (!block)
        return kt_fail_memory(sheet->err);
    for (size_t got;
         !feof(stream) && !ferror(stream) && (got = fread(block, 1, BLOCK_SIZE, stream));) {
        block[got] = '\0';
        for (const char *at = block; *at;) {
            const char *end = strchrnul(at, '\n');
            const bool ends_line = *end;
            if (take_piece(sheet, at, (size_t)(end - at) + ends_line, ends_line))
                return -1;
            sheet->line += ends_line;
            at = end + ends_line;
        }
    }
    return ferror(stream) ? kt_fail_errno(sheet->err, errno, "cannot read %s", sheet->name) : 0;
}

static void free_sheet(struct kt_sheet *sheet)
{
    csv_free(&sheet->parser);
    kt_vec_free(&sheet->text);
}

int kt_sheet_read(struct kt_rocm_input input, uint64_t line, const struct kt_sheet_layout *layout,
                  void *context, struct kt_error *err)
{
    KT_CLEANUP(free_sheet)
    struct kt_sheet sheet = {
        .name = input.name, .layout = layout, .context = context, .err = err, .line = line};

    csv_init(&sheet.parser, CSV_STRICT | CSV_STRICT_FINI);
    csv_set_blk_size(&sheet.parser, BLOCK_SIZE);
    if (read_blocks(&sheet, input.stream) || take_piece(&sheet, "\n", 1, true))
        return -1;
    if (!sheet.found_header)
        return fail_no_header(&sheet);
    if (csv_fini(&sheet.parser, NULL, NULL, NULL))
        return fail_at(&sheet, sheet.field + 1,
                       "a quotation mark is never closed; is the file cut off?");
    return 0;
}
