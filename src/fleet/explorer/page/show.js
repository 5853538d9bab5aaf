// Making elements, and writing amounts and times. Text always goes in as text, never as markup.

export const ui = Object.fromEntries(
    [...document.querySelectorAll("[id]")].map(node => [node.id, node]));

export function element(tag, properties = {}, ...children) {
    const node = Object.assign(document.createElement(tag), properties);
    node.append(...children);
    return node;
}

export const press = (button, pressed) => button.setAttribute("aria-pressed", pressed);

/** Fills a select from pairs of a value and its text. */
export function offer(select, choices, chosen) {
    select.replaceChildren(...choices.map(([value, text]) => new Option(text, value)));
    select.value = chosen;
}

const HOUR = 3600;

/**
 * What a bill measures, in the order in which the server gives the amounts. `rate` turns an
 * amount a second into the chart's unit.
 */
export const MEASURES = {
    cost: { index: 0, title: "Cost", rate: HOUR, per: currency => `${currency || "cost"} an hour` },
    cpu: { index: 1, title: "CPU", rate: 1, per: () => "CPUs" },
    memory: { index: 2, title: "Memory", rate: HOUR, per: () => "GiB" },
};

/** Writes every amount with as many decimals as show `digits` digits of `largest`. */
export function formatLike(largest, digits = 4, leastDecimals = 0) {
    const needed = largest > 0 ? digits - 1 - Math.floor(Math.log10(largest)) : 0;
    const decimals = Math.min(Math.max(needed, leastDecimals), 15);
    return new Intl.NumberFormat(
        undefined, { minimumFractionDigits: decimals, maximumFractionDigits: decimals }).format;
}

/** The heading and the writer of a table's column. */
export function columnFor(measure, total, currency) {
    if (measure === "cost") return [`Cost ${currency}`.trim(), formatLike(total, 4, 2)];
    if (measure === "memory") return ["GiB hours", formatLike(total)];
    if (total < 2 * HOUR) return ["CPU seconds", formatLike(total)];
    const format = formatLike(total / HOUR);
    return ["CPU hours", seconds => format(seconds / HOUR)];
}

export const formatShare = share => `${(100 * share).toFixed(1)}%`;

export function formatChange(before, after) {
    if (!before) return after ? "new" : "";
    return (after >= before ? "+" : "−") + formatShare(Math.abs(after - before) / before);
}

/** A time in the browser's zone, as a datetime-local input has it. */
export function localTime(seconds) {
    const offset = new Date(1000 * seconds).getTimezoneOffset() * 60;
    return new Date(1000 * (seconds - offset)).toISOString().slice(0, 19);
}

/** A time with as much detail as steps of this length need. */
export function formatTime(seconds, step, withDate) {
    const [date, time] = localTime(seconds).split("T");
    const clock = step < 60 ? time : time.slice(0, 5);
    return withDate ? `${date.slice(5)} ${clock}` : clock;
}

export function formatLength(seconds) {
    const [size, unit] = [[24 * HOUR, "d"], [HOUR, "h"], [60, "min"], [1, "s"]]
        .find(([each]) => seconds % each === 0);
    return `${seconds / size} ${unit}`;
}
