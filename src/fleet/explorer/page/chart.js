// Stacked bars over time, in which the pointer or the keys pick a period.
import { formatLike, formatTime } from "./show.js";

const [TOP, BOTTOM] = [8, 20];
const LETTER_WIDTH = 6.5;
const ROOM_FOR_TIME = 100;
const NAMED_IN_READOUT = 3;
const HINT = "Drag across the chart to pick a period.";

function shape(tag, attributes, ...children) {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.append(...children);
    return node;
}

/** A round distance between two lines of the grid, for up to four of them. */
function gridSpacing(most) {
    const power = 10 ** Math.floor(Math.log10(most / 4));
    return [1, 2, 5, 10].map(factor => factor * power).find(spacing => 4 * spacing >= most);
}

export class Chart {
    #place;
    #readout;
    #data = null;
    #left = 0;
    #barWidth = 1;
    #marker = shape("rect", { class: "chosen", y: 0, height: "100%", width: 0 });
    #anchor = null; // the bar at which a choice began
    #cursor = null;

    constructor(place, readout, onPick) {
        this.#place = place;
        this.#readout = readout;
        const pick = () => {
            const period = this.#chosenPeriod();
            this.#mark(null, null);
            onPick(period);
        };
        place.onpointerdown = event => {
            if (!this.#data || event.button) return;
            place.setPointerCapture(event.pointerId);
            this.#mark(this.#barAt(event), this.#barAt(event));
        };
        place.onpointermove = event =>
            this.#data && this.#mark(event.buttons ? this.#anchor : null, this.#barAt(event));
        // A tap only reads a bar, as pointing does with a mouse.
        place.onpointerup = event => this.#anchor !== null &&
            (event.pointerType !== "touch" || this.#anchor !== this.#cursor) && pick();
        place.onpointerleave = event => event.pointerType !== "touch" && this.#mark(null, null);
        place.onpointercancel = place.onblur = () => this.#mark(null, null);
        place.onkeydown = event => this.#data && this.#onKey(event, pick);
        new ResizeObserver(() => this.#draw()).observe(place);
    }

    /** `data` has `since`, `until`, `start`, `step`, `count`, `unit` and `series`. */
    show(data) {
        const totals = Array.from({ length: data.count }, (_, bar) =>
            data.series.reduce((sum, { values }) => sum + values[bar], 0));
        this.#data = { ...data, totals, most: Math.max(...totals) || 1 };
        this.#draw();
        this.#mark(null, null);
    }

    #barAt(event) {
        const x = event.clientX - this.#place.getBoundingClientRect().left - this.#left;
        return Math.min(Math.max(Math.floor(x / this.#barWidth), 0), this.#data.count - 1);
    }

    #onKey(event, pick) {
        const last = this.#data.count - 1;
        const moves = {
            ArrowLeft: (this.#cursor ?? last + 1) - 1, ArrowRight: (this.#cursor ?? -1) + 1,
            Home: 0, End: last,
        };
        if (event.altKey || event.ctrlKey || event.metaKey) return;
        if (event.key in moves) {
            const anchor = event.shiftKey ? this.#anchor ?? this.#cursor : null;
            this.#mark(anchor, Math.min(Math.max(moves[event.key], 0), last));
        } else if (event.key === "Enter" && this.#cursor !== null) {
            pick();
        } else if (event.key === "Escape") {
            this.#mark(null, null);
        } else {
            return;
        }
        event.preventDefault();
    }

    #chosenBars() {
        const other = this.#anchor ?? this.#cursor;
        return [Math.min(other, this.#cursor), Math.max(other, this.#cursor) + 1];
    }

    #chosenPeriod() {
        const { since, until, start, step } = this.#data;
        const [first, end] = this.#chosenBars();
        return {
            since: Math.max(since, start + first * step),
            until: Math.min(until, start + end * step),
        };
    }

    #mark(anchor, cursor) {
        [this.#anchor, this.#cursor] = [anchor, cursor];
        const [first, end] = cursor === null ? [0, 0] : this.#chosenBars();
        this.#marker.setAttribute("x", this.#left + first * this.#barWidth);
        this.#marker.setAttribute("width", (end - first) * this.#barWidth);
        this.#readout.textContent = cursor === null ? HINT : this.#describe(first, end);
    }

    #describe(first, end) {
        const { series, step, totals, most, unit } = this.#data;
        const { since, until } = this.#chosenPeriod();
        const format = formatLike(most, 3);
        const mean = values => values.slice(first, end).reduce((a, b) => a + b) / (end - first);
        const parts = series.map(({ name, values }) => [name, mean(values)])
            .filter(([, value]) => value > 0 && series.length > 1)
            .sort((a, b) => b[1] - a[1]).slice(0, NAMED_IN_READOUT);
        return [
            `${formatTime(since, step, true)} to ${formatTime(until, step, step >= 86400)}: ` +
                `${format(mean(totals))} ${unit}`,
            ...parts.map(([name, value]) => `${name} ${format(value)}`),
        ].join(" · ");
    }

    #draw() {
        if (!this.#data) return;
        const { clientWidth: width, clientHeight: height } = this.#place;
        const { most, count } = this.#data;
        const spacing = gridSpacing(most);
        const lines = Math.ceil(most / spacing);
        const format = formatLike(spacing, 1);
        const y = value => height - BOTTOM - value / (lines * spacing) * (height - TOP - BOTTOM);
        this.#left = 10 + LETTER_WIDTH * format(lines * spacing).length;
        this.#barWidth = Math.max(width - this.#left, 1) / count;
        const grid = Array.from({ length: lines + 1 }, (_, i) => i * spacing).flatMap(value => [
            shape("line", { x1: this.#left, x2: width, y1: y(value), y2: y(value) }),
            shape("text", { "x": this.#left - 6, "y": y(value) + 4, "text-anchor": "end" },
                format(value)),
        ]);
        this.#place.replaceChildren(shape("svg", { width, height, "aria-hidden": true },
            ...grid, ...this.#bars(y), ...this.#times(width, height), this.#marker));
    }

    #bars(y) {
        const below = new Array(this.#data.count).fill(0);
        const width = this.#barWidth - (this.#barWidth > 4 ? 1 : 0);
        return this.#data.series.map(({ colour, values }) => {
            const boxes = values.map((value, bar) => {
                const [bottom, top] = [y(below[bar]), y(below[bar] += value)];
                return `M${this.#left + bar * this.#barWidth} ${bottom}V${top}h${width}V${bottom}z`;
            });
            return shape("path", { d: boxes.join(""), fill: colour });
        });
    }

    #times(width, height) {
        const { start, step, count } = this.#data;
        const every = [1, 2, 3, 6, 12, 30, 60]
            .find(bars => bars * this.#barWidth >= ROOM_FOR_TIME) ?? count;
        const marks = [];
        for (let bar = (every - start / step % every) % every; bar < count; bar += every) {
            const x = this.#left + bar * this.#barWidth;
            const text = formatTime(start + bar * step, step, step >= 3600);
            if (x + LETTER_WIDTH * text.length > width) break;
            marks.push(shape("line", { x1: x, x2: x, y1: height - BOTTOM, y2: height - 6 }),
                shape("text", { x: x + 3, y: height - 6 }, text));
        }
        return marks;
    }
}
