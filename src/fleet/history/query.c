#include "fleet/history/query.h"

#include <ctype.h>

#include "base/text.h"
#include "fleet/labels.h"

/* Only letters and digits stand for themselves, so no text can end the literal. */
static void put_literal(FILE *sql, const char *text, const char *ending)
{
    fputc('\'', sql);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        fprintf(sql, *at < 0x80 && isalnum(*at) ? "%c" : "\\x%02x", *at);
    fprintf(sql, "%s'", ending);
}

void kt_query_label(struct kt_query *query, const char *key)
{
    if (!strcmp(key, "host") || !strcmp(key, "cgroup") || !strcmp(key, "comm")) {
        fputs(key, query->sql);
        return;
    }
    fputs("label_values[indexOf(label_keys, ", query->sql);
    put_literal(query->sql, key, "");
    fputs(")]", query->sql);
}

static void put_match(struct kt_query *query, const struct kt_label *wanted)
{
    fputs(" OR ", query->sql);
    kt_query_label(query, wanted->key);
    fputs(" = ", query->sql);
    put_literal(query->sql, wanted->value, "");
    if (strcmp(wanted->key, "cgroup") != 0)
        return;
    fputs(" OR position(concat('/', cgroup), ", query->sql);
    fputs("concat('/', ", query->sql);
    put_literal(query->sql, wanted->value, *wanted->value ? "/" : "");
    fputs(")) = 1", query->sql);
}

void kt_query_where(struct kt_query *query, const struct kt_filter *filter, bool hosts_only)
{
    for (size_t i = 0; i < filter->where_count; i++) {
        const char *key = filter->where[i].key;
        size_t first = 0;
        while (strcmp(filter->where[first].key, key) != 0)
            first++;
        if (first < i || (hosts_only && kt_label_varies_on_host(key)))
            continue;
        fputs(" AND (0", query->sql);
        for (size_t j = i; j < filter->where_count; j++)
            if (!strcmp(filter->where[j].key, key))
                put_match(query, &filter->where[j]);
        fputc(')', query->sql);
    }
}

bool kt_query_known_id(struct kt_query *query, const struct kt_intern *ids, uint32_t *dense)
{
    const uint64_t id = kt_query_u64(query);

    return kt_intern_find(ids, &id, sizeof(id), dense);
}
