#include "format/prometheus.h"

#include "base/text.h"

void kt_prometheus_family(FILE *out, const char *name, const char *help)
{
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
            kt_ends_with(name, "_total") ? "counter" : "gauge");
}

static void put_escaped(FILE *out, const char *text)
{
    for (;;) {
        const size_t plain = strcspn(text, "\\\"\n");
        fwrite(text, 1, plain, out);
        if (!text[plain])
            return;
        fprintf(out, "\\%c", text[plain] == '\n' ? 'n' : text[plain]);
        text += plain + 1;
    }
}

void kt_prometheus_series(FILE *out, const char *name, const struct kt_label *labels, size_t count,
                          double value)
{
    bool any = false;

    fputs(name, out);
    for (size_t i = 0; i < count; i++) {
        if (!*labels[i].value)
            continue;
        fprintf(out, "%c%s=\"", any ? ',' : '{', labels[i].key);
        put_escaped(out, labels[i].value);
        fputc('"', out);
        any = true;
    }
    fprintf(out, "%s %.16g\n", any ? "}" : "", value);
}
