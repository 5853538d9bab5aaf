/* Gives the readers of rocprofv3's files a stream of plain text, as base/input.h makes it. */
#ifndef KT_FORMAT_ROCM_TEXT_H
#define KT_FORMAT_ROCM_TEXT_H

#include "format/rocm/rocm.h"

typedef int kt_rocm_text_reader(struct kt_rocm_input text, void *context);

/* Calls `read`, which fills `err` if it fails. A fault in the file itself takes that error's place.
 */
int kt_rocm_read_text(struct kt_rocm_input file, kt_rocm_text_reader *read, void *context,
                      struct kt_error *err);

#endif
