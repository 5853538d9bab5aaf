/*
 * What a tenant can do with a cgroup that is delegated to it. It must already be in FOLDER.
 *   tally_tenant FOLDER churn COUNT   passes through COUNT cgroups, and removes each at once
 *   tally_tenant FOLDER nest COUNT    goes COUNT cgroups deep, with long names, and removes them
 */
#include <string.h>
#include <sys/stat.h>

#include "tally.h"

static void churn(int top, long count)
{
    char name[32];

    for (long i = 0; i < count; i++) {
        snprintf(name, sizeof(name), "job-%ld", i);
        if (mkdir(name, 0755))
            err(1, "%s", name);
        join(name);
        sched_yield();
        join_at(top);
        rmdir(name);
    }
}

static void nest(int top, long count)
{
    char name[251] = "";

    memset(name, 'n', sizeof(name) - 1);
    for (long i = 0; i < count; i++) {
        if (mkdir(name, 0755) || chdir(name))
            err(1, "cannot make a nested cgroup");
        join(".");
        sched_yield();
    }
    spin(100);
    join_at(top);
    for (long i = 0; i < count; i++)
        if (chdir("..") || rmdir(name))
            err(1, "cannot remove a nested cgroup");
}

int main(int argc, char **argv)
{
    if (argc != 4 || chdir(argv[1]))
        errx(2, "usage: tally_tenant FOLDER churn|nest COUNT");
    (strcmp(argv[2], "nest") != 0 ? churn : nest)(open(".", O_RDONLY), strtol(argv[3], NULL, 10));
    return 0;
}
