// The words for the summary, the tooltips and the legend.
/* global changeIn, costIn, cssColour, element, errorOf, shareOf */
/* global formatAmount, formatNumber, formatShare, formatSigned */
/* exported summaryOf, tooltipFor, barTooltipFor, legendFor, formatCost, perSecond */
"use strict";

const LONGEST_NAME = 600;

const perSecond = ({ diff }) => (diff?.perSecond ? " a second" : "");
const formatFactor = (from, to) =>
    (from === to ? "no change" : !from ? "new" : !to ? "gone" : `×${formatNumber(to / from)}`);

/** An amount of what the tree's width compares. */
const formatChange = (tree, amount) => formatAmount(amount, tree.width.comparison.unit);

function formatCost(cost) {
    return cost >= 1 ? cost.toLocaleString("en", { minimumFractionDigits: 2,
        maximumFractionDigits: 2 }) : formatNumber(cost);
}

function costText(tree, sums) {
    const { before, after, difference } = costIn(tree, sums);
    const money = `${formatCost(after)} ${tree.width.price.currency}`.trim();
    if (before === undefined) return money;
    return `${formatCost(before)} → ${money}${perSecond(tree.profile)} ` +
        `(${formatSigned(difference, formatCost)})`;
}

/** What stands behind an event's total. Sampled bytes get their 95% error. */
function inSamples(sums, { unit, total, samples }) {
    if (samples < 0) return "";
    const error = unit === "bytes" && sums[total] * errorOf(sums[samples]);
    return `${error ? ` ± ${formatAmount(error, unit)}` : ""} in ` +
        formatAmount(sums[samples], "samples");
}

function changeSummary(tree) {
    if (!tree.width.comparison) return null;
    const { before, after } = changeIn(tree, tree.root.sums);
    const percent = before ? formatSigned((after / before - 1) * 100, part => `${part.toFixed(1)}%`)
        : formatFactor(before, after);
    const lengths = tree.width.isLevel ? "" : tree.profile.diff.lengths;
    return `${formatChange(tree, before)} before and ${formatChange(tree, after)} after` +
        ` (${percent})${lengths}`;
}

/** The ratios that an agent counted, for the cgroups whose paths pass the test. */
function countedFacts(profile, passes) {
    return profile.counted.flatMap(({ name, factor, rows }) => {
        const chosen = rows.filter(([path]) => passes(path));
        const [time, above, below, counted] =
            [1, 2, 3, 4].map(i => chosen.reduce((sum, row) => sum + row[i], 0));
        const part = counted < 0.995 * time ? ` from ${formatShare(counted / time)} of the CPU time`
            : "";
        return below ? [[name, formatNumber(factor * above / below) + part]] : [];
    });
}

const countedInTree = ({ profile, cgroup }) =>
    countedFacts(profile, path => cgroup === null || `${path}/`.startsWith(`${cgroup}/`));

/** Nothing says how a cgroup's counts divide among its functions, so those get none. */
function countedInBox({ tree, depth, text }) {
    if (!depth) return countedInTree(tree);
    if (depth > 1 || tree.inverted || !tree.profile.startsWithCgroups) return [];
    return countedFacts(tree.profile, path => (path || "/") === text);
}

function summaryOf(tree) {
    const { profile, root: { sums } } = tree;
    const totals = profile.events.map(({ event, unit, total, samples }) =>
        formatAmount(sums[total], unit) + (event === unit ? "" : ` ${event}`) +
        inSamples(sums, { unit, total, samples }));
    const cost = tree.width.price && `cost ${costText(tree, sums)}`;
    const counted = countedInTree(tree).map(fact => fact.join(" "));
    return [...totals, changeSummary(tree), cost, ...counted, profile.caption]
        .filter(Boolean).join(" · ");
}

function amountFacts(frame) {
    const { sums, tree: { profile, root, width, inverted } } = frame;
    const part = (value, whole, unit) =>
        `${formatAmount(value, unit)} (${formatShare(shareOf(value, whole))})`;
    const facts = profile.events.map(({ event, unit, total, samples }) =>
        [event, part(sums[total], root.sums[total], unit) +
            inSamples(sums, { unit, total, samples })]);
    if (frame.parent && !inverted) {
        facts.push(["self", part(frame.self, root.weight, profile.columns[width.own].unit)]);
    }
    if (frame.depth > 1) {
        facts.push([`of its ${inverted ? "callee" : "caller"}`,
            formatShare(shareOf(frame.weight, frame.parent.weight))]);
    }
    return width.price ? [...facts, ["cost", costText(frame.tree, sums)]] : facts;
}

function changeFacts({ sums, tree }) {
    if (!tree.width.comparison) return [];
    const { before, after, difference, shareBefore, shareAfter } = changeIn(tree, sums);
    const rate = tree.width.isLevel ? "" : perSecond(tree.profile);
    const amount = value => formatChange(tree, value) + rate;
    const points = formatSigned(shareAfter - shareBefore, share => (share * 100).toFixed(2));
    return [
        ["before", amount(before)],
        ["after", amount(after)],
        ["difference", `${formatSigned(difference, amount)} (${formatFactor(before, after)})`],
        ["share", `${formatShare(shareBefore)} → ${formatShare(shareAfter)} (${points} points)`],
    ];
}

function ratioFact(term, formula, sums) {
    const { value, low, high, reliable, scaled } = formula.estimate(sums);
    if (Number.isNaN(value)) return [term, "n/a", "unsure"];
    const range = high > low ? ` (${formatNumber(low)} to ${formatNumber(high)})` : "";
    const text = formatNumber(value) + formula.unit + range + (scaled ? ", scaled" : "");
    return reliable ? [term, text] : [term, `${text}, too few samples`, "unsure"];
}

function ratioFacts(frame, formula) {
    const { root, profile: { functionOf } } = frame.tree;
    const own = ratioFact(formula.name, formula, frame.sumsWithCallees);
    if (!own[2] || !frame.parent) return [own];
    const whole = ratioFact("in all its boxes", formula,
        root.functions.totalOf(functionOf[frame.name]));
    return whole[2] ? [own] : [own, whole];
}

function card(title, subtitle, facts) {
    return [
        element("b", title.length > LONGEST_NAME ? `${title.slice(0, LONGEST_NAME)}…` : title),
        element("small", subtitle),
        element("dl", facts.flatMap(([term, value, className = ""]) =>
            [element("dt", term), element("dd", value, { className })])),
    ];
}

function tooltipFor(frame, formulas) {
    const name = frame.tree.profile.names[frame.name];
    return card(frame.text, [name?.kind.name, name?.module].filter(Boolean).join(" · "), [
        ...amountFacts(frame),
        ...changeFacts(frame),
        ...countedInBox(frame),
        ...formulas.flatMap(formula => ratioFacts(frame, formula)),
    ]);
}

function barTooltipFor({ range, sums, unusual, isLull, stretch }, times, { name, column }) {
    const { columns, names } = times.profile;
    const facts = [[name, formatAmount(sums[column], columns[column].unit)]];
    if (isLull) facts.push(["unusual", "far less than at most times"]);
    if (unusual) {
        facts.push(["unusual", `${formatShare(unusual.part)} in ${names[unusual.name].owner}`]);
    }
    return card(times.format(range), stretch ? "Click to see this stretch" : "Drag out a range",
        facts);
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
