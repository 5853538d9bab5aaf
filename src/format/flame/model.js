// The profile, and trees of frames over it. A tree is only worked out as far as it is looked at.
/* exported Profile, Tree */
"use strict";

/** What html.c wrote. Stack s has the names frames[starts[s]] up to frames[starts[s + 1]]. */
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
        // A diff adds the columns of enum kt_diff_column.
        this.columnCount = about.columns.length + (about.diff ? 3 : 0);
        [this.baseColumn, this.beforeColumn, this.afterColumn] =
            [0, 1, 2].map(i => (about.diff ? about.columns.length + i : -1));
        this.events = about.columns.map((column, total) => ({ ...column, total }))
            .filter(({ total, samples }) => total !== samples);
        this.unpack(stacks);
        this.totals = this.sum(this.stacksIn(null));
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

/** The stacks that begin alike. `start` and `weight` place it, in the units of the width. */
class Frame {
    constructor(tree, parent, name, first, end, start, weight) {
        Object.assign(this, { tree, parent, name, first, end, start, weight });
        this.depth = parent ? parent.depth + 1 : 0;
        this.knownChildren = this.knownSums = null;
    }

    get stacks() {
        return this.tree.order.subarray(this.first, this.end);
    }

    get children() {
        return this.knownChildren ??= this.tree.split(this);
    }

    get sums() {
        return this.knownSums ??= this.tree.profile.sum(this.stacks);
    }

    get text() {
        return this.parent ? this.tree.profile.names[this.name].text : "all";
    }

    /** The weight of the stacks that end in this frame. */
    get self() {
        return Math.max(0, this.children.reduce((rest, child) => rest - child.weight, this.weight));
    }

    /** The names that lead here from the root. */
    get path() {
        const names = [];
        for (let frame = this; frame.parent; frame = frame.parent) names.push(frame.name);
        return names.reverse();
    }
}

class Tree {
    constructor(profile, { column, cgroup, inverted }) {
        Object.assign(this, { profile, column, inverted });
        this.order = profile.stacksIn(cgroup);
        this.spare = new Uint32Array(this.order.length);
        this.digits = new Uint32Array(this.order.length);
        this.places = new Uint32Array(profile.names.length + 1);
        const weight = profile.sum(this.order)[column] ?? 0;
        this.root = new Frame(this, null, -1, 0, this.order.length, 0, weight);
    }

    /** A stack's name at this distance from the root, or -1 past its end. */
    nameAt(stack, depth) {
        const { starts, frames } = this.profile;
        if (depth >= starts[stack + 1] - starts[stack]) return -1;
        return frames[this.inverted ? starts[stack + 1] - 1 - depth : starts[stack] + depth];
    }

    /** Groups a frame's stacks by their next name, in place, and makes a child of each group. */
    split(frame) {
        const { order, spare, digits, places } = this;
        const seen = [];
        for (let i = frame.first; i < frame.end; i++) {
            digits[i] = this.nameAt(order[i], frame.depth) + 1;
            if (places[digits[i]]++ === 0) seen.push(digits[i]);
        }
        seen.sort((a, b) => a - b);
        let place = frame.first;
        for (const digit of seen) [places[digit], place] = [place, place + places[digit]];
        for (let i = frame.first; i < frame.end; i++) spare[places[digits[i]]++] = order[i];
        order.set(spare.subarray(frame.first, frame.end), frame.first);

        const children = [];
        let { first, start } = frame;
        for (const digit of seen) {
            const end = places[digit];
            let weight = 0;
            for (let i = first; i < end; i++) weight += this.profile.value(order[i], this.column);
            if (digit && weight) {
                children.push(new Frame(this, frame, digit - 1, first, end, start, weight));
                start += weight;
            }
            places[digit] = 0;
            first = end;
        }
        return children;
    }

    /** The frame that these names lead to, or the last one on the way. */
    follow(path) {
        let frame = this.root;
        for (const name of path) {
            const next = frame.children.find(child => child.name === name);
            if (!next) break;
            frame = next;
        }
        return frame;
    }

    /** The weight of the stacks through `frame` that hold a name marked in `matches`. */
    matchedWeight(frame, matches) {
        const { starts, frames } = this.profile;
        let weight = 0;
        for (const stack of frame.stacks) {
            let at = starts[stack];
            while (at < starts[stack + 1] && !matches[frames[at]]) at++;
            if (at < starts[stack + 1]) weight += this.profile.value(stack, this.column);
        }
        return weight;
    }

    /** The widest frames that match and have no match before them; `most` at most. */
    matchingFrames(matches, most) {
        const groups = new Map();
        for (const stack of this.order) {
            const path = [];
            let name;
            do path.push(name = this.nameAt(stack, path.length));
            while (name >= 0 && !matches[name]);
            const weight = this.profile.value(stack, this.column);
            if (name < 0 || !weight) continue;
            const key = path.join();
            groups.set(key, weight + (groups.get(key) ?? 0));
        }
        return [...groups].sort((a, b) => b[1] - a[1]).slice(0, most)
            .map(([key]) => this.follow(key.split(",").map(Number)));
    }

    /** The functions with the most self weight under `frame`. Recursion counts once a stack. */
    hottest(frame, most) {
        const { starts, frames, names, functionOf } = this.profile;
        const self = new Float64Array(names.length);
        const total = new Float64Array(names.length);
        const lastSeen = new Int32Array(names.length).fill(-1);
        for (const stack of frame.stacks) {
            const weight = this.profile.value(stack, this.column);
            self[functionOf[frames[starts[stack + 1] - 1]]] += weight;
            for (let at = starts[stack]; at < starts[stack + 1]; at++) {
                const name = functionOf[frames[at]];
                if (lastSeen[name] !== stack) total[name] += weight;
                lastSeen[name] = stack;
            }
        }
        return [...names.keys()].filter(name => total[name] && !names[name].kind.isKey)
            .sort((a, b) => self[b] - self[a] || total[b] - total[a]).slice(0, most)
            .map(name => ({ name, self: self[name], total: total[name] }));
    }
}
