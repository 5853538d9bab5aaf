// Numbers as text, and elements. Names only ever become text nodes, never markup.
/* exported formatNumber, formatShare, formatAmount, formatSigned, formatSeconds, element */
"use strict";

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

/** `share` is out of 1. */
function formatShare(share) {
    return share > 0 && share < 0.0001 ? "<0.01%" : `${(share * 100).toFixed(2)}%`;
}

function formatAmount(value, unit) {
    if (!Object.hasOwn(UNITS, unit)) {
        return value.toLocaleString("en") + (unit === "count" ? "" : ` ${unit}`);
    }
    if (!value) return "0";
    const [size, name] = UNITS[unit].find(([least]) => value >= least) ?? UNITS[unit].at(-1);
    return `${formatNumber(value / size)} ${name}`;
}

function formatSigned(value, format) {
    return (value < 0 ? "-" : value > 0 ? "+" : "") + format(Math.abs(value));
}

/** As `report --range` takes it. */
function formatSeconds(seconds) {
    return `${Number(seconds.toFixed(3))}s`;
}

function element(tag, children = [], properties = {}) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...[children].flat());
    return made;
}
