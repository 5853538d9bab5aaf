#include "fleet/explorer/reply.h"

#include <jansson.h>
#include <sys/stat.h>

#include "base/embed.h"
#include "base/text.h"

#define PAGE "src/fleet/explorer/page/"
#define TYPE_STYLE "text/css; charset=utf-8"
#define TYPE_SCRIPT "text/javascript; charset=utf-8"

KT_EMBED(kt_explorer_markup, PAGE "index.html");
KT_EMBED(kt_explorer_theme, "src/format/flame/theme.css");
KT_EMBED(kt_explorer_style, PAGE "explorer.css");
KT_EMBED(kt_explorer_main_script, PAGE "main.js");
KT_EMBED(kt_explorer_chart_script, PAGE "chart.js");
KT_EMBED(kt_explorer_controls_script, PAGE "controls.js");
KT_EMBED(kt_explorer_flame_script, PAGE "flame.js");
KT_EMBED(kt_explorer_server_script, PAGE "server.js");
KT_EMBED(kt_explorer_show_script, PAGE "show.js");
KT_EMBED(kt_explorer_table_script, PAGE "table.js");
KT_EMBED(kt_explorer_view_script, PAGE "view.js");

static const struct {
    const char *path, *type, *text;
} page_files[] = {
    {"/", KT_TYPE_HTML, kt_explorer_markup},
    {"/theme.css", TYPE_STYLE, kt_explorer_theme},
    {"/explorer.css", TYPE_STYLE, kt_explorer_style},
    {"/main.js", TYPE_SCRIPT, kt_explorer_main_script},
    {"/chart.js", TYPE_SCRIPT, kt_explorer_chart_script},
    {"/controls.js", TYPE_SCRIPT, kt_explorer_controls_script},
    {"/flame.js", TYPE_SCRIPT, kt_explorer_flame_script},
    {"/server.js", TYPE_SCRIPT, kt_explorer_server_script},
    {"/show.js", TYPE_SCRIPT, kt_explorer_show_script},
    {"/table.js", TYPE_SCRIPT, kt_explorer_table_script},
    {"/view.js", TYPE_SCRIPT, kt_explorer_view_script},
};

/* Takes over the response, which is NULL if memory ran out. */
static enum MHD_Result queue(struct MHD_Connection *connection, unsigned status, const char *type,
                             struct MHD_Response *response)
{
    /* The flame graph's frame inherits this policy, and its script and style are inline. */
    const char *const headers[][2] = {
        {"Content-Security-Policy",
         "default-src 'none'; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; "
         "img-src data:; connect-src 'self'; frame-src blob:; frame-ancestors 'self'; "
         "base-uri 'none'; form-action 'none'"},
        {"Content-Type", type},
        {"Cache-Control", "no-store"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
        {"Referrer-Policy", "no-referrer"},
        {"X-Content-Type-Options", "nosniff"},
        {"WWW-Authenticate", status == MHD_HTTP_UNAUTHORIZED ? "Bearer" : NULL},
        {"Allow", status == MHD_HTTP_METHOD_NOT_ALLOWED ? "GET, HEAD" : NULL},
    };
    bool complete = true;

    if (!response)
        return MHD_NO;
    for (size_t i = 0; i < KT_COUNT_OF(headers); i++)
        complete &=
            !headers[i][1] || MHD_add_response_header(response, headers[i][0], headers[i][1]);

    const enum MHD_Result result =
        complete ? MHD_queue_response(connection, status, response) : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

static struct MHD_Response *copy_of(char *text)
{
    return text ? MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_COPY) : NULL;
}

enum MHD_Result kt_reply_text(struct MHD_Connection *connection, unsigned status, const char *text)
{
    KT_AUTO_FREE char *clean = kt_clean_copy(text);
    KT_AUTO_FREE char *line = clean ? kt_format("%s\n", clean) : NULL;

    return queue(connection, status, "text/plain; charset=utf-8", copy_of(line));
}

bool kt_reply_page_file(struct MHD_Connection *connection, const char *path,
                        enum MHD_Result *result)
{
    for (size_t i = 0; i < KT_COUNT_OF(page_files); i++) {
        if (strcmp(path, page_files[i].path) != 0)
            continue;
        *result = queue(connection, MHD_HTTP_OK, page_files[i].type,
                        MHD_create_response_from_buffer(strlen(page_files[i].text),
                                                        (char *)page_files[i].text,
                                                        MHD_RESPMEM_PERSISTENT));
        return true;
    }
    return false;
}

enum MHD_Result kt_reply_progress(struct MHD_Connection *connection,
                                  const struct kt_progress *progress)
{
    char text[96];

    snprintf(text, sizeof(text), "{\"done\":%zu,\"total\":%zu}\n", (size_t)progress->done,
             (size_t)progress->total);
    return queue(connection, MHD_HTTP_OK, KT_TYPE_JSON, copy_of(text));
}

/* The caller frees it. */
static char *spell_notices(const struct kt_job_news *news)
{
    json_auto_t *lines = json_array();
    int failed = 0;

    for (const char *line = news->notices, *end; (end = strchr(line, '\n')); line = end + 1)
        failed |= json_array_append_new(lines, json_stringn(line, end - line));
    if (news->unsaid)
        failed |= json_array_append_new(lines, json_sprintf("and %zu more", news->unsaid));
    return failed ? NULL : json_dumps(lines, JSON_COMPACT | JSON_ENSURE_ASCII);
}

enum MHD_Result kt_reply_answer(struct MHD_Connection *connection, struct kt_job *job,
                                const char *type)
{
    KT_AUTO_FREE char *notices = spell_notices(job->news);
    struct stat file;
    char stride[24];

    if (!notices || fstat(job->answer, &file))
        return MHD_NO;

    struct MHD_Response *response = MHD_create_response_from_fd64(file.st_size, job->answer);
    if (!response)
        return MHD_NO;
    job->answer = -1;
    snprintf(stride, sizeof(stride), "%zu", KT_MAX(job->question.stride, 1));
    if (MHD_add_response_header(response, "Ktally-Notices", notices) &&
        MHD_add_response_header(response, "Ktally-Stride", stride))
        return queue(connection, MHD_HTTP_OK, type, response);
    MHD_destroy_response(response);
    return MHD_NO;
}
