/* Writes the page: its markup and style, the profile, and the scripts. */
#include <string.h>

#include "base/embed.h"
#include "format/flame/data.h"

/* In the order in which they run. */
/* clang-format off */
#define EACH_SCRIPT(DO) \
    DO(text) DO(profile) DO(tree) DO(times) DO(ratio) DO(figures) DO(search) DO(activity) \
    DO(colour) DO(graph) DO(strip) DO(detail) DO(list) DO(address) DO(page) DO(controls)
/* clang-format on */
#define EMBED_SCRIPT(name) KT_EMBED(kt_flame_##name##_script, "src/format/flame/page/" #name ".js");
#define LIST_SCRIPT(name) kt_flame_##name##_script,

KT_EMBED(kt_flame_markup, "src/format/flame/page/page.html");
KT_EMBED(kt_flame_theme, "src/format/flame/theme.css");
KT_EMBED(kt_flame_style, "src/format/flame/page/page.css");
EACH_SCRIPT(EMBED_SCRIPT)

int kt_flame_write_html(FILE *out, const struct kt_profile *profile,
                        const struct kt_flame_options *options, struct kt_error *err)
{
    static const char *const scripts[] = {EACH_SCRIPT(LIST_SCRIPT)};
    KT_CLEANUP(kt_flame_stacks_free) struct kt_flame_stacks stacks = {0};
    const char *head_end = strstr(kt_flame_markup, "</head>");
    const char *body_end = strstr(kt_flame_markup, "</body>");

    if (kt_flame_stacks_build(&stacks, profile, options, err))
        return -1;
    fprintf(out, "%.*s<style>\n%s%s</style>\n%.*s", (int)(head_end - kt_flame_markup),
            kt_flame_markup, kt_flame_theme, kt_flame_style, (int)(body_end - head_end), head_end);
    fputs("<script type=\"application/json\" id=\"profile\">", out);
    if (kt_flame_write_data(out, &stacks, err))
        return -1;
    fputs("</script>\n<script>\n", out);
    for (size_t i = 0; i < KT_COUNT_OF(scripts); i++)
        fputs(scripts[i], out);
    fprintf(out, "</script>\n%s", body_end);
    return 0;
}
