// Everything that is shown as text. Names only ever become text nodes, never markup.
/* global cssColour */
/* exported formatNumber, formatShare, element, summaryOf, tooltipFor, legendFor, functionRow */
"use strict";

const LONGEST_NAME = 600;
const UNITS = {
    nanoseconds: [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]],
    bytes: [[2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "bytes"]],
};

function formatNumber(value) {
    if (!Number.isFinite(value)) return "n/a";
    if (value && Math.abs(value) < 1e-4) return value.toExponential(2);
    const digits = Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : {};
    return value.toLocaleString("en", { maximumFractionDigits: 0, ...digits });
}

function formatShare(part, whole) {
    const share = whole ? part / whole * 100 : 0;
    return share > 0 && share < 0.01 ? "<0.01%" : `${share.toFixed(2)}%`;
}

function formatAmount(value, unit) {
    if (!Object.hasOwn(UNITS, unit)) {
        return value.toLocaleString("en") + (unit === "count" ? "" : ` ${unit}`);
    }
    const [size, name] = UNITS[unit].find(([least]) => value >= least) ?? UNITS[unit].at(-1);
    return `${formatNumber(value / size)} ${name}`;
}

function element(tag, children = [], properties = {}) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...[children].flat());
    return made;
}

function inSamples(frame, column) {
    return column < 0 ? "" : ` in ${formatAmount(frame.sums[column], "samples")}`;
}

function summaryOf({ profile, root }) {
    const totals = profile.events.map(({ event, unit, total, samples }) =>
        formatAmount(root.sums[total], unit) + (event === unit ? "" : ` ${event}`) +
        inSamples(root, samples));
    return [...totals, profile.diff?.summary, profile.caption].filter(Boolean).join(" · ");
}

function amountFacts(frame) {
    const { profile, root, column: width, inverted } = frame.tree;
    const unit = profile.columns[width === profile.baseColumn ? profile.weight : width].unit;
    const share = (value, whole, of) => `${formatAmount(value, of)} (${formatShare(value, whole)})`;
    const facts = profile.events.map(({ event, unit: of, total, samples }) =>
        [event, share(frame.sums[total], root.sums[total], of) + inSamples(frame, samples)]);
    if (frame.parent && !inverted) facts.push(["self", share(frame.self, root.weight, unit)]);
    if (frame.depth > 1) {
        facts.push([`of its ${inverted ? "callee" : "caller"}`,
            formatShare(frame.weight, frame.parent.weight)]);
    }
    return facts;
}

function changeFacts({ sums, tree: { profile } }) {
    if (!profile.diff) return [];
    const factor = (from, to) => (!from ? "new" : !to ? "gone" : `×${formatNumber(to / from)}`);
    const amount = value =>
        formatAmount(value, profile.diff.unit) + (profile.diff.perSecond ? " a second" : "");
    const [before, after] = [sums[profile.beforeColumn], sums[profile.afterColumn]];
    const [now, base] = [sums[profile.weight], sums[profile.baseColumn]];
    const total = profile.totals[profile.weight];
    const points = (now - base) / total * 100;
    const difference = `${after < before ? "-" : "+"}${amount(Math.abs(after - before))}`;
    return [
        ["in the base", `${amount(before)} (${formatShare(base, total)})`],
        ["difference", `${difference} (${factor(before, after)})`],
        ["change", `${points < 0 ? "" : "+"}${points.toFixed(2)} points (${factor(base, now)})`],
    ];
}

function ratioFact(frame, formula) {
    const { value, low, high, reliable, scaled } = formula.estimate(frame.sums);
    if (Number.isNaN(value)) return [formula.name, "n/a", "unsure"];
    const range = high > low ? ` (${formatNumber(low)} to ${formatNumber(high)})` : "";
    const text = formatNumber(value) + formula.unit + range + (scaled ? ", scaled" : "");
    return reliable ? [formula.name, text] : [formula.name, `${text}, too few samples`, "unsure"];
}

function tooltipFor(frame, formulas) {
    const { text } = frame;
    const name = frame.tree.profile.names[frame.name];
    const facts = [...amountFacts(frame), ...changeFacts(frame),
        ...formulas.map(formula => ratioFact(frame, formula))];
    return [
        element("b", text.length > LONGEST_NAME ? `${text.slice(0, LONGEST_NAME)}…` : text),
        element("small", [name?.kind.name, name?.module].filter(Boolean).join(" · ")),
        element("dl", facts.flatMap(([term, value, className = ""]) =>
            [element("dt", term), element("dd", value, { className })])),
    ];
}

/** Each part of an entry is text, a colour, or an array of colours. */
function legendFor(entries, shade) {
    const show = part => {
        if (typeof part === "string") return part;
        if (Array.isArray(part)) return element("span", part.map(show), { className: "scale" });
        const swatch = element("i");
        swatch.style.background = cssColour(part, shade);
        return swatch;
    };
    return entries.map(parts => element("span", parts.map(show)));
}

function functionRow(text, { self, total }, whole, onclick) {
    const row = element("tr", [
        element("td", formatShare(self, whole)),
        element("td", formatShare(total, whole)),
        element("td", element("button", text, { title: text, onclick })),
    ]);
    row.style.setProperty("--share", `${self / whole * 100}%`);
    return row;
}
