/* Posting to one server. No message from here holds a secret or more of the URL than its host. */
#ifndef KT_FLEET_HTTP_H
#define KT_FLEET_HTTP_H

#include "fleet/store/store.h"
#include "profile/profile.h"

/* All strings are borrowed for the client's life, and all but the URL may be NULL. */
struct kt_endpoint {
    const char *url;
    const char *auth_file; /* else KTALLY_SINK_AUTH_FILE, else the text of KTALLY_SINK_AUTH */
    const char *ca_file;   /* else SSL_CERT_FILE, else the system's certificates */
    const char *tenant;
    uint32_t profile_ttl_days, usage_ttl_days; /* for ClickHouse; 0 leaves them as they are */
};

#define KT_TTL_NONE UINT32_MAX

enum kt_outcome {
    KT_DONE,
    KT_TRY_AGAIN,
    KT_REFUSED, /* this content will never be taken */
};

struct kt_request {
    const char *path;                  /* added to the URL's own; may be NULL */
    const struct kt_label *parameters; /* added to the URL's query */
    size_t parameter_count;
    const char *headers[2]; /* more of them, or NULL */
    const char *form_file;  /* send the body as a form's file with this name; may be NULL */
    struct kt_bytes body;
    bool is_query;  /* the reply may be slow and long */
    bool only_once; /* the server would count a repeat, so libcurl must not make one */
    /* Turns the body of a failure into text, in place. May be NULL. */
    void (*unwrap)(char *body, size_t size);
};

struct kt_reply {
    bool was_sent;        /* the request, or a part of it, left this machine */
    long status;          /* 0 if none came */
    struct kt_bytes body; /* followed by a NUL; the caller frees it */
};

struct kt_http;
struct kt_sink;

/* Checks the URL and the credentials, but connects only when it first posts. */
int kt_http_open(const struct kt_sink *sink, const struct kt_endpoint *endpoint,
                 struct kt_http **http, struct kt_error *err);
void kt_http_free(struct kt_http *http);
KT_DEFINE_CLEANUP(struct kt_http, kt_http_free)

/* Sets the error unless the outcome is KT_DONE. */
enum kt_outcome kt_http_post(struct kt_http *http, const struct kt_request *request,
                             struct kt_reply *reply, struct kt_error *err);

/* Whether the last reply had a header of this name. */
bool kt_http_reply_has_header(struct kt_http *http, const char *name);

/* The wait that the last reply asked for, or 0. */
uint64_t kt_http_retry_after_ns(const struct kt_http *http);

/* From any thread: posts fail from this time on CLOCK_MONOTONIC, even one that has begun. */
void kt_http_set_deadline(struct kt_http *http, uint64_t deadline_ns);

/* From any thread: the bytes of all bodies so far. */
uint64_t kt_http_bytes_sent(const struct kt_http *http);

static inline void kt_reply_free(struct kt_reply *reply)
{
    kt_bytes_free(&reply->body);
}

#endif
