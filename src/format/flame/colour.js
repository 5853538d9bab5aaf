// The ways to colour frames. Each gives colourOf(frame), as 0xRRGGBB, and the parts of its legend.
/* global formatNumber */
/* exported colourByKind, colourByRatio, colourByChange, cssColour */
"use strict";

/** The colour mixed with a `tint` of white, then darkened by the theme's `shade`. */
function cssColour(colour, shade, tint = 0) {
    const channels = [16, 8, 0].map(shift => colour >> shift & 255);
    return `rgb(${channels.map(level => Math.round((level + (255 - level) * tint) * shade))})`;
}

function colourByKind(profile) {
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

/** As palette.h defines it. */
function contrast(value, reference) {
    return value === reference ? 0 : (value - reference) / (Math.abs(value) + Math.abs(reference));
}

function onScale({ scale, unsure }, position) {
    if (Number.isNaN(position)) return unsure;
    return scale[Math.round((Math.min(Math.max(position, -1), 1) + 1) / 2 * (scale.length - 1))];
}

function colourByChange(profile, byAmount) {
    const { palette, weight, baseColumn, beforeColumn, afterColumn } = profile;
    const [now, before] = byAmount ? [afterColumn, beforeColumn] : [weight, baseColumn];
    const factor = formatNumber((1 + palette.changeReach) / (1 - palette.changeReach));
    const title = `${byAmount ? "Amount" : "Share"} against the base`;
    return {
        colourOf: ({ sums }) =>
            onScale(palette, contrast(sums[now], sums[before]) / palette.changeReach),
        legend: [[`${title}: ÷${factor}`, palette.scale, `×${factor}`]],
    };
}

function colourByRatio(tree, formula) {
    const { palette } = tree.profile;
    const middle = formula.estimate(tree.root.sums).value;
    const contrasts = new WeakMap();
    const contrastOf = frame => {
        if (!contrasts.has(frame)) {
            const { value, reliable } = formula.estimate(frame.sums);
            contrasts.set(frame, reliable ? contrast(value, middle) : NaN);
        }
        return contrasts.get(frame);
    };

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
        legend: [
            [`${formula.name}: ${show(low)}`, palette.scale, show(high)],
            [`overall ${show(middle)}`],
            [palette.unsure, "too few samples"],
        ],
    };
}
