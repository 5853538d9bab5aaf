/* The code objects that bpf/sample/python.h has announced: names, files and line tables. */
#ifndef KT_COLLECT_PYTHON_CODE_H
#define KT_COLLECT_PYTHON_CODE_H

#include "base/map.h"
#include "profile/profile.h"

/* A zeroed one is empty. */
struct kt_python_codes {
    struct kt_map by_id;
};

void kt_python_codes_free(struct kt_python_codes *codes);

/* Takes a kt_python_code. If it cannot be kept, its frames will show as unknown. */
void kt_python_codes_add(struct kt_python_codes *codes, const void *record, size_t size);

/* The strings last until the code is swept. */
struct kt_frame kt_python_codes_describe(const struct kt_python_codes *codes, uint64_t frame);

void kt_python_codes_keep(struct kt_python_codes *codes, uint64_t frame, uint64_t epoch);

/* Forgets what was last announced or kept before `epoch`. */
void kt_python_codes_sweep(struct kt_python_codes *codes, uint64_t epoch);

#endif
