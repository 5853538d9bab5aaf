/*
 * A source is what the names of user frames come from: a mapped file, or a JIT's perf map. This is
 * what the two have in common: descriptors, questions to the parsers, and the rules for letting go.
 *
 * A source is open while we hold descriptors for it. If that keeps a mount busy, we watch one
 * process that uses it, its holder, and close the source soon after that has gone and no other has
 * been sampled in it. Its answers outlast its closing, so rows that were taken before still get
 * their names. When descriptors or memory run short, the tenant that has the most gives way.
 *
 * The caller holds `lock`, except where noted.
 */
#ifndef KT_COLLECT_SAMPLE_SOURCES_H
#define KT_COLLECT_SAMPLE_SOURCES_H

#include "collect/read/readers.h"
#include "collect/sample/answers.h"
#include "collect/sample/budget.h"

/* Why a frame has no name that it could have had. Each is a reason of the loss "unnamed". */
enum kt_nameless {
    KT_NAMED,
    KT_NAMELESS_UNREACHABLE,
    KT_NAMELESS_UNREADABLE,
    KT_NAMELESS_TOO_SLOW,
    KT_NAMELESS_OVER_BUDGET,
    KT_NAMELESS_REUSED,
    KT_NAMELESS_COUNT,
};

struct kt_source;

struct kt_source_kind {
    enum kt_request_kind naming;
    /* Writes the start of a naming request, and returns its size; 0 if it is too early for one. */
    size_t (*begin_request)(const struct kt_source *source, void *body);
    /* Takes what comes before the answers in the reply. May be NULL. */
    void (*take_status)(struct kt_source *source, struct kt_cursor *reply);
    /* The source has begun or ceased to close, has closed, or has failed. May be NULL. */
    void (*changed)(struct kt_source *source);
    void (*tell_failure)(struct kt_source *source, const char *why);
    bool is_one_process; /* so no other can become its holder */
};

struct kt_source {
    struct kt_subject subject; /* first, so that a job's callback can convert it */
    struct kt_sources *all;
    const struct kt_source_kind *kind;
    struct kt_answers answers;
    int fds[KT_PACKET_DESCRIPTORS]; /* O_PATH: a file and perhaps a root, or a /tmp; or -1 */
    struct kt_holder *holder;
    uint64_t epoch;          /* the latest in which something referred to it */
    uint64_t round;          /* the same, of sources->round */
    uint64_t used_ns;        /* the same, on the clock */
    uint64_t closing_ns;     /* since when it has been about to close; or 0 */
    uint64_t refused_ns;     /* when it failed for a reason that may pass; or 0 */
    uint64_t refused_tenant; /* whose it was then */
    uint64_t silent_round;   /* it gave up its answers, and takes no question before this round */
    uint32_t tried_pid;      /* the last process that was tried as its holder */
    uint32_t finding;        /* the jobs that are looking for it */
    enum kt_nameless lack;   /* the reason, if it has no answer */
    bool failed;             /* it will not be read again */
    bool naming;             /* a parser has some of its open questions */
    bool stale_reply;        /* and those have been dropped since */
    bool plain;              /* a job has failed, so the next ones get no root and read no DWARF */
    bool pins_mount;
    bool kept_open;
};

struct kt_sources {
    const struct kt_sample_plan *plan;
    const struct kt_budget *budget;
    pthread_mutex_t lock;
    struct kt_readers *readers;
    struct kt_map by_id;
    struct kt_map holders; /* by pid */
    int holders_fd;        /* readable when one of them has ended */
    uint64_t epoch;
    uint64_t round;  /* counts the drains */
    uint64_t now_ns; /* as of the latest kt_sources_stamp */
    size_t open_count, answer_bytes;
    uint64_t gave_way; /* the tenant that last had to */
    unsigned notices_given;
    bool opened_since_review;
};

/* Without the lock. The caller then sets `readers`, and frees them and each source first. */
int kt_sources_init(struct kt_sources *sources, const struct kt_sample_plan *plan,
                    const struct kt_budget *budget, struct kt_error *err);
void kt_sources_free(struct kt_sources *sources);

/* Reads the clock, for the calls that follow. */
void kt_sources_stamp(struct kt_sources *sources);

/* Makes a zeroed source one of them. False when memory runs out. */
bool kt_sources_add(struct kt_sources *sources, struct kt_source *source,
                    const struct kt_source_kind *kind, struct kt_subject subject);
void kt_sources_remove(struct kt_source *source);

/* Takes the descriptors that an opener has found for the process `pid`. */
void kt_source_open(struct kt_source *source, int fds[KT_PACKET_DESCRIPTORS], bool pins_mount,
                    uint32_t pid);
void kt_source_close(struct kt_source *source);

static inline bool kt_source_is_open(const struct kt_source *source)
{
    return source->fds[0] >= 0;
}

/* Whether answers can still be had from it. */
static inline bool kt_source_can_answer(const struct kt_source *source)
{
    return !source->failed && (kt_source_is_open(source) || source->finding);
}

/* Whether the process that it was held for has gone. */
bool kt_source_is_orphan(const struct kt_source *source);
void kt_source_drop_holder(struct kt_source *source);

/* Says that something refers to it, on behalf of a tenant's process. Either may be 0. */
void kt_source_use(struct kt_source *source, uint64_t tenant, uint32_t pid);

/* The root that a job is to get, or -1. */
static inline int kt_source_root(const struct kt_source *source)
{
    return source->plain ? -1 : source->fds[1];
}

/*
 * Whether a job that ended so is worth another try, in the plain way. The fault may lie in the
 * DWARF, or under the root, which is one tenant's own while others may use the file too.
 */
bool kt_source_tries_plainly(struct kt_source *source, enum kt_job_end end);

/* Notes a failure that may pass, or that another tenant would not meet. */
void kt_source_note_refusal(struct kt_source *source);

/* Gives it up, and tells the user why. */
void kt_source_fail(struct kt_source *source, enum kt_job_end end, const char *why);

/* True if there is nothing to wait for: the answer is here, or there will be none. */
bool kt_source_ask(struct kt_source *source, struct kt_question question);

/* Fills `names`, which last while the lock is held; or says why there are none. */
enum kt_nameless kt_source_answer(const struct kt_source *source, struct kt_question question,
                                  struct kt_code_names *names);

/* Sends the open questions of one source, or of all, to the parsers. */
void kt_source_send(struct kt_source *source);
void kt_sources_send(struct kt_sources *sources);

/*
 * The source that is to give way: of the tenant whose sources weigh the most, the one that has gone
 * unused for longest. `extra` is added to the weight of `tenant`. NULL if that tenant has none.
 */
struct kt_source *kt_sources_victim(struct kt_sources *sources,
                                    uint64_t (*weigh)(const struct kt_source *source),
                                    uint64_t tenant, uint64_t extra);

/* Notes which holders have ended. */
void kt_sources_check_holders(struct kt_sources *sources);

/* Whether some source waits to be closed, or there are too many open. */
bool kt_sources_want_review(const struct kt_sources *sources);

/* Closes what is no longer wanted. All rows taken so far must have asked their questions. */
void kt_sources_review(struct kt_sources *sources);

/* Drops the answers that no row needs: those of JITs, and with `of_files` the others too. */
void kt_sources_drop_answers(struct kt_sources *sources, bool of_files);

/* Whether another notice about a source may be given. There are only a few in a run. */
bool kt_sources_may_tell(struct kt_sources *sources);

#endif
