/* The one table of frame kinds. */
#include "profile/frame_kind.h"

#include <fnmatch.h>
#include <stddef.h>

#define PATTERNS(...) ((const char *const[]){__VA_ARGS__, NULL})

const struct kt_frame_kind_info kt_frame_kinds[] = {
    [KT_FRAME_NATIVE] = {"native", "", NULL},
    [KT_FRAME_KERNEL] = {"kernel", "[kernel.kallsyms]", NULL},
    [KT_FRAME_PYTHON] = {"python", "[python]", PATTERNS("*.py", "<*>")},
    [KT_FRAME_JIT] = {"jit", "[jit]", NULL},
    [KT_FRAME_GPU] = {"gpu", "[gpu]", NULL},
    [KT_FRAME_MARKER] = {"marker", "[marker]", NULL},
    [KT_FRAME_JAVA] = {"java", "[java]", PATTERNS("*.java", "*.kt", "*.scala", "*.groovy")},
    [KT_FRAME_JAVASCRIPT] = {"javascript", "[javascript]",
                             PATTERNS("*.[jt]s", "*.[cm][jt]s", "node:*")},
    [KT_FRAME_RUBY] = {"ruby", "[ruby]", PATTERNS("*.rb", "*.erb", "<internal:*>")},
    [KT_FRAME_PHP] = {"php", "[php]", PATTERNS("*.php", "*.phtml")},
    [KT_FRAME_PERL] = {"perl", "[perl]", PATTERNS("*.p[lm]")},
};

/* From the last kind, so that Ruby's names in angle brackets are not taken for Python's. */
enum kt_frame_kind kt_frame_kind_of_source(const char *file)
{
    for (enum kt_frame_kind kind = KT_FRAME_KIND_COUNT - 1; kind > KT_FRAME_NATIVE; kind--)
        for (const char *const *pattern = kt_frame_kinds[kind].sources; pattern && *pattern;
             pattern++)
            if (!fnmatch(*pattern, file, 0))
                return kind;
    return KT_FRAME_NATIVE;
}
