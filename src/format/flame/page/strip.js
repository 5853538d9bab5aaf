// Draws the activity over time, and lets the user drag out a range of it.
/* global Activity, PADDING, cssColour, fitCanvas, formatSeconds, roundStep, statesIn, themeOf */
/* exported Strip */
"use strict";

const STRIP_HEIGHT = 76;
const TEXT_HEIGHT = 15;
const BARS_FOOT = STRIP_HEIGHT - TEXT_HEIGHT;
const NARROWEST_BAR = 3;
const TICK_SPACE = 80;
const LEAST_DRAG = 4;
const LONGEST_LABEL = 40;

class Strip {
    /** `onRange` gets a range, or null for the whole run. `onPoint` gets a bar or null. */
    constructor(canvas, times, onRange, onPoint) {
        Object.assign(this, { canvas, times, context: canvas.getContext("2d") });
        this.tree = this.activity = this.range = this.matches = this.matched = this.grip = null;
        new ResizeObserver(() => this.tree && this.measure()).observe(canvas.parentNode);
        canvas.onpointerdown = event => {
            if (event.button) return;
            canvas.setPointerCapture(event.pointerId);
            this.grip = { x: event.offsetX, range: null };
        };
        canvas.onpointermove = event => {
            if (this.grip) this.drag(event.offsetX);
            onPoint(this.grip ? null : this.barAt(event.offsetX), event);
        };
        canvas.onpointerleave = () => onPoint(null);
        canvas.onpointercancel = () => {
            this.grip = null;
            this.draw();
        };
        canvas.onpointerup = event => {
            if (!this.grip) return;
            const range = this.grip.range ?? this.barAt(event.offsetX)?.stretch?.range ?? null;
            this.grip = null;
            onRange(range);
        };
    }

    /** Activity is worked out again only for another width or cgroup, which `key` tells. */
    show(tree, key, range, matches) {
        const isNew = key !== this.key;
        if (matches !== this.matches) this.matched = null;
        Object.assign(this, { tree, key, range, matches });
        if (isNew) this.width = null;
        this.measure();
    }

    measure() {
        const width = this.canvas.parentNode.clientWidth;
        if (width !== this.width) {
            this.width = width;
            this.scale = Math.max(width - 2 * PADDING, 1) / this.times.count;
            this.activity = new Activity(this.times, this.tree, Math.max(width / NARROWEST_BAR, 1));
            this.matched = null;
            fitCanvas(this.canvas, width, STRIP_HEIGHT);
        }
        this.draw();
    }

    x(slice) {
        return PADDING + slice * this.scale;
    }

    barAt(x) {
        return this.activity.bars[Math.floor((x - PADDING) / this.scale / this.activity.step)];
    }

    drag(x) {
        if (!this.grip.range && Math.abs(x - this.grip.x) < LEAST_DRAG) return;
        const { count } = this.times;
        const step = roundStep(1 / this.scale);
        const [from, until] = [Math.min(x, this.grip.x), Math.max(x, this.grip.x)]
            .map(end => Math.round((end - PADDING) / this.scale / step) * step);
        const first = Math.min(Math.max(from, 0), count - 1);
        this.grip.range = [first, Math.min(Math.max(until, first + 1), count)];
        this.draw();
    }

    /** The unusual stretch after the chosen range, or the first. */
    nextStretch() {
        const { stretches } = this.activity;
        return stretches.find(({ range }) => range[0] > (this.range?.[0] ?? -1)) ?? stretches[0];
    }

    draw() {
        const { context, activity, matches } = this;
        const theme = themeOf(this.canvas);
        const tallest = Math.max(...activity.bars.map(bar => bar.rate)) || 1;
        this.matched ??= matches && activity.bars.map(bar => activity.matchedPart(bar, matches));
        context.clearRect(0, 0, this.width, STRIP_HEIGHT);
        context.font = `11px ${theme.mono}`;
        context.textBaseline = "middle";
        activity.bars.forEach((bar, i) =>
            this.drawBar(bar, this.matched?.[i], (BARS_FOOT - TEXT_HEIGHT) / tallest, theme));
        this.drawRange(theme);
        this.drawAxis(theme);
        this.drawLabels(theme);
    }

    drawBar(bar, matched, scale, theme) {
        const { context, activity: { profile, column, usualRate } } = this;
        const { unusual, lull, unsure } = profile.palette;
        const [left, right] = bar.range.map(slice => Math.round(this.x(slice)));
        const [width, height] = [right - left - (right - left > 5), bar.rate * scale];
        const fill = (style, from, size) => {
            context.fillStyle = typeof style === "string" ? style : cssColour(style, theme.shade);
            context.fillRect(left, BARS_FOOT - from - size, width, size);
        };
        if (column === profile.wall?.column) {
            statesIn(profile, bar.sums).reduce((from, { share, colour }) => {
                fill(colour, from, share * height);
                return from + share * height;
            }, 0);
        } else {
            fill(unsure, 0, height);
            if (bar.unusual) fill(unusual, 0, bar.unusual.part * height);
        }
        if (bar.isLull) fill(lull, height, usualRate * scale - height);
        if (bar.stretch) fill(bar.isLull ? lull : unusual, -4, 3);
        if (matched) fill(theme.accent, 0, Math.max(matched * height, 2));
    }

    drawRange(theme) {
        const { context } = this;
        const range = this.grip?.range ?? this.range;
        if (!range) return;
        const [left, right] = range.map(slice => this.x(slice));
        context.globalAlpha = 0.65;
        context.fillStyle = theme.paper;
        context.fillRect(0, 0, left, BARS_FOOT);
        context.fillRect(right, 0, this.width - right, BARS_FOOT);
        context.globalAlpha = 1;
        context.strokeStyle = theme.ink;
        context.strokeRect(left, TEXT_HEIGHT - 0.5, right - left, BARS_FOOT - TEXT_HEIGHT + 1);
    }

    drawAxis(theme) {
        const { context, times: { count, seconds } } = this;
        const step = roundStep(TICK_SPACE / this.scale);
        context.fillStyle = theme.softInk;
        for (let slice = 0; this.x(slice) + TICK_SPACE / 2 < this.x(count); slice += step) {
            context.fillRect(Math.round(this.x(slice)), BARS_FOOT, 1, TEXT_HEIGHT - 4);
            context.fillText(formatSeconds(slice * seconds), this.x(slice) + 4, BARS_FOOT + 10);
        }
    }

    /** The largest stretches are named first, and the rest where there is room. */
    drawLabels(theme) {
        const { context, activity: { stretches } } = this;
        const taken = [];
        context.fillStyle = theme.ink;
        for (const { text, range } of [...stretches].sort((a, b) => b.size - a.size)) {
            const label = text.length > LONGEST_LABEL ? `${text.slice(0, LONGEST_LABEL)}…` : text;
            const { width } = context.measureText(label);
            const left = Math.max(0, Math.min(this.x(range[0]), this.width - PADDING - width));
            const right = left + width + PADDING;
            if (taken.some(([from, until]) => from < right && left < until)) continue;
            taken.push([left, right]);
            context.fillText(label, left, TEXT_HEIGHT / 2);
        }
    }
}
