/* Names JavaScript frames. The stage has found their lines already. */
#include "collect/runtime/operations.h"
#include "v8_format.h"

#include "v8.skel.h"

static const char *text_or(const struct kt_runtime_function *function, unsigned part,
                           const char *otherwise)
{
    const char *text = kt_function_text(function, part);

    return *text ? text : otherwise;
}

static void name(struct kt_runtime_naming *naming)
{
    const struct kt_runtime_function *function = naming->function;
    const uint32_t origin = function->numbers[KT_V8_ORIGIN];

    naming->frame = (struct kt_frame){
        .function = origin == KT_V8_REGEXP ? "<regular expression>"
                                           : text_or(function, KT_V8_NAME, "<anonymous>"),
        .source_file =
            text_or(function, KT_V8_FILE, origin == KT_V8_SCRIPT ? "<eval>" : "<built-in>"),
        .line = function->numbers[KT_V8_LINE_BASE] + naming->position,
        .kind = KT_FRAME_JAVASCRIPT,
    };
}

const struct kt_runtime_operations kt_v8_operations = {
    .program = "node",
    .library = "libnode.so.*",
    .unknown = "[unknown JavaScript function]",
    .object = v8_bpf__elf_bytes,
    .name = name,
};
