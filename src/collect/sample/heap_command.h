/*
 * Guesses which files may bring an allocator into the measured processes. A probe must be there
 * before a program starts to see its first blocks, and costs nothing in a file that is not loaded.
 */
#ifndef KT_COLLECT_SAMPLE_HEAP_COMMAND_H
#define KT_COLLECT_SAMPLE_HEAP_COMMAND_H

#include "base/error.h"

/* `visit` gets paths, which need not exist, and may get one more than once. */
struct kt_path_visitor {
    int (*visit)(void *context, const char *path, struct kt_error *err);
    void *context;
};

/* A command's program with its libraries, and those that it names in LD_PRELOAD=. */
int kt_visit_files_of_command(char *const *command, const struct kt_path_visitor *visitor,
                              struct kt_error *err);

/*
 * For its children: the machine's allocator libraries, and each file that a word names, in the
 * command or in a script that it runs. The command may be NULL.
 */
int kt_visit_files_of_children(char *const *command, const struct kt_path_visitor *visitor,
                               struct kt_error *err);

#endif
