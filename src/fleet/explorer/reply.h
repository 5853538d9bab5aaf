/* The explorer's HTTP replies, with the headers that keep a browser from misusing them. */
#ifndef KT_FLEET_EXPLORER_REPLY_H
#define KT_FLEET_EXPLORER_REPLY_H

#include <microhttpd.h>

#include "fleet/explorer/job.h"

#define KT_TYPE_HTML "text/html; charset=utf-8"
#define KT_TYPE_JSON "application/json"

/* One line of plain text. */
enum MHD_Result kt_reply_text(struct MHD_Connection *connection, unsigned status, const char *text);

/* Sends the file of the page that has this path, and returns false if there is none. */
bool kt_reply_page_file(struct MHD_Connection *connection, const char *path,
                        enum MHD_Result *result);

enum MHD_Result kt_reply_progress(struct MHD_Connection *connection,
                                  const struct kt_progress *progress);

/* Takes over the job's answer. Its notices, as a JSON array, and its stride go in headers. */
enum MHD_Result kt_reply_answer(struct MHD_Connection *connection, struct kt_job *job,
                                const char *type);

#endif
