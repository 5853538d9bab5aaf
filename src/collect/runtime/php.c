/* Names PHP's frames as its own backtraces do. A function written in C has no file. */
#include "collect/runtime/operations.h"
#include "php_format.h"

#include "php.skel.h"

static void name(struct kt_runtime_naming *naming)
{
    const struct kt_runtime_function *function = naming->function;
    const char *class = kt_function_text(function, KT_PHP_CLASS);
    const char *own = kt_function_text(function, KT_PHP_NAME);
    const char *file = kt_function_text(function, KT_PHP_FILE);
    const bool has_line = *file && naming->position != KT_NO_POSITION;

    snprintf(naming->text, sizeof(naming->text), "%s%s%s", class, *class ? "::" : "",
             *own || !*file ? own : "{main}");
    naming->frame = (struct kt_frame){
        .function = naming->text,
        .source_file = *file ? file : NULL,
        .line = has_line ? function->numbers[KT_PHP_FIRST_LINE] + naming->position : 0,
        .kind = KT_FRAME_PHP,
    };
}

const struct kt_runtime_operations kt_php_operations = {
    .program = "php",
    .library = "libphp*.so",
    .unknown = "[unknown PHP function]",
    .object = php_bpf__elf_bytes,
    .name = name,
};
