#include "event/perf_json.h"

#include <ctype.h>
#include <errno.h>
#include <sys/stat.h>

#include "base/folder.h"
#include "base/infile.h"
#include "base/text.h"
#include "event/cpu_id.h"

#define MAX_FILE_SIZE (64 << 20)
#define MAPFILE "mapfile.csv"
/* From arm64/arm/neoverse-n1/bus.json up to arm64. */
#define MAX_LEVELS_TO_ARCHITECTURE 3

struct reader {
    kt_perf_json_visitor *visit;
    void *context;
    bool inherits;
    json_t *standard; /* the architecture's entries by lower-case name; read on first need */
};

static int read_folder(struct reader *reader, const char *path, struct kt_error *err);

static bool has_file(const char *folder, const char *name)
{
    char path[2 * PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s", folder, name);
    return !access(path, F_OK);
}

static char *lower_case(const char *text)
{
    char *copy = strdup(text);

    for (char *at = copy; at && *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return copy;
}

static int keep_standard(const json_t *entry, const char *file, void *standard,
                         struct kt_error *err)
{
    const char *event = kt_perf_json_field(entry, "EventName");
    const char *name = event ? event : kt_perf_json_field(entry, "MetricName");

    (void)file;
    if (!name)
        return 0;
    KT_AUTO_FREE char *key = lower_case(name);
    return key && !json_object_set(standard, key, (json_t *)entry) ? 0 : kt_fail_memory(err);
}

/* The nearest folder above `file` that is an architecture's, or else the file's own. */
static void find_architecture(const char *file, char *folder, size_t size)
{
    const char *slash = strrchr(file, '/');
    const int length = slash ? (int)(slash - file) : 1;

    for (int up = 0; up < MAX_LEVELS_TO_ARCHITECTURE; up++) {
        snprintf(folder, size, "%.*s/.%.*s", length, slash ? file : ".", 3 * up, "/../..");
        if (has_file(folder, MAPFILE) || has_file(folder, "common-and-microarch.json"))
            return;
    }
    snprintf(folder, size, "%.*s/", length, slash ? file : ".");
}

static int inherit(struct reader *reader, json_t *entry, const char *file, struct kt_error *err)
{
    const char *name = kt_perf_json_field(entry, "ArchStdEvent");

    if (!name || !reader->inherits)
        return 0;
    if (!reader->standard) {
        char folder[PATH_MAX];
        reader->standard = json_object();
        find_architecture(file, folder, sizeof(folder));
        struct reader keeper = {.visit = keep_standard, .context = reader->standard};
        if (read_folder(&keeper, folder, err))
            return kt_fail_within(err, "%s: looking for ArchStdEvent '%s'", file, name);
    }
    KT_AUTO_FREE char *key = lower_case(name);
    json_t *standard = json_object_get(reader->standard, key);
    return !key || (standard && json_object_update_missing(entry, standard)) ? kt_fail_memory(err)
                                                                             : 0;
}

/* perf's files quote every value, but people who write their own often leave numbers bare. */
static int quote_numbers(json_t *entry, struct kt_error *err)
{
    for (void *at = json_object_iter(entry); at; at = json_object_iter_next(entry, at)) {
        const json_t *value = json_object_iter_value(at);
        if (json_is_integer(value) &&
            json_object_iter_set_new(
                entry, at, json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value))))
            return kt_fail_memory(err);
    }
    return 0;
}

static int read_entry(struct reader *reader, json_t *entry, const char *path, struct kt_error *err)
{
    if (!json_is_object(entry))
        return kt_fail(err, "%s: expected an array of objects, each an event or a metric", path);
    if (quote_numbers(entry, err) || inherit(reader, entry, path, err))
        return -1;
    return reader->visit(entry, path, reader->context, err);
}

static int read_file(struct reader *reader, const char *path, struct kt_error *err)
{
    KT_AUTO_FREE char *text = NULL;
    json_error_t fault;

    if (kt_read_text(path, MAX_FILE_SIZE, &text, err))
        return -1;
    json_auto_t *root = json_loads(text, 0, &fault);
    if (!root)
        return kt_fail(err, "%s: line %d, column %d: bad JSON: %s", path, fault.line, fault.column,
                       fault.text);
    if (json_object_get(root, "EventName") || json_object_get(root, "MetricName"))
        return read_entry(reader, root, path, err);

    /* Intel's own files wrap the array, and metricgroups.json only describes groups. */
    const json_t *entries = json_is_array(root) ? root : json_object_get(root, "Events");
    if (!json_is_array(entries) && !kt_ends_with(path, "metricgroups.json"))
        return kt_fail(err, "%s: expected an array of objects, each an event or a metric", path);
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (read_entry(reader, json_array_get(entries, i), path, err))
            return -1;
    return 0;
}

static int read_folder(struct reader *reader, const char *path, struct kt_error *err)
{
    KT_AUTO_FOLDER struct kt_folder folder;

    if (!kt_folder_open(&folder, "%s", path))
        return kt_fail_errno(err, errno, "cannot read %s", path);
    for (const char *name; (name = kt_folder_next(&folder));)
        if (kt_ends_with(name, ".json") && read_file(reader, folder.path, err))
            return -1;
    return 0;
}

static const char *next_cell(char **row)
{
    char *cell = *row ? kt_trim(strsep(row, ",;\t")) : NULL;

    if (cell && *cell == '"')
        cell[strcspn(cell + 1, "\"") + 1] = '\0';
    return cell ? cell + (*cell == '"') : "";
}

/* Reads the folder of the first row that fits. Returns 1 if one did. */
static int read_by_mapfile(struct reader *reader, const char *architecture, const char *cpu_id,
                           struct kt_error *err)
{
    KT_AUTO_FREE char *text = NULL;
    char path[2 * PATH_MAX];

    snprintf(path, sizeof(path), "%s/" MAPFILE, architecture);
    if (kt_read_text(path, MAX_FILE_SIZE, &text, err))
        return -1;
    for (char *rest = text, *row; (row = strsep(&rest, "\n"));) {
        const char *pattern = next_cell(&row);
        next_cell(&row);
        const char *folder = next_cell(&row);
        if (*pattern == '#' || !*pattern || !*folder || !kt_cpu_id_matches(pattern, cpu_id))
            continue;
        snprintf(path, sizeof(path), "%s/%s", architecture, folder);
        if (read_folder(reader, path, err))
            return kt_fail_within(err, MAPFILE " gives '%s' for the CPU %s", folder, cpu_id);
        return 1;
    }
    return 0;
}

static int read_tree(struct reader *reader, const char *path, const char *cpu_id,
                     struct kt_error *err)
{
    KT_AUTO_FOLDER struct kt_folder folder;
    bool mapped = has_file(path, MAPFILE);

    if (!kt_folder_open(&folder, "%s", path))
        return kt_fail_errno(err, errno, "cannot read %s", path);
    int found = mapped ? read_by_mapfile(reader, path, cpu_id, err) : 0;
    for (const char *name; !found && (name = kt_folder_next(&folder));) {
        if (!mapped && kt_ends_with(name, ".json"))
            return read_folder(reader, path, err);
        if (has_file(folder.path, MAPFILE)) {
            mapped = true;
            found = read_by_mapfile(reader, folder.path, cpu_id, err);
        }
    }
    if (found)
        return found < 0 ? -1 : 0;
    if (!mapped)
        return kt_fail(err, "%s holds no .json file and no " MAPFILE, path);
    return kt_fail(err, "%s: no row of " MAPFILE " fits the CPU '%s'; name one CPU's folder", path,
                   cpu_id);
}

int kt_perf_json_read(const char *path, const char *cpu_id, kt_perf_json_visitor *visit,
                      void *context, struct kt_error *err)
{
    struct reader reader = {.visit = visit, .context = context, .inherits = true};
    struct stat status;
    const int result = !stat(path, &status) && S_ISDIR(status.st_mode)
                           ? read_tree(&reader, path, cpu_id, err)
                           : read_file(&reader, path, err);

    json_decref(reader.standard);
    return result;
}
