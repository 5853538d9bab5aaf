// Trees of frames over a profile. A tree is only worked out as far as it is looked at.
/* exported Tree */
"use strict";

/** The stacks that begin alike. `start` and `weight` place it, in the units of the width. */
class Frame {
    constructor(tree, parent, name, first, end, start, weight) {
        Object.assign(this, { tree, parent, name, first, end, start, weight });
        this.depth = parent ? parent.depth + 1 : 0;
        this.knownChildren = this.knownSums = this.knownFunctions = null;
        this.knownWithCallees = this.knownCallers = null;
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

    /** The names that lead here from the root, as an address holds them. */
    get path() {
        const names = [];
        for (let frame = this; frame.parent; frame = frame.parent) names.push(frame.step);
        return names.reverse();
    }

    get step() {
        return this.text.replaceAll(";", ":");
    }

    /** The sums of each function in its stacks, by the function's first name. */
    get functions() {
        return this.knownFunctions ??= this.tree.sumFunctions(this.stacks);
    }

    /** Its sums with all that it calls. An inverted frame's own leave that out. */
    get sumsWithCallees() {
        if (!this.tree.inverted || !this.parent) return this.sums;
        return this.knownWithCallees ??= this.tree.profile.sum(
            [...new Set(this.calls.filter((_, i) => i % 2 === 0))]);
    }

    /** For an inverted frame: where its chain of calls occurs, as pairs of stack and position. */
    get calls() {
        const { parent, tree } = this;
        const unknown = [];
        for (let frame = parent; frame && !frame.knownCallers; frame = frame.parent) {
            unknown.push(frame);
        }
        for (const frame of unknown.reverse()) frame.knownCallers = tree.groupCallers(frame);
        return parent.knownCallers.get(this.name);
    }
}

class Tree {
    constructor(profile, { width, cgroup, inverted }) {
        const { column } = width;
        Object.assign(this, { profile, width, column, cgroup, inverted });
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

    /** The frame that a path leads to, or the last one on the way. */
    follow(path) {
        let frame = this.root;
        for (const step of path) {
            const next = frame.children.find(child => child.step === step);
            if (!next) break;
            frame = next;
        }
        return frame;
    }

    /** The frame that a stack with some weight passes through at this depth. */
    frameOn(stack, depth) {
        let frame = this.root;
        while (frame.depth < depth) {
            const name = this.nameAt(stack, frame.depth);
            frame = frame.children.find(child => child.name === name);
        }
        return frame;
    }

    /** The calls of an inverted frame, each moved to its caller, by the caller's name. */
    groupCallers(frame) {
        const { starts, frames } = this.profile;
        const groups = new Map();
        const add = (stack, at) => {
            if (!groups.has(frames[at])) groups.set(frames[at], []);
            groups.get(frames[at]).push(stack, at);
        };
        if (!frame.parent) {
            for (const stack of this.order) {
                for (let at = starts[stack]; at < starts[stack + 1]; at++) add(stack, at);
            }
            return groups;
        }
        const { calls } = frame;
        for (let i = 0; i < calls.length; i += 2) {
            if (calls[i + 1] > starts[calls[i]]) add(calls[i], calls[i + 1] - 1);
        }
        return groups;
    }

    sumFunctions(stacks) {
        const { profile } = this;
        const { starts, frames, names, functionOf, values, columnCount: count } = profile;
        const [self, total] = [0, 1].map(() => new Float64Array(names.length * count));
        for (const stack of stacks) {
            const add = (name, sums = total) => {
                for (let i = 0; i < count; i++) sums[name * count + i] += values[stack * count + i];
            };
            add(functionOf[frames[starts[stack + 1] - 1]], self);
            profile.visitFunctions(stack, add);
        }
        const part = (sums, name) => sums.subarray(name * count, (name + 1) * count);
        return { selfOf: name => part(self, name), totalOf: name => part(total, name) };
    }
}
