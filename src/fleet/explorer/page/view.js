// The view: all that the page shows, as the fragment of its address holds it. Times are Unix
// seconds, so an address shows the same to whoever opens it, and whenever.

const [MINUTE, HOUR, DAY] = [60, 3600, 86400];
const STEPS = [1, 2, 5, 10, 30, MINUTE, 2 * MINUTE, 5 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, DAY];
const MOST_STEPS = 90;
const LATEST = 4e9;
const TIMES = ["since", "until", "base-since", "base-until"];
const TEXTS = ["by", "show", "row", "all", "against", "compare", "split", "graph"];

const PRESETS = [
    [15 * MINUTE, "last 15 minutes"], [HOUR, "last hour"], [6 * HOUR, "last 6 hours"],
    [DAY, "last day"], [7 * DAY, "last week"], [30 * DAY, "last 30 days"],
];

export const presetsFor = ({ first, last }) =>
    [...PRESETS.filter(([length]) => length < last - first), [LATEST, "everything"]];

export const COMPARISONS = [
    ["", "nothing"], ["before", "the period before"], ["day", "a day earlier"],
    ["week", "a week earlier"], ["other", "another period"],
];

/** What the address lacks is null. `row` and `against` are values of the label `by`. */
export function readView(fragment) {
    const given = new URLSearchParams(fragment);
    const view = { where: given.getAll("where").filter(filter => filter.includes("=")) };
    for (const name of TEXTS) view[name] = given.get(name);
    for (const name of TIMES) {
        const text = given.get(name) ?? "";
        view[name] = /^\d+$/.test(text) ? Math.min(Number(text), LATEST) : null;
    }
    return view;
}

/** Leaves out what is null, and repeats the name of a list. */
export function parameters(values) {
    return new URLSearchParams(Object.entries(values).flatMap(
        ([name, value]) => [value ?? []].flat().map(item => [name, item])));
}

/** Periods over 6 hours go by whole hours, which a store has summed already. */
export function stepFor(length, interval) {
    return STEPS.find(step => step >= interval && length <= MOST_STEPS * step) ??
        DAY * Math.ceil(length / MOST_STEPS / DAY);
}

/** About the last `length` seconds of the data. They begin with a step, and end with the data. */
export function latest(length, { first, last, interval }) {
    const step = stepFor(Math.min(length, last + 1 - first), interval);
    const since = length < last - first ?
        Math.ceil((last + 1 - length) / step) * step : Math.floor((first - 1) / step) * step;
    return { since: Math.max(Math.min(since, last), 0), until: last + 1 };
}

/** Gives the view what it needs and lacks. */
export function complete(view, about) {
    const period = view.since !== null && view.since < view.until ? {} : latest(DAY, about);
    const by = ["namespace", "unit"].find(key => about.usage_keys.includes(key)) ?? "cgroup";
    return { ...view, ...period, by: view.by || by };
}

/** The period that the view is compared with, or null. */
export function basePeriod(view) {
    const shifts = new Map([["before", view.until - view.since], ["day", DAY], ["week", 7 * DAY]]);
    const shift = shifts.get(view.compare);
    if (view.compare === "other") return { since: view["base-since"], until: view["base-until"] };
    if (!shift) return null;
    return { since: Math.max(view.since - shift, 0), until: Math.max(view.until - shift, 1) };
}

/** The view's filters, narrowed to one row; or as they are for null. */
export function filtersFor(view, row) {
    if (row === null) return view.where;
    return [...view.where.filter(filter => !filter.startsWith(`${view.by}=`)), `${view.by}=${row}`];
}

export function usageQuery(view, { since, until } = view) {
    return { since, until, where: view.where, by: view.by };
}

/** What the flame graph is of, leaving aside any comparison. Null if nothing is picked. */
export function profileQuery(view) {
    if (view.row === null && view.all === null) return null;
    const { since, until, split } = view;
    return { since, until, where: filtersFor(view, view.row), split };
}

export function comparisonQuery(view) {
    const [own, period] = [profileQuery(view), basePeriod(view)];
    if (!own || (!period && view.against === null)) return own;
    return {
        ...own,
        "base-since": (period ?? view).since,
        "base-until": (period ?? view).until,
        "base-where": filtersFor(view, view.against ?? view.row),
    };
}
