/* The files that a command's words name, and those that a process runs. */
#ifndef KT_HOST_PROGRAMS_H
#define KT_HOST_PROGRAMS_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

/* What can stand between the names of files in a shell script. */
#define KT_SHELL_SEPARATORS " \t\n:;&|()<>=!\"'`"

/* Finds the regular file that a word names, by PATH if it has no slash. */
bool kt_find_program(const char *word, char path[PATH_MAX]);

/* Goes through the code that a process has mapped from files. Zero it, and set `pid`. */
struct kt_code_mappings {
    pid_t pid;
    /* The current mapping. */
    uint64_t start, end;
    const char *path;
    const char *file; /* its device, inode and path, as one text */

    FILE *maps;
    char *line;
    size_t line_size;
};

/* False after the last one, or if the process has gone. */
bool kt_code_mappings_next(struct kt_code_mappings *mappings);
void kt_code_mappings_close(struct kt_code_mappings *mappings);

#endif
