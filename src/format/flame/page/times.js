// When the stacks' amounts fell. Time is counted in slices from the run's start.
/* global formatSeconds */
/* exported Times */
"use strict";

const SECONDS_IN = { "": 1, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400 };

/** What data.c wrote. A range is the first slice and the one after the last. */
class Times {
    constructor(profile, packed) {
        Object.assign(this, profile.times, { profile, packed });
    }

    /** Visits each moment's stack and slices, and the place of its amounts in `packed`. */
    visit(visitor) {
        const { packed, profile: { columnCount } } = this;
        for (let at = 0, stack = 0, amounts = 0; at < packed.length; stack++) {
            for (let left = packed[at++], first = 0; left > 0; left--) {
                first += packed[at++];
                const [length, hasAmounts] = [Math.floor(packed[at] / 2), packed[at++] % 2];
                if (hasAmounts) [amounts, at] = [at, at + columnCount];
                visitor(stack, first, first + length, amounts);
            }
        }
    }

    /** The profile of a range. An amount is spread evenly over its slices; a level stays whole. */
    cut([from, until]) {
        const { packed, profile: { columnCount } } = this;
        const { columns } = this.profile;
        const values = this.profile.values.map((value, i) =>
            (columns[i % columnCount].isLevel ? value : 0));
        this.visit((stack, first, end, amounts) => {
            const inside = Math.min(end, until) - Math.max(first, from);
            for (let i = 0; inside > 0 && i < columnCount; i++) {
                values[stack * columnCount + i] += packed[amounts + i] * inside / (end - first);
            }
        });
        return this.profile.withValues(values);
    }

    format(range) {
        return range.map(slice => formatSeconds(slice * this.seconds)).join("..");
    }

    /** Reads a range such as "4s..4.3s". Null for the whole run, and for what is no range. */
    parse(text) {
        const ends = text.split("..").map((end, i) => {
            if (!end.trim()) return i * this.count;
            const [, number, unit] = /^\s*([\d.]+)\s*(ms|[smhd]|)\s*$/.exec(end) ?? [];
            return Math.min(Math.round(number * SECONDS_IN[unit] / this.seconds), this.count);
        });
        return this.isPart(ends) ? ends : null;
    }

    isPart(range) {
        return range?.length === 2 && range[0] < range[1] && range[1] - range[0] < this.count;
    }
}
