// The run cut into bars, and the stretches in which it did something unusual: it ran a function far
// more than at other times, or next to nothing at all.
/* exported Activity, roundStep */
"use strict";

const SAMPLES_A_BAR = 8;
const FEWEST_BARS = 50;
// A function is unusual in a bar with this much of the bar, and this many times its usual part.
const LEAST_PART = 0.1;
const LEAST_FACTOR = 4;
// Log-likelihood ratios that chance seldom reaches: in any bar's functions, and in any bar's total.
const FUNCTION_SURPRISE = 13;
const LULL_SURPRISE = 7;
const LULL_DEPTH = 0.3;
const NEARLY_AS_TELLING = 0.7;

/** The least of 1, 2, 5, 10, 20 and so on that is at least `least`. */
function roundStep(least) {
    const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
    return [1, 2, 5, 10].map(digit => digit * power).find(step => step >= least);
}

/** How unlikely a Poisson count is, where another was expected. */
const surprise = (count, expected) =>
    expected - count + (count > 0 ? count * Math.log(count / expected) : 0);

class Activity {
    /** It follows the tree's width and cgroup, but always covers the whole run. */
    constructor(times, tree, mostBars) {
        const { profile } = times;
        const sums = profile.sum(tree.order);
        Object.assign(this, { times, profile, column: tree.column, stacks: tree.order });
        this.whole = sums[this.column];
        this.sample = this.weightOfSample(sums);
        const filled = Math.max(this.whole / this.sample / SAMPLES_A_BAR || 0, FEWEST_BARS);
        this.step = roundStep(Math.max(times.count / Math.min(mostBars, filled), times.blur * 0.9));
        this.bars = this.fillBars();
        this.findFunctions();
        this.findLulls();
        this.stretches = this.joinBars();
    }

    /** Waits are exact, and weigh as samples at 100 Hz would. */
    weightOfSample(sums) {
        const { evidence, unit } = this.profile.columns[this.column];
        if (evidence >= 0 && sums[evidence]) return this.whole / sums[evidence];
        return unit === "nanoseconds" ? 1e7 : 1;
    }

    fillBars() {
        const { step, column, times: { count, packed }, profile: { columnCount } } = this;
        const kept = new Set(this.stacks);
        const bars = Array.from({ length: Math.ceil(count / step) }, (_, i) => ({
            range: [i * step, Math.min((i + 1) * step, count)],
            sums: new Float64Array(columnCount),
            weights: new Map(),
        }));
        this.times.visit((stack, first, end, amounts) => {
            if (!packed[amounts + column] || !kept.has(stack)) return;
            for (let i = Math.floor(first / step); i * step < end; i++) {
                const { range, sums, weights } = bars[i];
                const part = (Math.min(end, range[1]) - Math.max(first, range[0])) / (end - first);
                for (let j = 0; j < columnCount; j++) sums[j] += packed[amounts + j] * part;
                weights.set(stack, (weights.get(stack) ?? 0) + packed[amounts + column] * part);
            }
        });
        // The last bar may be short, so heights go by the weight in a slice.
        for (const bar of bars) bar.rate = bar.sums[column] / (bar.range[1] - bar.range[0]);
        return bars;
    }

    /** Gives a bar `unusual`: a function's name, and its part of the bar. */
    findFunctions() {
        const { profile, column, sample } = this;
        const overall = new Float64Array(profile.names.length);
        const totals = this.bars.map(({ weights }) => {
            const inBar = new Map();
            weights.forEach((weight, stack) => profile.visitFunctions(stack, name => {
                inBar.set(name, (inBar.get(name) ?? 0) + weight);
                overall[name] += weight;
            }));
            return inBar;
        });
        this.bars.forEach((bar, i) => {
            const count = bar.sums[column] / sample;
            const found = [];
            totals[i].forEach((weight, name) => {
                const [part, usual] = [weight / bar.sums[column], overall[name] / this.whole];
                if (part < LEAST_PART || part < usual * LEAST_FACTOR) return;
                const score = surprise(count * part, count * usual) +
                    surprise(count * (1 - part), count * (1 - usual));
                found.push({ name, part, score });
            });
            bar.unusual = this.mostTelling(found);
        });
    }

    /** Of those that are nearly as surprising as any, the outermost that has a real name. */
    mostTelling(found) {
        const most = found.reduce((best, { score }) => Math.max(best, score), 0);
        if (most < FUNCTION_SURPRISE) return null;
        const near = found.filter(({ score }) => score >= most * NEARLY_AS_TELLING);
        return near.find(({ name }) => !this.profile.names[name].text.includes("+0x")) ?? near[0];
    }

    /** Low bars in a row are judged together. A quiet start or end is no lull. */
    findLulls() {
        const { bars } = this;
        this.usualRate = bars.map(bar => bar.rate).sort((a, b) => a - b)[bars.length >> 1];
        const samples = rate => rate * this.step / this.sample;
        const busy = bars.flatMap(({ rate }, i) => (rate > this.usualRate * LULL_DEPTH ? i : []));
        for (let i = 1; i < busy.length; i++) {
            const low = bars.slice(busy[i - 1] + 1, busy[i]);
            const count = samples(low.reduce((sum, { rate }) => sum + rate, 0));
            const isLull = surprise(count, samples(this.usualRate * low.length)) > LULL_SURPRISE;
            for (const bar of low) bar.isLull = isLull;
        }
    }

    /** Each stretch is named after its most telling bar. */
    joinBars() {
        const stretches = [];
        for (const bar of this.bars.filter(({ isLull, unusual }) => isLull || unusual)) {
            const { range: [from, until], isLull, unusual } = bar;
            const size = isLull ? this.usualRate - bar.rate : unusual.part * bar.rate;
            let last = stretches.at(-1);
            if (last?.range[1] !== from || last.isLull !== Boolean(isLull)) {
                last = { range: [from, until], isLull: Boolean(isLull), size: 0, peak: 0 };
                stretches.push(last);
            }
            if (size > last.peak) {
                last.peak = size;
                last.text = isLull ? "lull" : this.profile.names[unusual.name].owner;
            }
            last.range[1] = until;
            last.size += size;
            bar.stretch = last;
        }
        return stretches;
    }

    /** The part of a bar whose stacks hold a match. */
    matchedPart({ weights, sums }, matches) {
        let matched = 0;
        weights.forEach((weight, stack) => {
            if (this.profile.holds(stack, matches)) matched += weight;
        });
        return matched && matched / sums[this.column];
    }
}
