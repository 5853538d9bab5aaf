#include "fleet/explorer/job.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/text.h"

#define MAX_ANSWER_MIB 256
#define ANSWER_FD 3

int kt_job_init(struct kt_job *job, struct kt_error *err)
{
    void *shared =
        mmap(NULL, sizeof(*job->news), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    job->answer = -1;
    if (shared == MAP_FAILED)
        return kt_fail_memory(err);
    job->news = shared;
    return 0;
}

static void note(void *context, const char *message)
{
    struct kt_job_news *news = context;
    const size_t used = strlen(news->notices);
    char *line = news->notices + used;

    if (used + strlen(message) + 2 > sizeof(news->notices)) {
        news->unsaid++;
        return;
    }
    snprintf(line, sizeof(news->notices) - used, "%s", message);
    kt_clean_text(line);
    line[strlen(line)] = '\n';
}

/* A lower limit that the user has set stays. */
static bool lower_limit(int resource, rlim_t most)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit))
        return false;
    limit.rlim_cur = KT_MIN(limit.rlim_cur, most);
    return !setrlimit(resource, &limit);
}

static int work(struct kt_job *job, struct kt_archive *archive, kt_answerer *answerer,
                uint64_t max_bytes, struct kt_error *err)
{
    struct kt_asking asking = {archive, &job->question, .notices = {note, job->news},
                               .progress = &job->news->progress};

    /* Clients' sockets must close when the server closes them. */
    if (dup2(job->answer, ANSWER_FD) < 0 || close_range(ANSWER_FD + 1, ~0U, 0) ||
        signal(SIGXFSZ, SIG_IGN) == SIG_ERR || !lower_limit(RLIMIT_DATA, max_bytes) ||
        !lower_limit(RLIMIT_FSIZE, (rlim_t)MAX_ANSWER_MIB << 20) ||
        !(asking.out = fdopen(ANSWER_FD, "w")))
        return kt_fail_errno(err, errno, "cannot prepare the query");
    if (answerer(&asking, err))
        return err->code != ENOMEM ? -1
                                   : kt_fail_code(err, ENOMEM,
                                                  "the query needs more than --max-memory; choose "
                                                  "a shorter period or fewer rows");
    if (fflush(asking.out) || ferror(asking.out))
        return kt_fail(err, "the answer is over %d MiB; choose a shorter period or fewer rows",
                       MAX_ANSWER_MIB);
    return 0;
}

int kt_job_start(struct kt_job *job, struct kt_archive *archive, kt_answerer *answerer,
                 uint64_t max_bytes, struct kt_error *err)
{
    const pid_t server = getpid();
    struct kt_job_news *news = job->news;

    news->progress.total = 0;
    job->answer = memfd_create("answer", MFD_CLOEXEC);

    const pid_t child = job->answer < 0 ? -1 : fork();
    if (child < 0)
        return kt_fail_errno(err, errno, "cannot start the query");
    if (child) {
        job->child = child;
        return 0;
    }
    if (!prctl(PR_SET_PDEATHSIG, SIGKILL) && getppid() == server) {
        news->has_failed = work(job, archive, answerer, max_bytes, &news->err);
        news->is_answered = !news->has_failed;
    }
    _exit(0);
}

int kt_job_ended(struct kt_job *job, int wait_status, struct kt_error *err)
{
    job->child = 0;
    if (job->news->is_answered)
        return 0;
    if (!job->news->has_failed)
        return kt_fail(err, "the query's process ended early: %s",
                       strsignal(WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : SIGTERM));
    *err = job->news->err;
    return -1;
}

void kt_job_cancel(struct kt_job *job)
{
    if (job->child)
        kill(job->child, SIGKILL);
    job->child = 0;
}

void kt_job_free(struct kt_job *job)
{
    kt_job_cancel(job);
    kt_close_descriptor(&job->answer);
    if (job->news)
        munmap(job->news, sizeof(*job->news));
    kt_question_free(&job->question);
}
