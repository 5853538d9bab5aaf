// What a search finds in a tree: the names, their weight, and the boxes to visit.
/* global shareOf */
/* exported Search, exactly */
"use strict";

const MARKED_MATCHES = 300;
// In a pattern, brackets such as those of "[truncated]" and "read_[k]" stand for themselves.
const NAME_IN_BRACKETS = /(^|[\s|^(])\[([a-z]{3}[^\]]*)\]|(_)\[(k)\]/gi;

/** The query that finds this name and no other. */
const exactly = text => `^${text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$`;

/** Null for half a pattern, and for one such as "read|" that everything would match. */
function patternOf(query, anyCase) {
    try {
        const source = query.replace(NAME_IN_BRACKETS, "$1$3\\[$2$4\\]");
        const pattern = new RegExp(source, anyCase ? "i" : "");
        return pattern.test("") && query !== ".*" ? null : pattern;
    } catch {
        return null;
    }
}

/** Marks the names that hold the text; if none does, those that match it as a pattern. */
function findMatches(names, query) {
    const anyCase = query === query.toLowerCase() && !/^\^.*\$$/.test(query);
    const mark = fits => Uint8Array.from(names, ({ text, owner }) =>
        fits(text) || (owner !== text && fits(owner)));
    const asText = mark(text => (anyCase ? text.toLowerCase() : text).includes(query));
    const pattern = patternOf(query, anyCase);
    return asText.includes(1) || !pattern ? asText : mark(text => pattern.test(text));
}

class Search {
    constructor(tree, query) {
        Object.assign(this, { tree, query, matches: findMatches(tree.profile.names, query) });
        this.boxes = this.findBoxes();
        this.marked = this.boxes.slice(0, MARKED_MATCHES).map((_, i) => this.frameOf(i));
        this.visited = -1;
    }

    /** The boxes that match and have no match before them, widest first. */
    findBoxes() {
        const { tree, matches } = this;
        const boxes = new Map();
        for (const stack of tree.order) {
            const weight = tree.profile.value(stack, tree.column);
            // Two hashes of the names on the way, 52 bits in all, tell one box from another.
            let [depth, name, low, high] = [0, 0, 1, 1];
            do {
                name = tree.nameAt(stack, depth++);
                low = Math.imul(low ^ low >>> 15 ^ name, 0x85ebca6b);
                high = Math.imul((high ^ high >>> 13) + name, 0xc2b2ae35);
            } while (name >= 0 && !matches[name]);
            if (name < 0 || !weight) continue;
            const key = (high >>> 12) * 2 ** 32 + (low >>> 0);
            if (!boxes.has(key)) boxes.set(key, { stack, depth, weight: 0 });
            boxes.get(key).weight += weight;
        }
        return [...boxes.values()].sort((a, b) => b.weight - a.weight);
    }

    frameOf(index) {
        return this.tree.frameOn(this.boxes[index].stack, this.boxes[index].depth);
    }

    /** The frame of the next box, or for -1 the one before. There must be some. */
    visit(direction) {
        const { length } = this.boxes;
        this.visited = (Math.max(this.visited + direction, -1) + length) % length;
        return this.frameOf(this.visited);
    }

    /** The share of a frame's stacks that hold a match. */
    shareIn(frame) {
        const { profile, column } = this.tree;
        const stacks = frame.stacks.filter(stack => profile.holds(stack, this.matches));
        return shareOf(profile.sum(stacks)[column], frame.weight);
    }
}
