// Draws a tree on a canvas as large as the window, which stays in place while its parent scrolls.
/* global cssColour, themeOf */
/* exported Graph, PADDING, fitCanvas */
"use strict";

const ROW = 19;
const PADDING = 8;
const NARROWEST = 0.5;
const ZOOM_MS = 160;
const CALLERS_IN_SIGHT = 2;
const BAND = 5;
const MARK = 5;

/** Gives a canvas this size in the page's pixels, and as many of the screen's as that takes. */
function fitCanvas(canvas, width, height) {
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    canvas.getContext("2d").setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
}

class Graph {
    constructor(scroller, canvas) {
        Object.assign(this, { scroller, canvas, context: canvas.getContext("2d") });
        this.tree = this.zoom = this.colouring = this.search = this.current = null;
        this.span = [0, 1];
        this.rows = [];
        this.animation = this.settled = 0;
        scroller.addEventListener("scroll", () => this.draw());
        new ResizeObserver(() => this.tree && this.show(this.zoom)).observe(scroller);
    }

    /** Makes `zoom`, a frame of any tree, as wide as the graph. */
    show(zoom, animate = false) {
        const [from, to] = [this.span, [zoom.start, zoom.start + zoom.weight]];
        const sameTree = zoom.tree === this.tree;
        // A new zoom goes to the root's edge, which leaves the window to what it leads to.
        const offset = zoom === this.zoom ? this.offset : (zoom.depth - CALLERS_IN_SIGHT) * ROW;
        const begun = performance.now();
        const smooth = animate && sameTree && !matchMedia("(prefers-reduced-motion)").matches;
        [this.tree, this.zoom] = [zoom.tree, zoom];
        this.resize();
        this.rows = this.layOut(to);
        this.canvas.parentNode.style.height = `${this.rows.length * ROW + 2 * PADDING}px`;
        this.offset = offset;

        const step = () => {
            const rest = smooth ? Math.max(0, 1 - (performance.now() - begun) / ZOOM_MS) ** 3 : 0;
            this.span = to.map((end, i) => end + (from[i] - end) * rest);
            this.moving = rest ? this.layOut(this.span) : null;
            this.draw();
            if (rest) this.animation = requestAnimationFrame(step);
        };
        cancelAnimationFrame(this.animation);
        step();
    }

    resize() {
        const { canvas, scroller } = this;
        [this.width, this.height] = [scroller.clientWidth, scroller.clientHeight];
        fitCanvas(canvas, this.width, this.height);
    }

    /** How far the root's edge is scrolled out of sight. A change of size must not move it. */
    get offset() {
        const { scrollTop, scrollHeight, clientHeight } = this.scroller;
        if (clientHeight === this.height) {
            this.settled = this.tree.inverted ? scrollTop : scrollHeight - clientHeight - scrollTop;
        }
        return this.settled;
    }

    set offset(offset) {
        const far = this.scroller.scrollHeight - this.height;
        this.scroller.scrollTop = this.tree.inverted ? offset : far - offset;
    }

    reveal(frame) {
        const near = frame.depth * ROW;
        const far = near + 2 * (ROW + PADDING) - this.height;
        this.offset = Math.min(Math.max(this.offset, far), Math.max(0, near - ROW));
    }

    edgesOf({ start, weight }, from, to) {
        const scale = (this.width - 2 * PADDING) / (to - from);
        const x = position => PADDING + (Math.min(Math.max(position, from), to) - from) * scale;
        return [x(start), x(start + weight)];
    }

    /** Boxes by depth. Siblings too narrow to draw make one box with no frame. */
    layOut([from, to]) {
        const rows = [];
        for (let frames = to > from ? [this.tree.root] : []; frames.length;) {
            const boxes = [];
            for (const frame of frames) {
                const [left, right] = this.edgesOf(frame, from, to);
                const last = boxes.at(-1);
                if (right - left >= NARROWEST) boxes.push({ left, right, frame });
                else if (last && !last.frame && left - last.right < NARROWEST) last.right = right;
                else if (right > left) boxes.push({ left, right, frame: null });
            }
            rows.push(boxes);
            frames = boxes.flatMap(box => box.frame?.children ?? []);
        }
        return rows;
    }

    rowTop(depth, offset = this.offset) {
        const distance = PADDING + depth * ROW - offset;
        return this.tree.inverted ? distance : this.height - distance - ROW;
    }

    frameAt(x, y) {
        const distance = (this.tree.inverted ? y : this.height - y) + this.offset - PADDING;
        const boxes = this.rows[Math.floor(distance / ROW)];
        return boxes?.find(box => box.left <= x && x < box.right)?.frame ?? null;
    }

    boxOf(frame) {
        return this.rows[frame.depth]?.find(box => box.frame === frame);
    }

    /** The drawn frame beside this one, to the left for -1 and to the right for 1. */
    neighbour(frame, direction) {
        const frames = (this.rows[frame.depth] ?? []).flatMap(box => box.frame ?? []);
        return frames[frames.indexOf(frame) + direction];
    }

    draw() {
        if (!this.tree) return;
        const { context, offset } = this;
        const theme = themeOf(this.canvas);
        context.clearRect(0, 0, this.width, this.height);
        context.font = `12px ${theme.mono}`;
        context.textBaseline = "middle";
        theme.letter = context.measureText("m").width;
        const first = Math.max(0, Math.floor((offset - PADDING) / ROW));
        (this.moving ?? this.rows).slice(first, first + Math.ceil(this.height / ROW) + 1)
            .forEach((boxes, i) => {
                const top = Math.round(this.rowTop(first + i, offset));
                for (const box of boxes) this.drawBox(box, top, theme);
            });
        for (const frame of this.search?.marked ?? []) this.drawMark(frame, offset, theme);
    }

    /** Marks a match that is too narrow to see, or points to one that is scrolled out of sight. */
    drawMark(frame, offset, theme) {
        const { context } = this;
        const [left, right] = this.edgesOf(frame, ...this.span);
        const [x, top] = [(left + right) / 2, Math.round(this.rowTop(frame.depth, offset))];
        if (right <= left) return;
        context.fillStyle = theme.accent;
        if (top + ROW <= 0 || top >= this.height) {
            const [tip, foot] = top < 0 ? [0, 2 * MARK] : [this.height, this.height - 2 * MARK];
            context.beginPath();
            context.moveTo(x, tip);
            context.lineTo(x - MARK, foot);
            context.lineTo(x + MARK, foot);
            context.fill();
        } else if (right - left < MARK) {
            context.fillRect(x - MARK / 2, top, MARK, ROW - 1);
        }
    }

    fillBox(frame, left, top, width, shade) {
        const { context, colouring } = this;
        const tint = colouring.varies ? (Math.imul(frame.name, 0x9e3779b1) >>> 28) / 70 : 0;
        const band = colouring.bandOf?.(frame);
        let x = left;
        for (const [share, colour] of colouring.partsOf?.(frame) ??
            [[1, colouring.colourOf(frame)]]) {
            context.fillStyle = cssColour(colour, shade, tint);
            context.fillRect(x, top, width * share, ROW - 1);
            x += width * share;
        }
        if (band) {
            context.fillStyle = cssColour(band, shade);
            context.fillRect(left, top + ROW - 1 - BAND, width, BAND);
        }
    }

    drawBox({ left, right, frame }, top, theme) {
        const { context, search, current } = this;
        const width = right - left > 3 ? right - left - 1 : right - left;
        if (!frame) {
            context.fillStyle = theme.line;
            context.fillRect(left, top + ROW / 3, width, ROW / 3);
            return;
        }
        const faint = search ? !search.matches[frame.name] : frame.depth < this.zoom.depth;
        context.globalAlpha = faint ? 0.25 : 1;
        this.fillBox(frame, left, top, width, theme.shade);
        context.globalAlpha = faint ? 0.7 : 1;
        context.fillStyle = faint ? theme.ink : "#111";
        this.drawText(frame.text, left + 4, top + ROW / 2, width - 6, theme.letter);
        context.globalAlpha = 1;
        if (frame.name === current?.name) {
            context.strokeStyle = theme.ink;
            context.lineWidth = frame === current ? 2 : 1;
            context.strokeRect(left + 0.5, top + 0.5, Math.max(width - 1, 0), ROW - 2);
        }
    }

    drawText(text, x, y, width, letter) {
        const room = Math.floor(width / letter);
        if (room < 3) return;
        const shown = text.length > room ? `${text.slice(0, room - 1)}…` : text;
        this.context.fillText(shown, x, y, width);
    }
}
