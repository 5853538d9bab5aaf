/* Names Ruby's frames as the backtraces of Ruby 3.4 do: Shop#price, Shop.open, block in Shop#price.
 */
#include <ctype.h>
#include <string.h>

#include "collect/runtime/operations.h"
#include "ruby_format.h"

#include "ruby.skel.h"

/* What follows the words like "rescue in block (2 levels) in" that begin a label. */
static const char *method_of(const char *label)
{
    for (const char *in; (in = strstr(label, " in "));)
        label = in + strlen(" in ");
    return label;
}

static void name(struct kt_runtime_naming *naming)
{
    const struct kt_runtime_function *function = naming->function;
    const char *label = kt_function_text(function, KT_RUBY_LABEL);
    const char *owner = kt_function_text(function, KT_RUBY_OWNER);
    const char *path = kt_function_text(function, KT_RUBY_PATH);
    const char *method = function->numbers[KT_RUBY_IS_PLAIN] ? label : method_of(label);

    /* A name like #<Class:0x...> holds an address, and a label like <main> is no method's. */
    const bool qualified =
        *owner && *owner != '#' && !(*method == '<' && isalpha((unsigned char)method[1]));
    snprintf(naming->text, sizeof(naming->text), "%.*s%s%c%s", (int)(method - label), label, owner,
             function->numbers[KT_RUBY_IS_SINGLETON] ? '.' : '#', method);
    naming->frame = (struct kt_frame){
        .function = qualified ? naming->text : label,
        .source_file = *path ? path : NULL,
        .line = function->numbers[KT_RUBY_LINE_BASE] + naming->position,
        .kind = KT_FRAME_RUBY,
    };
}

const struct kt_runtime_operations kt_ruby_operations = {
    .program = "ruby",
    .library = "libruby*.so.*",
    .unknown = "[unknown Ruby method]",
    .object = ruby_bpf__elf_bytes,
    .name = name,
};
