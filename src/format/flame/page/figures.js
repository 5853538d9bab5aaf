// Each figure that is worked out from sums, which have one value for each of the profile's columns.
// The colours, the tooltip, the list and the summary all take theirs from here, or from ratio.js.
/* exported shareOf, changeIn, costIn, statesIn */
"use strict";

const shareOf = (part, whole) => (whole ? part / whole : 0);

function difference({ diff }, before, after) {
    const amounts = { before: before * diff.beforeFactor, after: after * diff.afterFactor };
    return { ...amounts, difference: amounts.after - amounts.before };
}

/** The change in the tree's width. Each side's share is of what the tree holds of that side. */
function changeIn({ profile, root, width: { own, comparison } }, sums) {
    return {
        ...difference(profile, sums[comparison.before], sums[comparison.after]),
        shareBefore: shareOf(sums[comparison.base], root.sums[comparison.base]),
        shareAfter: shareOf(sums[own], root.sums[own]),
    };
}

/** The price of the CPU time as `after`; and if a base has CPU time, the change too. */
function costIn(profile, sums) {
    const { column, baseColumn, perNanosecond } = profile.price;
    const after = sums[column] * perNanosecond;
    if (baseColumn < 0) return { after };
    return difference(profile, sums[baseColumn] * perNanosecond, after);
}

/** The parts of wall time. */
function statesIn({ wall, palette }, sums) {
    return palette.states.map((state, i) =>
        ({ ...state, share: shareOf(sums[wall.parts[i]], sums[wall.column]) }));
}
