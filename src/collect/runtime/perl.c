/* Names Perl's frames as caller() does. */
#include "collect/runtime/operations.h"
#include "perl_format.h"

#include "perl.skel.h"

static void name(struct kt_runtime_naming *naming)
{
    const struct kt_runtime_function *function = naming->function;
    const uint32_t type = function->numbers[KT_PERL_FRAME_TYPE];
    const char *package = kt_function_text(function, KT_PERL_PACKAGE);

    snprintf(naming->text, sizeof(naming->text), "%s%s%s", package, *package ? "::" : "",
             kt_function_text(function, KT_PERL_NAME));
    naming->frame = (struct kt_frame){
        .function = type == KT_PERL_IN_SUB    ? naming->text
                    : type == KT_PERL_IN_EVAL ? "(eval)"
                                              : "(main)",
        .source_file = kt_function_text(function, KT_PERL_FILE),
        .line = function->numbers[KT_PERL_LINE_BASE] + naming->position,
        .kind = KT_FRAME_PERL,
    };
}

const struct kt_runtime_operations kt_perl_operations = {
    .program = "perl",
    .library = "libperl.so.*",
    .unknown = "[unknown Perl sub]",
    .object = perl_bpf__elf_bytes,
    .name = name,
};
