// Ratios and their 95% intervals, for sums that only the page knows: those of a filtered or an
// inverted graph. The method is that of src/profile/estimate.c, and a test holds the two together.
/* exported Formula */
"use strict";

const Z_95 = 1.959964;
const FEWEST_SAMPLES = 10;

const unlessMissing = operate => (a, b) => (Number.isNaN(a + b) ? NaN : Number(operate(a, b)));
const OPERATORS = {
    "+": (a, b) => a + b,
    "-": (a, b) => a - b,
    "*": (a, b) => a * b,
    "/": (a, b) => (b ? a / b : NaN),
    "%": (a, b) => Math.trunc(a) % Math.trunc(b),
    "fmod": (a, b) => a % b,
    "pow": (a, b) => a ** b,
    "min": (a, b) => Math.min(a, b),
    "max": (a, b) => Math.max(a, b),
    "d_ratio": unlessMissing((a, b) => (b ? a / b : 0)),
    "<": unlessMissing((a, b) => a < b),
    ">": unlessMissing((a, b) => a > b),
    "&": unlessMissing((a, b) => Boolean(a && b)),
    "|": unlessMissing((a, b) => Boolean(a || b)),
    "^": unlessMissing((a, b) => !a !== !b),
    "if": (then, condition, otherwise) =>
        (Number.isNaN(condition) ? NaN : condition ? then : otherwise),
};

function poissonBound(count, z) {
    if (count <= 0) return 0;
    return Math.max(0, count * (1 - 1 / (9 * count) + z / (3 * Math.sqrt(count))) ** 3);
}

class Formula {
    constructor(profile, { name, unit, columns, postfix, ceiling }) {
        Object.assign(this, { profile, name, unit, columns, ceiling });
        // A metric that cannot be written as data has no value here.
        this.tokens = (postfix ?? "NaN").trim().split(" ");
        this.whole = this.evaluate(columns.map(column => profile.totals[column]));
    }

    evaluate(terms) {
        const stack = [];
        for (const token of this.tokens) {
            const operator = OPERATORS[token];
            if (operator) stack.push(operator(...stack.splice(-operator.length)));
            else stack.push(token[0] === "$" ? terms[token.slice(1)] : Number(token));
        }
        return stack[0];
    }

    evaluateWith(terms, index, term) {
        return this.evaluate(terms.map((other, i) => (i === index ? term : other)));
    }

    usualWeight(column) {
        const { columns, totals } = this.profile;
        const { evidence, samples, period } = columns[column];
        if (evidence !== samples || column === samples) return 1;
        return totals[evidence] > 0 ? totals[column] / totals[evidence] : Math.max(period, 1);
    }

    /** `waitWeight` is what a sample of waits stands for: 0 if they are exact, -1 if unknown. */
    termBounds(column, sums) {
        const { evidence, counted, clumping, waitWeight } = this.profile.columns[column];
        const value = sums[column];
        if (evidence < 0 && waitWeight <= 0) {
            return { low: value, high: value, exact: true, unknown: waitWeight < 0 };
        }
        const samples = waitWeight > 0 ? value / waitWeight : sums[evidence] / clumping;
        const count = Math.min(samples, value / clumping);
        const usual = () => (waitWeight > 0 ? waitWeight : this.usualWeight(column) * clumping);
        const weight = count > 0 ? value / count : usual();
        return {
            low: Math.min(value, weight * poissonBound(count, -Z_95)),
            high: Math.max(value, weight * poissonBound(count + 1, Z_95)),
            samples,
            counted,
        };
    }

    interval(value, terms, bounds) {
        const ends = bounds.flatMap(({ low, high, exact }, i) => {
            if (exact) return [];
            const results = [low, high].map(term => this.evaluateWith(terms, i, term))
                .filter(result => !Number.isNaN(result));
            return [[Math.min(value, ...results), Math.max(value, ...results)]];
        });
        const spread = (side, distance) => Math.hypot(...ends.map(end => distance(end[side])));
        let [low, high] = ends.some(([least]) => least <= 0)
            ? [-1, 1].map((sign, side) => value + sign * spread(side, end => end - value))
            : [-1, 1].map((sign, side) =>
                value * Math.exp(sign * spread(side, end => Math.log(end / value))));
        if (value >= 0 && !ends.some(([least]) => least < 0)) low = Math.max(low, 0);
        if (this.ceiling > 0) high = Math.max(Math.min(high, this.ceiling), value);
        return { low, high };
    }

    /** The bounds of the sampled terms that the formula uses. */
    used(bounds) {
        const highs = bounds.map(({ high }) => high);
        const usual = this.evaluate(highs);
        return bounds.filter(({ exact, high }, i) =>
            !exact && this.evaluateWith(highs, i, 2 * high) !== usual);
    }

    /** `sums` has one value for each of the profile's columns. */
    estimate(sums) {
        const terms = this.columns.map(column => sums[column]);
        const value = this.evaluate(terms);
        const bounds = this.columns.map(column => this.termBounds(column, sums));
        const used = this.used(bounds);
        if (!Number.isFinite(value) || used.some(({ counted }) => !counted)) {
            return { value: NaN, low: NaN, high: NaN, reliable: false, scaled: false };
        }
        const { low, high } = this.interval(value, terms, bounds);
        const narrow = high - low <= Math.max(Math.abs(value), Math.abs(this.whole) || 0);
        const enough = !used.length || used.some(({ samples }) => samples >= FEWEST_SAMPLES);
        const scaled = used.some(({ counted }) => counted < 1);
        const highs = bounds.map(bound => bound.high);
        const known = !bounds.some(({ unknown }, i) =>
            unknown && this.evaluateWith(highs, i, 2 * highs[i] + 1) !== this.evaluate(highs));
        return { value, low, high, reliable: narrow && enough && known, scaled };
    }
}
