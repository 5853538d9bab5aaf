#include "cli/top/screen.h"

#include <curses.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <string.h>
#include <sys/mman.h>

#include "base/text.h"
#include "base/util.h"
#include "cli/bill.h"
#include "host/workload.h"

#define TITLE_LINES 2
#define SHOWN_PAIRS 4
#define FOOT_LINES 2
#define NO_LINE (-1)
#define KEY_ESCAPE 27
#define KEY_REDRAW ('L' - '@')

struct cli_screen {
    SCREEN *terminal;
    int real_stderr, held_stderr;
    size_t first_line; /* of the cgroups, at the top of the window */
};

int cli_screen_open(struct cli_screen **screen, struct kt_error *err)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return kt_fail(err, "top needs a terminal; for a file or a pipe, use 'ktally cost -I 1s'");
    KT_AUTO_FREE struct cli_screen *made = calloc(1, sizeof(*made));
    KT_AUTO_CLOSE int real = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3);
    KT_AUTO_CLOSE int held = memfd_create("ktally-notices", MFD_CLOEXEC);
    if (!made || real < 0 || held < 0)
        return kt_fail_errno(err, errno, "cannot take over the terminal");

    setlocale(LC_CTYPE, "");
    made->terminal = newterm(NULL, stdout, stdin);
    if (!made->terminal)
        return kt_fail(err, "this kind of terminal is unknown; set TERM, for instance to xterm");
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(50);
    dup2(held, STDERR_FILENO);
    made->real_stderr = kt_take_descriptor(&real);
    made->held_stderr = kt_take_descriptor(&held);
    *screen = KT_TAKE(made);
    return 0;
}

void cli_screen_close(struct cli_screen *screen)
{
    char block[4096];

    endwin();
    delscreen(screen->terminal);
    dup2(screen->real_stderr, STDERR_FILENO);
    lseek(screen->held_stderr, 0, SEEK_SET);
    for (ssize_t got; (got = read(screen->held_stderr, block, sizeof(block))) > 0;)
        fwrite(block, 1, (size_t)got, stderr);
    close(screen->held_stderr);
    close(screen->real_stderr);
    free(screen);
}

/* Inserting cuts a long line at the edge, where adding would wrap it. */
KT_PRINTF(3, 4) static void draw_line(int y, attr_t look, const char *format, ...)
{
    char text[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    if (move(y, 0) == ERR)
        return;
    clrtoeol();
    insstr(text);
    mvchgat(y, 0, -1, look, 0, NULL);
}

/* Draws from line `*y` on, and moves it past the table. */
static int draw_table(const struct kt_table *table, int *y, int selected_y, struct kt_error *err)
{
    KT_AUTO_FREE char *text = NULL;
    size_t size;
    KT_AUTO_FCLOSE FILE *out = open_memstream(&text, &size);

    if (!out || kt_table_write(table, KT_TABLE_TEXT, true, out, err) || fflush(out))
        return kt_fail_memory(err);
    char *rest = text;
    for (const int first = *y; *rest; ++*y)
        draw_line(*y,
                  *y == first        ? A_BOLD | A_UNDERLINE
                  : *y == selected_y ? A_REVERSE
                                     : A_NORMAL,
                  "%s", strsep(&rest, "\n"));
    return 0;
}

static size_t lines_between(int first, int end)
{
    return end > first ? (size_t)(end - first) : 0;
}

/* Below the list, with --off-cpu: an empty line, the headings, and the worst pairs. */
static size_t pair_lines(const struct cli_top *top)
{
    return top->wait_sampler && LINES >= 4 * SHOWN_PAIRS ? SHOWN_PAIRS + 2 : 0;
}

static size_t page_lines(const struct cli_top *top)
{
    return KT_MAX(lines_between(TITLE_LINES + 1, LINES - FOOT_LINES - (int)pair_lines(top)), 1);
}

static double hourly_cost(const struct cli_top *top)
{
    const struct cli_top_column cost = {.quantity = CLI_TOP_COST};
    double sum = 0;

    KT_VEC_EACH (line, &top->lines)
        sum += cli_top_value(top, &cost, line->row);
    return sum;
}

static void add_heading(const struct cli_top *top, const struct cli_top_column *column,
                        struct kt_table *table)
{
    static const struct {
        const char *name, *ending;
        int decimals;
    } looks[] = {
        [CLI_TOP_CPU] = {"CPU", "%", 1},    [CLI_TOP_MEMORY] = {"MEM", " MiB", 1},
        [CLI_TOP_COST] = {"COST", "/h", 0}, [CLI_TOP_RATIO] = {NULL, "", 2},
        [CLI_TOP_EVENT] = {NULL, "/s", 1},  [CLI_TOP_UNUSED] = {"UNUSED", "%", 1},
        [CLI_TOP_WAIT] = {NULL, "", 2},
    };
    const char *name = looks[column->quantity].name;
    const bool sorted = column == &top->columns.items[top->sort];
    char heading[256];

    snprintf(heading, sizeof(heading), " %c%s%s", sorted ? "><"[top->ascending] : ' ',
             name ? name : column->key, looks[column->quantity].ending);
    kt_table_column(
        table, (struct kt_column){heading, .decimals = column->quantity == CLI_TOP_COST
                                                           ? cli_bill_decimals(hourly_cost(top))
                                                           : looks[column->quantity].decimals});
}

/*
 * A pod's or a container's name stands in for the path up to its id. An id that is left is cut to
 * the 12 digits that runtimes show.
 */
static void spell_cgroup(const struct kt_bill_row *row, char *text, size_t size)
{
    const char *container = kt_labels_find(row->labels, "container");
    const char *path = kt_bill_row_label(row), *id = container ? strstr(path, container) : NULL;
    const bool named = kt_workload_full_name(row->labels, text, size);
    const size_t length = strlen(text);

    if (!named && id)
        snprintf(text, size, "%.*s%s", (int)(id - path) + KT_SHORT_CONTAINER_ID, path,
                 id + strlen(container));
    else if (!named)
        snprintf(text, size, "%s", path);
    else if (id && kt_labels_find(row->labels, "container_name"))
        snprintf(text + length, size - length, "%s", strchrnul(id, '/'));
    else if (id)
        snprintf(text + length, size - length, "/%.*s%s", KT_SHORT_CONTAINER_ID, id,
                 strchrnul(id, '/'));
}

/* A name that is too long loses its start. */
static void add_name(const struct kt_bill_row *row, int room, struct kt_table *table)
{
    char name[8192];

    spell_cgroup(row, name, sizeof(name));
    const size_t length = strlen(name), fits = (size_t)KT_MAX(room, 16);
    char *start = name + (length > fits ? length - fits : 0);
    while ((*start & 0xc0) == 0x80)
        start++;
    for (int i = 0; start != name && (i < 3 || (start[i] & 0xc0) == 0x80); i++)
        start[i] = '.';
    kt_table_text(table, start);
}

/* A neighbour may lie outside the target, so its names come from its folder, not from the bill. */
static void add_path(const struct cli_top *top, const char *path, struct kt_table *table)
{
    const struct kt_scope *scope = cli_run_scope(top->meter.run);
    KT_AUTO_FREE char *folder = kt_scope_cgroup_folder(scope, NULL, path);
    struct kt_workload workload;

    kt_workload_of_folder(&workload, kt_scope_directory(scope), folder ? folder : "");
    add_name(&(struct kt_bill_row){path, .labels = kt_workload_labels(&workload)}, COLS / 2 - 6,
             table);
}

/* Those of one cgroup, or with NULL of all. */
static int draw_pairs(const struct cli_top *top, const char *cgroup, int *y, struct kt_error *err)
{
    KT_CLEANUP(kt_table_free) struct kt_table table = {0};
    size_t shown = 0;

    kt_table_column(&table, (struct kt_column){" QUEUED", .decimals = 2});
    kt_table_column(&table, (struct kt_column){.name = "CGROUP"});
    kt_table_column(&table, (struct kt_column){.name = "BEHIND"});
    KT_VEC_EACH (pair, &top->waits.pairs) {
        if (shown == SHOWN_PAIRS || (cgroup && strcmp(pair->cgroup, cgroup) != 0))
            continue;
        shown++;
        kt_table_real(&table, pair->seconds / top->waits.elapsed_seconds);
        add_path(top, pair->cgroup, &table);
        add_path(top, pair->neighbour, &table);
    }
    return draw_table(&table, y, NO_LINE, err);
}

static int draw_waits(const struct cli_top *top, int *y, struct kt_error *err)
{
    char line[256] = "";

    for (size_t i = 0; i < CLI_TOP_REASONS; i++) {
        char part[48];
        snprintf(part, sizeof(part), "%s %.2f", cli_top_reasons[i],
                 cli_top_waited(&top->waits, top->detail.cgroup, i));
        kt_list_name(line, sizeof(line), part);
    }
    draw_line((*y)++, A_NORMAL, "Waits: %s", line);
    if (draw_pairs(top, top->detail.cgroup, y, err))
        return -1;
    ++*y;
    return 0;
}

static int draw_cgroups(struct cli_screen *screen, const struct cli_top *top, struct kt_error *err)
{
    KT_CLEANUP(kt_table_free) struct kt_table table = {0};
    const size_t page = page_lines(top), count = top->lines.count;
    size_t first = KT_MIN(screen->first_line, count > page ? count - page : 0);
    int y = TITLE_LINES, room = COLS;

    first = top->selected >= first + page ? top->selected + 1 - page : KT_MIN(first, top->selected);
    screen->first_line = first;
    KT_VEC_EACH (column, &top->columns) {
        if (cli_top_shows(top, column))
            add_heading(top, column, &table);
    }
    KT_VEC_EACH (column, &table.columns)
        room -= column->heading ? (int)KT_MAX(strlen(column->heading), 8) + 2 : 0;
    kt_table_column(&table, (struct kt_column){.name = "CGROUP"});
    for (size_t i = first; i < KT_MIN(first + page, count); i++) {
        KT_VEC_EACH (column, &top->columns) {
            if (cli_top_shows(top, column))
                kt_table_real(&table, cli_top_value(top, column, top->lines.items[i].row));
        }
        add_name(top->lines.items[i].row, room, &table);
    }
    if (draw_table(&table, &y, y + 1 + (int)(top->selected - first), err))
        return -1;
    y = LINES - FOOT_LINES - (int)pair_lines(top) + 1;
    return pair_lines(top) ? draw_pairs(top, NULL, &y, err) : 0;
}

static void draw_workload(int y, struct kt_labels labels)
{
    const char *container = kt_labels_text(labels, "container");
    const char *pod = kt_labels_text(labels, "pod"), *unit = kt_workload_short_unit(labels);
    char name[1024];
    const bool named = kt_workload_full_name(labels, name, sizeof(name));

    draw_line(y, A_NORMAL, "%s%s%s%.*s%s%s%s%s%s", name, named ? "  " : "",
              *container ? "container " : "", KT_SHORT_CONTAINER_ID, container,
              *container ? "  " : "", *pod ? "pod " : "", pod,
              *unit ? (*pod ? "  unit " : "unit ") : "", unit);
}

static int draw_detail(const struct cli_top *top, struct kt_error *err)
{
    KT_CLEANUP(kt_table_free) struct kt_table processes = {0};
    KT_CLEANUP(kt_table_free) struct kt_table functions = {0};
    const struct cli_top_detail *detail = &top->detail;
    int y = TITLE_LINES;
    double samples;

    draw_line(0, A_BOLD, "cgroup %s", *detail->cgroup ? detail->cgroup : "/");
    draw_workload(1, detail->labels);
    if ((top->wait_sampler && draw_waits(top, &y, err)) ||
        cli_top_list_processes(top, KT_MAX(page_lines(top) / 3, 1), &processes, err) ||
        draw_table(&processes, &y, NO_LINE, err))
        return -1;
    if (!detail->sampler) {
        draw_line(y + 1, A_NORMAL, "No functions: %s", detail->failure.message);
        return 0;
    }
    if (cli_top_list_functions(top, lines_between(y + 3, LINES - FOOT_LINES), &functions, &samples,
                               err))
        return -1;
    draw_line(y + 1, A_NORMAL, "Hottest functions: %.0f samples in %.0f s, %llu lost", samples,
              (double)kt_profile_span(detail->profile).duration_ns / KT_NS_PER_SECOND,
              (unsigned long long)kt_sampler_stats(detail->sampler).lost);
    y += 2;
    return draw_table(&functions, &y, NO_LINE, err);
}

static void draw_summary(const struct cli_top *top)
{
    const struct kt_prices *prices = &top->options->prices;
    const double seconds = (double)top->bill.elapsed_ns / KT_NS_PER_SECOND, cost = hourly_cost(top);
    double cpu_seconds = 0, counted = 100;
    char price[96] = "";
    size_t cgroups = 0;

    KT_VEC_EACH (row, &top->bill.rows) {
        const double share = cli_meter_counted_pct(&top->meter, row);
        cgroups += row->is_cgroup;
        cpu_seconds += row->is_cgroup ? row->cpu_seconds : 0;
        counted = share < counted ? share : counted;
    }
    if (kt_prices_given(prices))
        snprintf(price, sizeof(price), ", %.*f %s%san hour", cli_bill_decimals(cost), cost,
                 prices->currency, *prices->currency ? " " : "");
    if (!top->bill.elapsed_ns)
        draw_line(0, A_BOLD, "ktally top: measuring");
    else
        draw_line(0, A_BOLD, "ktally top: %zu cgroup%s, %.2f of %d CPUs%s", cgroups,
                  cgroups == 1 ? "" : "s", cpu_seconds / seconds, top->processes.cpu_count, price);
    if (counted < 99.95)
        draw_line(1, A_NORMAL, "Events are scaled: some were counted for %.0f%% of the time",
                  counted);
    else if (top->wait_sampler)
        draw_line(1, A_NORMAL,
                  "Waits are seconds a second, of all threads, smoothed; %llu samples lost",
                  (unsigned long long)kt_sampler_stats(top->wait_sampler).lost);
}

static void draw_foot(const struct cli_screen *screen, const struct cli_top *top)
{
    char tail[1024];
    const off_t size = lseek(screen->held_stderr, 0, SEEK_CUR);
    const ssize_t got =
        pread(screen->held_stderr, tail, sizeof(tail), KT_MAX(size - (off_t)sizeof(tail), 0));

    if (LINES <= TITLE_LINES + FOOT_LINES + 1)
        return;
    tail[got > 0 ? got - 1 : 0] = '\0';
    const char *last = strrchr(tail, '\n');
    draw_line(LINES - 2, A_NORMAL, "%s", last ? last + 1 : tail);
    draw_line(LINES - 1, A_REVERSE, "%s",
              top->detail.cgroup
                  ? " Esc back   q quit"
                  : " Up/Down select   Enter open   s sort column   r reverse   q quit");
}

int cli_screen_draw(struct cli_screen *screen, const struct cli_top *top, struct kt_error *err)
{
    erase();
    /* A command shares the terminal, and may have written over the screen. */
    clearok(stdscr, top->options->target.command != NULL);
    if (!top->detail.cgroup)
        draw_summary(top);
    if (top->detail.cgroup ? draw_detail(top, err) : draw_cgroups(screen, top, err))
        return -1;
    draw_foot(screen, top);
    refresh();
    return 0;
}

static void move_selection(struct cli_top *top, long by)
{
    const long last = KT_MAX((long)top->lines.count - 1, 0);

    top->selected = (size_t)KT_MIN(KT_MAX((long)top->selected + by, 0), last);
    top->follows = true;
}

static void move_sort(struct cli_top *top, size_t by)
{
    do
        top->sort = (top->sort + by) % top->columns.count;
    while (!cli_top_shows(top, &top->columns.items[top->sort]));
    cli_top_sort(top);
}

static void take_list_key(struct cli_top *top, int key)
{
    const long page = (long)page_lines(top), all = (long)top->lines.count;
    const struct {
        int key;
        long by;
    } moves[] = {{KEY_UP, -1},       {'k', -1},         {KEY_DOWN, 1},    {'j', 1},
                 {KEY_PPAGE, -page}, {KEY_NPAGE, page}, {KEY_HOME, -all}, {KEY_END, all}};

    for (size_t i = 0; i < KT_COUNT_OF(moves); i++) {
        if (key == moves[i].key)
            move_selection(top, moves[i].by);
    }
    if (key == 's' || key == '>' || key == '<')
        move_sort(top, key == '<' ? top->columns.count - 1 : 1);
    if (key == 'r') {
        top->ascending = !top->ascending;
        cli_top_sort(top);
    }
}

int cli_screen_take_keys(struct cli_top *top, bool *quit, struct kt_error *err)
{
    /* A terminal that has hung up is always readable, and is no terminal any more. */
    *quit = !isatty(STDIN_FILENO);
    for (int key; !*quit && (key = getch()) != ERR;) {
        const bool enters = key == '\n' || key == KEY_ENTER || key == KEY_RIGHT;
        *quit = key == 'q';
        if (enters && cli_top_enter(top, err))
            return -1;
        if (key == KEY_ESCAPE || key == KEY_LEFT || key == KEY_BACKSPACE)
            cli_top_leave(top);
        if (key == KEY_REDRAW)
            clearok(curscr, true);
        if (!top->detail.cgroup)
            take_list_key(top, key);
    }
    return 0;
}
