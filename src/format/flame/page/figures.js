// Each figure that is worked out from sums, which have one value for each of the profile's columns.
// The colours, the tooltip, the list and the summary all take theirs from here, or from ratio.js.
/* exported shareOf, changeIn, costIn, errorOf, statesIn */
"use strict";

const shareOf = (part, whole) => (whole ? part / whole : 0);

const AS_THEY_ARE = { beforeFactor: 1, afterFactor: 1 };

function difference({ beforeFactor, afterFactor }, before, after) {
    const amounts = { before: before * beforeFactor, after: after * afterFactor };
    return { ...amounts, difference: amounts.after - amounts.before };
}

/** The change in the tree's width. Each side's share is of what the tree holds of that side. */
function changeIn({ profile, root, width: { own, comparison, isLevel } }, sums) {
    const factors = isLevel ? AS_THEY_ARE : profile.diff;
    return {
        ...difference(factors, sums[comparison.before], sums[comparison.after]),
        shareBefore: shareOf(sums[comparison.base], root.sums[comparison.base]),
        shareAfter: shareOf(sums[own], root.sums[own]),
    };
}

/** The price that goes with the tree's width as `after`; and if a base has one, the change too. */
function costIn({ profile, width }, sums) {
    const { column, baseColumn, each, baseEach } = width.price;
    const after = sums[column] * each;
    if (baseColumn < 0) return { after };
    return difference(profile.diff, sums[baseColumn] * baseEach, after);
}

/** As kt_relative_error has it. */
const errorOf = samples => (samples > 0 ? 1.96 / Math.sqrt(samples) : 0);

/** The parts of wall time. */
function statesIn({ wall, palette }, sums) {
    return palette.states.map((state, i) =>
        ({ ...state, share: shareOf(sums[wall.parts[i]], sums[wall.column]) }));
}
