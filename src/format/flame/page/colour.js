// The ways to colour frames. Each gives the parts of its legend, and either colourOf(frame), as
// 0xRRGGBB, or partsOf(frame), as pairs of a share of the box and a colour.
/* global formatNumber, changeIn, statesIn */
/* exported colourByKind, colourByState, colourByRatio, colourByChange, cssColour, themeOf */
"use strict";

/** The colour mixed with a `tint` of white, then darkened by the theme's `shade`. */
function cssColour(colour, shade, tint = 0) {
    const channels = [16, 8, 0].map(shift => colour >> shift & 255);
    return `rgb(${channels.map(level => Math.round((level + (255 - level) * tint) * shade))})`;
}

/** What a canvas needs of the style sheet. */
function themeOf(node) {
    const style = getComputedStyle(node);
    const get = name => style.getPropertyValue(`--${name}`);
    const names = ["paper", "ink", "soft-ink", "line", "accent", "mono"];
    const [paper, ink, softInk, line, accent, mono] = names.map(get);
    return { paper, ink, softInk, line, accent, mono, shade: Number(get("shade")) };
}

function colourByKind({ profile }) {
    const { kinds } = profile.palette;
    const keyColour = kinds.find(kind => kind.isKey).colour;
    const present = new Set(profile.names.map(name => name.kind));
    return {
        colourOf: frame => (frame.parent ? profile.names[frame.name].kind.colour : keyColour),
        // A slight difference by name tells neighbours apart, and one function from another.
        varies: true,
        legend: kinds.filter(kind => present.has(kind)).map(kind => [kind.colour, kind.name]),
    };
}

function colourByState({ profile }) {
    return {
        partsOf: ({ sums }) => statesIn(profile, sums).map(({ share, colour }) => [share, colour]),
        legend: profile.palette.states.map(({ name, colour }) => [colour, name]),
    };
}

/** As palette.h defines it. */
function contrast(value, reference) {
    return value === reference ? 0 : (value - reference) / (Math.abs(value) + Math.abs(reference));
}

function onScale({ scale, unsure }, position) {
    if (Number.isNaN(position)) return unsure;
    return scale[Math.round((Math.min(Math.max(position, -1), 1) + 1) / 2 * (scale.length - 1))];
}

function colourByChange(tree, byAmount) {
    const { palette } = tree.profile;
    if (!tree.width.comparison) {
        return { colourOf: () => palette.unsure, legend: [[palette.unsure, "not in the base"]] };
    }
    const factor = formatNumber((1 + palette.changeReach) / (1 - palette.changeReach));
    const title = `${byAmount ? "Amount" : "Share"} against the base`;
    const contrastOf = ({ before, after, shareBefore, shareAfter }) =>
        (byAmount ? contrast(after, before) : contrast(shareAfter, shareBefore));
    return {
        colourOf: ({ sums }) =>
            onScale(palette, contrastOf(changeIn(tree, sums)) / palette.changeReach),
        legend: [[`${title}: ÷${factor}`, palette.scale, `×${factor}`]],
    };
}

function colourByRatio(tree, formula) {
    const { palette, functionOf } = tree.profile;
    const middle = formula.estimate(tree.root.sums).value;
    const contrasts = new Map();
    const remembered = (key, findSums) => {
        if (!contrasts.has(key)) {
            const { value, reliable } = formula.estimate(findSums());
            contrasts.set(key, reliable ? contrast(value, middle) : NaN);
        }
        return contrasts.get(key);
    };
    const contrastOf = frame => remembered(frame, () => frame.sumsWithCallees);
    const functionContrast = name => remembered(name, () => tree.root.functions.totalOf(name));

    let reach = palette.leastReach;
    for (const pending = [tree.root]; pending.length;) {
        const frame = pending.pop();
        reach = Math.max(reach, Math.abs(contrastOf(frame)) || 0);
        pending.push(...frame.children.filter(child =>
            child.weight >= tree.root.weight * palette.tellingShare));
    }
    reach = Math.min(reach, palette.mostReach);

    const factor = (1 + reach) / (1 - reach);
    const show = value => formatNumber(value) + formula.unit;
    const [low, high] = [middle / factor, middle * factor].sort((a, b) => a - b);
    return {
        colourOf: frame => onScale(palette, contrastOf(frame) / reach),
        // A function can have enough samples in all, though none of its boxes has.
        bandOf: frame => {
            if (!frame.parent || !Number.isNaN(contrastOf(frame))) return null;
            const ofFunction = functionContrast(functionOf[frame.name]);
            return Number.isNaN(ofFunction) ? null : onScale(palette, ofFunction / reach);
        },
        legend: [
            [`${formula.name}: ${show(low)}`, palette.scale, show(high)],
            [`overall ${show(middle)}`],
            [palette.unsure, "too few samples; a band is the whole function's"],
        ],
    };
}
