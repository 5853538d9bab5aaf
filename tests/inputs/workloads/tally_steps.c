/* Takes the steps on its command line in turn, such as: join DIR touch 1000 name late spin 20. */
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tally.h"

static void *take_steps(void *steps);

/* Makes `depth` nested cgroups below the current folder, and joins the last. */
static void descend(long depth)
{
    while (depth--)
        if (mkdir("d", 0755) || chdir("d"))
            err(1, "cannot make a nested cgroup");
    join(".");
}

/* Two instructions a round. */
static void loop(long rounds)
{
#ifdef __aarch64__
    __asm__ volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(rounds) : : "cc");
#else
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(rounds) : : "cc");
#endif
}

static void nap(long times)
{
    while (times--)
        usleep(100);
}

static void doze(long milliseconds)
{
    usleep(milliseconds * 1000);
}

static void touch_and_drop(long pages)
{
    touch(pages, 0);
}

static void touch_and_keep(long pages)
{
    touch(pages, 1);
}

static void move_to(long cpu)
{
    pin((int)cpu);
}

/* Only the child goes on, and the parent waits for it, `times` times over. */
static void repeat(long times)
{
    for (; times--; wait(NULL))
        if (!fork())
            return;
    exit(0);
}

struct errand {
    pthread_t sender;
    const char *name, *cgroup;
    _Atomic bool done;
};

static void *run_errand(void *argument)
{
    struct errand *errand = argument;

    pin(0);
    doze(20);
    if (errand->name)
        pthread_setname_np(errand->sender, errand->name);
    else
        join(errand->cgroup);
    errand->done = true;
    return NULL;
}

/* Has a thread on CPU 0 rename or move this one, which keeps its own CPU meanwhile. */
static void send_errand(const char *name, const char *cgroup)
{
    struct errand errand = {pthread_self(), name, cgroup, false};
    pthread_t thread;

    pthread_create(&thread, NULL, run_errand, &errand);
    while (!errand.done)
        ;
    pthread_detach(thread);
}

static void take_step(const char *verb, const char *argument)
{
    static const struct {
        const char *verb;
        void (*take)(long);
    } steps[] = {{"spin", spin},   {"touch", touch_and_drop}, {"hold", touch_and_keep},
                 {"nap", nap},     {"sleep", doze},           {"descend", descend},
                 {"cpu", move_to}, {"fork", repeat},          {"loop", loop}};

    for (size_t i = 0; i < sizeof(steps) / sizeof(steps[0]); i++) {
        if (!strcmp(verb, steps[i].verb)) {
            steps[i].take(strtol(argument, NULL, 10));
            return;
        }
    }
    if (!strcmp(verb, "join"))
        join(argument);
    else if (!strcmp(verb, "name"))
        prctl(PR_SET_NAME, argument);
    else if (!strcmp(verb, "join-afar"))
        send_errand(NULL, argument);
    else if (!strcmp(verb, "name-afar"))
        send_errand(argument, NULL);
    else if (!strcmp(verb, "await"))
        while (access(argument, F_OK))
            usleep(1000);
    else if (!strcmp(verb, "say"))
        close(creat(argument, 0644));
    else
        errx(2, "unknown step: %s", verb);
}

/* "exec" runs the rest as a command. "thread" leaves the rest to a new thread, and exits. */
static void *take_steps(void *steps)
{
    pthread_t thread;

    for (char **step = steps; step[0] && step[1]; step += 2) {
        if (!strcmp(*step, "exec")) {
            execvp(step[1], step + 1);
            err(1, "%s", step[1]);
        }
        if (!strcmp(*step, "thread")) {
            pthread_create(&thread, NULL, take_steps, step + 1);
            pthread_exit(NULL);
        }
        take_step(step[0], step[1]);
    }
    exit(0);
}

int main(int argc, char **argv)
{
    take_steps(argv + (argc > 0));
}
