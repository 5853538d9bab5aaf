// The profile that the page holds: its names, stacks and values.
/* exported Profile */
"use strict";

/** What data.c wrote. Stack s has the names frames[starts[s]] up to frames[starts[s + 1]]. */
class Profile {
    constructor({ about, names, stacks }) {
        Object.assign(this, about);
        this.names = names.map(([text, kind, module, owner = text]) =>
            ({ text, kind: about.palette.kinds[kind], module, owner }));
        // The lines of an interpreted function are several names. The first stands for them all.
        const firsts = new Map();
        this.functionOf = Uint32Array.from(this.names, ({ owner, kind }, name) => {
            if (kind.isKey) return name;
            if (!firsts.has(owner)) firsts.set(owner, name);
            return firsts.get(owner);
        });
        // In a diff, the base's columns follow the profile's.
        this.columnCount = about.columns.length + (about.diff?.columnCount ?? 0);
        this.widths = this.listWidths();
        this.marks = new Float64Array(names.length);
        this.visits = { count: 0 };
        this.events = about.columns.map((column, total) => ({ ...column, total }))
            .filter(({ total, samples }) => total !== samples);
        this.unpack(stacks);
        this.totals = this.sum(this.stacksIn(null));
    }

    /** Each has the `column` that weighs boxes, and the profile's `own` column of that event. */
    listWidths() {
        const own = this.columns.map(({ event, unit, samples, isLevel }, column) => ({
            name: column === samples && event !== unit ? `${event} samples` : event,
            column,
            own: column,
            isLevel,
            price: this.prices[column],
            comparison: this.diff?.comparisons[column],
        }));
        return [...own, ...own.filter(width => width.comparison).map(width => ({
            ...width,
            name: width.own === this.weight ? "the base" : `${width.name} in the base`,
            column: width.comparison.base,
        }))];
    }

    /** The same stacks with other values. What was counted is for the whole run, so it goes. */
    withValues(values) {
        const other = Object.assign(Object.create(this), { values, counted: [] });
        other.totals = other.sum(this.stacksIn(null));
        return other;
    }

    unpack(packed) {
        const fixed = 3 + this.columnCount;
        let count = 0;
        let frameCount = 0;
        for (let at = 0; at < packed.length; at += fixed + packed[at + 1]) {
            count++;
            frameCount += packed[at] + packed[at + 1];
        }
        const starts = this.starts = new Uint32Array(count + 1);
        const frames = this.frames = new Uint32Array(frameCount);
        this.cgroupOf = new Uint32Array(count);
        this.values = new Float64Array(count * this.columnCount);
        for (let stack = 0, at = 0, end = 0; stack < count; stack++) {
            const shared = packed[at++];
            for (let i = 0; i < shared; i++) frames[end++] = frames[starts[stack - 1] + i];
            for (let added = packed[at++]; added > 0; added--) frames[end++] = packed[at++];
            starts[stack + 1] = end;
            this.cgroupOf[stack] = packed[at++];
            for (let column = 0; column < this.columnCount; column++) {
                this.values[stack * this.columnCount + column] = packed[at++];
            }
        }
    }

    value(stack, column) {
        return this.values[stack * this.columnCount + column];
    }

    sum(stacks) {
        const sums = new Float64Array(this.columnCount);
        for (let i = 0; i < stacks.length; i++) {
            for (let column = 0; column < sums.length; column++) {
                sums[column] += this.value(stacks[i], column);
            }
        }
        return sums;
    }

    /** Visits a stack's functions, outermost first, and each once however often it recurs. */
    visitFunctions(stack, visit) {
        const { starts, frames, functionOf, marks } = this;
        const mark = ++this.visits.count;
        for (let at = starts[stack]; at < starts[stack + 1]; at++) {
            const name = functionOf[frames[at]];
            if (marks[name] !== mark) visit(name);
            marks[name] = mark;
        }
    }

    /** Whether the stack has a name that is marked in `matches`. */
    holds(stack, matches) {
        for (let at = this.starts[stack]; at < this.starts[stack + 1]; at++) {
            if (matches[this.frames[at]]) return true;
        }
        return false;
    }

    /** The stacks of a cgroup and those below it; all of them for null. */
    stacksIn(cgroup) {
        const inside = this.cgroups.map(path => `${path}/`.startsWith(`${cgroup}/`));
        return this.cgroupOf.map((_, stack) => stack)
            .filter(stack => cgroup === null || inside[this.cgroupOf[stack] - 1]);
    }

    /** Each cgroup and each of their ancestors but the root, parents first. */
    cgroupPaths() {
        const paths = new Set();
        for (const path of this.cgroups) {
            path.split("/").forEach((_, i, parts) => paths.add(parts.slice(0, i + 1).join("/")));
        }
        paths.delete("");
        const key = path => path.replaceAll("/", "\0");
        return [...paths].sort((a, b) => (key(a) < key(b) ? -1 : 1));
    }
}
