/* INI files as people write them: indented, quoted, commented and in any letter case. */
#ifndef KT_BASE_INIFILE_H
#define KT_BASE_INIFILE_H

#include "base/error.h"

/* Its strings last until the handler returns. */
struct kt_ini_entry {
    const char *section; /* empty before the first heading */
    const char *key;     /* as it was written */
    const char *name;    /* the key in lower case, with '-' for '_' and spaces */
    const char *value;   /* without quotes */
    const char *line;    /* without its comment, for keys that hold ':' or '=' themselves */
    unsigned line_number;
};

typedef int kt_ini_handler(void *context, const struct kt_ini_entry *entry, struct kt_error *err);

/* Stops at the first fault, the handler's or the file's. The error begins with PATH:LINE. */
int kt_ini_read(const char *path, kt_ini_handler *handler, void *context, struct kt_error *err);

/* Takes a pair of quotation marks off a value, in place. For a handler that splits the line itself.
 */
char *kt_ini_unquote(char *value);

#endif
