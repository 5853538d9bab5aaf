/*
 * The accounts form a tree like the cgroups'. When it is full, a new cgroup takes the place of one
 * in a far more crowded branch if there is such a branch, and is otherwise charged to its ancestor.
 */
#include "fleet/server/ledger.h"

#include <math.h>
#include <sys/queue.h>

#include "base/hash.h"
#include "base/text.h"
#include "format/prometheus.h"
#include "profile/view.h"
#include "share.h"

#define BYTE_SECONDS_PER_GIB_HOUR (0x1p30 * 3600)
/* An account that gives way takes its series along, so only a far larger branch has to. */
#define CROWDED_BY 32

enum figure {
    CPU_SECONDS,
    MEMORY,
    COST,
    START,
    ESTIMATED_COST,
    UNBILLED,
    FIGURE_COUNT,
};

enum tally {
    EVENTS,
    ENABLED,
    RUNNING,
    UNKNOWN,
    TALLY_COUNT,
};

struct family {
    const char *name, *help;
    double scale;
};

static const struct family figure_families[FIGURE_COUNT] = {
    {"ktally_cgroup_cpu_seconds_total",
     "CPU time, without the cgroups below that have a series of their own.", 1},
    {"ktally_cgroup_memory_byte_seconds_total", "Memory in use, summed over time.",
     BYTE_SECONDS_PER_GIB_HOUR},
    {"ktally_cgroup_cost_total", "Cost at the agent's prices.", 1},
    {"ktally_cgroup_start_time_seconds", "When the cgroup's series began at zero, in Unix time.",
     1e-9},
    {"ktally_cgroup_estimated_cost_total",
     "The part of the cost that is for times when a priced event had no counter.", 1},
    {"ktally_cgroup_unbilled_event_seconds_total",
     "CPU time whose priced events are not in the cost: they had no counter, and no estimate.", 1},
};

static const struct family tally_families[TALLY_COUNT] = {
    {"ktally_cgroup_events_total", "Events, estimated for the time without a counter.", 1},
    {"ktally_cgroup_event_enabled_seconds_total", "Time for which the event was wanted.", 1e-9},
    {"ktally_cgroup_event_running_seconds_total", "Time for which the event was counted.", 1e-9},
    {"ktally_cgroup_event_unknown_seconds",
     "Time whose events are in no total yet, since the cgroup has never had the counter.", 1e-9},
};

static const struct family wait_family = {"ktally_cgroup_wait_seconds_total",
                                          "Time that threads spent off a CPU, summed over them.",
                                          1e-9};

/* The last also takes any that is not listed. */
static const char *const wait_reasons[] = {"sleep",     "lock",   "disk", "poll",
                                           "throttled", "queued", "other"};

#define WAIT_COUNT KT_COUNT_OF(wait_reasons)

struct event_account {
    double tallies[TALLY_COUNT];
    struct kt_event_rate rate;
    double least_unknown; /* the events that were seen in the unknown time */
};

/* A cgroup's ancestors always have accounts, so that there is one to fold into. */
struct account {
    char *path;              /* as the kernel spells it */
    char *label;             /* clean: paths that clean to the same text share an account */
    struct kt_labels labels; /* one block, with their text */
    struct account *parent;
    LIST_HEAD(, account) children; /* the newest first */
    LIST_ENTRY(account) sibling;
    size_t child_count;
    size_t own_size, size; /* as in share.h: without its descendants, and with them */
    bool is_usage;
    bool shown; /* it has been charged */
    uint64_t charged_ns;
    double figures[FIGURE_COUNT];
    double waits[WAIT_COUNT];
    struct event_account events[];
};

static void account_free(void *value)
{
    struct account *account = value;

    free(account->path);
    free(account->label);
    free((void *)account->labels.items);
    free(account);
}

KT_DEFINE_CLEANUP(struct account, account_free)

static uint64_t key_of(const char *label)
{
    return kt_hash(label, strlen(label));
}

/* The account must have no children, and the caller takes it out of the map. */
static void close_account(struct kt_ledger *ledger, struct account *account)
{
    LIST_REMOVE(account, sibling);
    account->parent->child_count--;
    for (struct account *above = account->parent; above; above = above->parent)
        above->size -= account->size;
    ledger->size -= account->size;
    account_free(account);
}

/* The largest child of `parent`, if it is larger than `least`. */
static struct account *largest_child(const struct account *parent, size_t least)
{
    struct account *largest = NULL, *child;

    /* Among many small children this spares the search. */
    if (parent->size - parent->own_size + 1 <= least + parent->child_count)
        return NULL;
    LIST_FOREACH(child, &parent->children, sibling)
    {
        if (child->size > (largest ? largest->size : least))
            largest = child;
    }
    return largest;
}

/*
 * Closes an account so that `parent` can have a child of this size. It looks for the outermost
 * place where another branch is far larger than the child's own would be, and takes a leaf of that.
 */
static bool take_room(struct kt_ledger *ledger, const struct account *parent, size_t size)
{
    struct account *victim = NULL, *larger;

    for (size_t own = 0; parent; own = parent->size, parent = parent->parent)
        if ((larger = largest_child(parent, own + size + CROWDED_BY)))
            victim = larger;
    if (!victim)
        return false;
    while (victim->child_count)
        victim = (larger = largest_child(victim, 1)) ? larger : LIST_FIRST(&victim->children);
    kt_map_remove(&ledger->accounts, key_of(victim->label));
    close_account(ledger, victim);
    return true;
}

/* A container's names may come a moment after its first use. False without memory. */
static bool learn_labels(struct account *account, const struct kt_bill_row *row, size_t length)
{
    struct kt_labels copy;

    if (row->labels.count <= account->labels.count)
        return true;
    const struct kt_labels labels = kt_workload_of_ancestor(row->labels, row->name, length);
    if (labels.count <= account->labels.count)
        return true;
    if (!kt_labels_copy(labels, &copy))
        return false;
    free((void *)account->labels.items);
    account->labels = copy;
    return true;
}

/* The account for the first `length` bytes of a row's name; `parent` if there is no room. */
static struct account *open_account(struct kt_ledger *ledger, const struct kt_bill_row *row,
                                    size_t length, struct account *parent, bool may_open)
{
    /* The slash tells a cgroup named [idle] from the row of that name. */
    const bool slash = !length || (row->is_cgroup && *row->name == '[');
    KT_AUTO_FREE char *label = kt_format("%s%.*s", slash ? "/" : "", (int)length, row->name);
    const size_t size = share_size(length);

    if (!label)
        return NULL;
    kt_clean_text(label);
    struct account *known = kt_map_get(&ledger->accounts, key_of(label));
    if (known && may_open && !learn_labels(known, row, length))
        return NULL;
    if (known || !may_open)
        return known ? known : parent;
    while (parent && ledger->size + size > ledger->max_cgroups)
        if (!take_room(ledger, parent, size))
            return parent;

    KT_CLEANUP(account_freep)
    struct account *account =
        calloc(1, sizeof(*account) + ledger->event_count * sizeof(*account->events));
    if (!account || !(account->path = strndup(row->name, length)) ||
        !kt_labels_copy(kt_workload_of_ancestor(row->labels, row->name, length),
                        &account->labels) ||
        !kt_map_put(&ledger->accounts, key_of(label), account))
        return NULL;
    account->label = KT_TAKE(label);
    account->is_usage = kt_bill_row_is_usage(row);
    account->parent = parent;
    account->own_size = size;
    if (parent) {
        LIST_INSERT_HEAD(&parent->children, account, sibling);
        parent->child_count++;
    }
    for (struct account *step = account; step; step = step->parent)
        step->size += size;
    ledger->size += size;
    return KT_TAKE(account);
}

static struct account *account_for(struct kt_ledger *ledger, const struct kt_bill_row *row,
                                   bool may_open, bool *folded)
{
    size_t length = row->is_cgroup ? 0 : strlen(row->name);
    struct account *account = open_account(ledger, row, length, NULL, true);

    while (account && row->name[length]) {
        length += 1 + strcspn(row->name + length + 1, "/");
        struct account *below = open_account(ledger, row, length, account, may_open);
        if (below == account) {
            *folded = true;
            break;
        }
        account = below;
    }
    return account;
}

/*
 * Time in which the event had no counter is estimated at the account's own rate, and waits until it
 * has one. Other cgroups' rates would give it ratios, such as an IPC, that are not its own.
 */
static void add_count(struct event_account *event, const struct kt_count *count)
{
    double *tallies = event->tallies;

    if (count->state == KT_COUNT_NOT_SUPPORTED)
        return;
    tallies[ENABLED] += (double)count->enabled_ns;
    tallies[RUNNING] += (double)count->running_ns;
    if (kt_count_missed_ns(count)) {
        tallies[UNKNOWN] += (double)count->enabled_ns;
        event->least_unknown += (double)count->value;
    } else if (count->state == KT_COUNT_COUNTED) {
        tallies[EVENTS] += kt_count_scaled(count);
    }
    kt_event_rate_learn(&event->rate, count);

    const double estimate = kt_event_rate_estimate(&event->rate, tallies[UNKNOWN]);
    if (!isnan(estimate)) {
        tallies[EVENTS] += fmax(estimate, event->least_unknown);
        tallies[UNKNOWN] = event->least_unknown = 0;
    }
}

int kt_ledger_add(struct kt_ledger *ledger, const struct kt_bill *bill, uint64_t now_ns,
                  struct kt_error *err)
{
    ledger->has_memory |= bill->has_memory;
    /* Accounts are opened first, so that none gives way with this bill's usage in it. */
    KT_VEC_EACH (row, &bill->rows)
        if (!account_for(ledger, row, true, &(bool){false}))
            return kt_fail_memory(err);
    KT_VEC_EACH (row, &bill->rows) {
        bool folded = false;
        struct account *account = account_for(ledger, row, false, &folded);
        if (!account)
            return kt_fail_memory(err);
        ledger->folded += folded;
        if (!account->shown)
            account->figures[START] = (double)kt_clock_ns(CLOCK_REALTIME);
        account->shown = true;
        account->charged_ns = now_ns;
        account->figures[CPU_SECONDS] += row->cpu_seconds;
        account->figures[MEMORY] += row->gib_hours;
        account->figures[COST] += row->cost;
        account->figures[ESTIMATED_COST] += row->uncounted.cost;
        account->figures[UNBILLED] += row->uncounted.unknown_seconds;
        for (size_t i = 0; i < ledger->event_count; i++)
            add_count(&account->events[i], &row->counts[i]);
    }
    return 0;
}

int kt_ledger_add_waits(struct kt_ledger *ledger, const struct kt_profile *profile, uint64_t now_ns,
                        struct kt_error *err)
{
    struct account *account = NULL;
    struct kt_error absent;
    const char *last_cgroup = NULL;
    uint32_t asleep, runnable;

    if (kt_profile_find_column(profile, "off-cpu", &asleep, &absent) ||
        kt_profile_find_column(profile, "runnable", &runnable, &absent))
        return 0;
    for (size_t i = 0; i < kt_profile_row_count(profile); i++) {
        const struct kt_row row = kt_profile_row(profile, i);
        const char *reason = kt_row_label(&row, "wait"), *cgroup = kt_row_label(&row, "cgroup");
        const struct kt_bill_row place = {.name = cgroup ? cgroup : "", .is_cgroup = true};
        size_t index = 0;
        if (!reason)
            continue;
        /* A profile keeps each text once, so this spares most rows the walk down the tree. */
        if (!account || cgroup != last_cgroup)
            account = account_for(ledger, &place, false, &(bool){false});
        if (!account)
            return kt_fail_memory(err);
        last_cgroup = cgroup;
        while (index < WAIT_COUNT - 1 && strcmp(reason, wait_reasons[index]) != 0)
            index++;
        account->waits[index] += row.values[asleep] + row.values[runnable];
        account->charged_ns = now_ns;
    }
    return 0;
}

struct pruning {
    struct kt_ledger *ledger;
    uint64_t before_ns;
    bool (*exists)(void *context, const char *cgroup);
    void *context;
};

static bool drop_if_gone(uint64_t key, void *value, void *context)
{
    const struct pruning *pruning = context;
    struct account *account = value;

    (void)key;
    if (!account->parent || account->child_count || account->charged_ns >= pruning->before_ns ||
        (account->shown && pruning->exists(pruning->context, account->path)))
        return false;
    close_account(pruning->ledger, account);
    return true;
}

void kt_ledger_prune(struct kt_ledger *ledger, uint64_t now_ns,
                     bool (*exists)(void *context, const char *cgroup), void *context)
{
    struct pruning pruning = {ledger, now_ns - KT_MIN(now_ns, ledger->linger_ns), exists, context};

    kt_map_sweep(&ledger->accounts, drop_if_gone, &pruning);
}

int kt_ledger_copy(const struct kt_ledger *from, struct kt_ledger *into, struct kt_error *err)
{
    const size_t size = sizeof(struct account) + from->event_count * sizeof(struct event_account);
    const struct kt_map_slot *slot;

    *into = *from;
    into->accounts = (struct kt_map){0};
    for (size_t cursor = 0; (slot = kt_map_next(&from->accounts, &cursor));) {
        const struct account *account = slot->value;
        KT_CLEANUP(account_freep) struct account *copy = malloc(size);
        if (!copy)
            return kt_fail_memory(err);
        memcpy(copy, account, size);
        copy->path = NULL;
        copy->label = strdup(account->label);
        if (!kt_labels_copy(account->labels, &copy->labels) || !copy->label ||
            !kt_map_put(&into->accounts, slot->key, copy))
            return kt_fail_memory(err);
        (void)KT_TAKE(copy);
    }
    return 0;
}

static void write_series(FILE *out, const struct family *family, const struct account *account,
                         struct kt_label kind, double value)
{
    struct kt_label labels[2 + KT_MAX_WORKLOAD_LABELS] = {{"cgroup", account->label}, kind};
    size_t count = 2;

    for (size_t i = 0; i < KT_MIN(account->labels.count, KT_MAX_WORKLOAD_LABELS); i++)
        labels[count++] = account->labels.items[i];
    kt_prometheus_series(out, family->name, labels, count, value * family->scale);
}

static bool has_figure(const struct kt_ledger *ledger, const struct account *account,
                       enum figure figure)
{
    if (figure == ESTIMATED_COST || figure == UNBILLED)
        return account->figures[figure] > 0;
    return account->shown && (figure == COST || figure == START ||
                              (account->is_usage && (figure != MEMORY || ledger->has_memory)));
}

/* An event that was never counted has no total, rather than a zero. */
static bool has_tally(const double tallies[TALLY_COUNT], enum tally tally)
{
    if (tally == UNKNOWN)
        return tallies[UNKNOWN] > 0;
    return tallies[EVENTS] > 0 || tallies[tally == EVENTS ? RUNNING : ENABLED] > 0;
}

/* Neither the family nor a series is there before it has had a wait. */
static void write_waits(FILE *out, const struct kt_ledger *ledger)
{
    const struct kt_map_slot *slot;
    bool begun = false;

    for (size_t cursor = 0; (slot = kt_map_next(&ledger->accounts, &cursor));) {
        const struct account *account = slot->value;
        for (size_t i = 0; i < WAIT_COUNT; i++) {
            if (!account->waits[i])
                continue;
            if (!begun)
                kt_prometheus_family(out, wait_family.name, wait_family.help);
            begun = true;
            write_series(out, &wait_family, account, (struct kt_label){"wait", wait_reasons[i]},
                         account->waits[i]);
        }
    }
}

void kt_ledger_write(FILE *out, const struct kt_ledger *ledger)
{
    const struct kt_map_slot *slot;

    for (int figure = 0; figure < FIGURE_COUNT; figure++) {
        const struct family *family = &figure_families[figure];
        kt_prometheus_family(out, family->name, family->help);
        for (size_t cursor = 0; (slot = kt_map_next(&ledger->accounts, &cursor));) {
            const struct account *account = slot->value;
            if (has_figure(ledger, account, figure))
                write_series(out, family, account, (struct kt_label){"event", ""},
                             account->figures[figure]);
        }
    }
    for (int tally = 0; tally < TALLY_COUNT; tally++) {
        const struct family *family = &tally_families[tally];
        kt_prometheus_family(out, family->name, family->help);
        for (size_t cursor = 0; (slot = kt_map_next(&ledger->accounts, &cursor));) {
            const struct account *account = slot->value;
            for (size_t i = 0; i < ledger->event_count; i++)
                if (has_tally(account->events[i].tallies, tally))
                    write_series(out, family, account,
                                 (struct kt_label){"event", ledger->events[i]},
                                 round(account->events[i].tallies[tally]));
        }
    }
    write_waits(out, ledger);
}

void kt_ledger_free(struct kt_ledger *ledger)
{
    kt_map_free(&ledger->accounts, account_free);
}
