// A bill as the server sent it, turned into the table's rows and the chart's series.
import { MEASURES, columnFor, element, formatChange, formatShare, ui } from "./show.js";

// From Paul Tol's bright and vibrant schemes.
const COLOURS = ["#47a", "#e73", "#283", "#cb4", "#a37", "#6ce", "#e67", "#098"];
const [OTHERS_COLOUR, UNUSED_COLOUR] = ["#8a909a", "#8a909a55"];

const sumOf = lists => Object.values(MEASURES).map(({ index }) =>
    lists.reduce((sum, amounts) => sum + amounts[index], 0));

export class Bill {
    /** `base` is the answer for the period to compare with, or null. */
    constructor(answer, base) {
        const withSums = rows => rows.map(row =>
            ({ ...row, sums: sumOf(row.steps.map(step => step.slice(1))) }));
        const before = withSums(base?.rows ?? []);
        const sumsBefore = new Map(before.map(row => [row.name, row.sums]));
        const names = new Set(answer.rows.map(row => row.name));
        // Where a long bill was cut short, a row that it lacks may yet have had usage.
        const gone = answer.is_cut ? [] : before.filter(row => !names.has(row.name));
        this.rows = withSums([...answer.rows, ...gone.map(row => ({ ...row, steps: [] }))]);
        for (const row of this.rows) {
            const isKnown = !base?.is_cut && !answer.is_cut || row.value !== null;
            row.before = isKnown && (sumsBefore.get(row.name) ?? (!base?.is_cut && sumOf([])));
        }
        this.total = {
            name: "Everything",
            sums: sumOf(this.rows.map(row => row.sums)),
            before: sumOf(before.map(row => row.sums)),
        };
        this.currency = answer.currency;
        this.hasBase = base !== null;
        this.measures = Object.keys(MEASURES).filter(name =>
            ({ cost: this.total.sums[0] > 0, cpu: true, memory: answer.has_memory })[name]);
    }

    /** Sorts and colours the rows by the wanted measure, or else the first that the bill has. */
    measureBy(wanted) {
        this.measure = this.measures.includes(wanted) ? wanted : this.measures[0];
        const { index } = MEASURES[this.measure];
        const colours = [...COLOURS];
        this.rows.sort((a, b) =>
            (a.value === null) - (b.value === null) || b.sums[index] - a.sums[index]);
        for (const row of this.rows) {
            row.colour = row.value === null ? UNUSED_COLOUR : colours.shift() ?? OTHERS_COLOUR;
        }
    }

    /** Each colour's mean rate in each step; only that of the picked row, if there is one. */
    series(view, { start, step, count }, interval) {
        const { index, rate } = MEASURES[this.measure];
        const byColour = new Map();
        for (const row of this.rows.filter(each => view.row === null || each.value === view.row)) {
            const known = byColour.get(row.colour);
            const series = known ?? { ...row, values: new Array(count).fill(0) };
            if (known) series.name = row.value === null ? "[the rest]" : "[other rows]";
            for (const [time, ...amounts] of row.steps) {
                // A step that the period cuts short still holds whole intervals.
                const covered = Math.min(view.until, time + step) - Math.max(view.since, time);
                const seconds = Math.min(Math.ceil(covered / interval) * interval, step);
                // A sum that cannot be divided may belong to a step just outside.
                const bar = Math.min(Math.max((time - start) / step, 0), count - 1);
                series.values[bar] += rate * amounts[index] / (seconds > 0 ? seconds : step);
            }
            byColour.set(row.colour, series);
        }
        return [...byColour.values()];
    }
}

/** Each has a heading, a class and what it says of a row. */
function columnsOf(bill) {
    const { index } = MEASURES[bill.measure];
    const total = bill.total.sums[index];
    const columns = bill.measures.flatMap(name => {
        const at = MEASURES[name].index;
        const largest = Math.max(bill.total.sums[at], bill.total.before[at]);
        const [heading, format] = columnFor(name, largest, bill.currency);
        const own = [heading, at === index ? "" : "unshown", row => format(row.sums[at])];
        if (!bill.hasBase) return [own];
        return at !== index ? [] : [
            own, ["Before", "unshown", row => row.before ? format(row.before[at]) : ""],
            ["Change", "", row => row.before ? formatChange(row.before[at], row.sums[at]) : ""],
        ];
    });
    const share = row => total ? formatShare(row.sums[index] / total) : "";
    return [...columns, ["Share", bill.hasBase ? "unshown" : "", share]];
}

/** `pick` and `narrow` get a row's value; for the total, `pick` gets null. */
export function showTable(bill, view, { pick, narrow }) {
    const columns = columnsOf(bill);
    const focused = ui.bill.contains(document.activeElement) && document.activeElement.title;
    const lineFor = row => {
        const isTotal = row === bill.total;
        const picked = isTotal ? view.row === null && view.all !== null :
            row.value !== null && row.value === view.row;
        const swatch = element("i");
        swatch.style.background = row.colour ?? "none";
        const name = element(row.value === null ? "div" : "button",
            { className: "name", title: row.name }, swatch, element("span", {}, row.name));
        if (row.value !== null) {
            name.ariaPressed = picked;
            name.onclick = () => pick(isTotal ? null : row.value, !picked);
        }
        const only = isTotal || row.value === null ? "" : element("button", {
            className: "only", title: `Look inside ${row.name}`, onclick: () => narrow(row.value),
        }, "inside");
        return element("tr", { className: picked ? "picked" : "" }, element("td", {}, name),
            ...columns.map(([, className, text]) => element("td", { className }, text(row))),
            element("td", {}, only));
    };
    ui.headings.replaceChildren(element("tr", {}, element("th", {}, view.by),
        ...columns.map(([heading, className]) => element("th", { className }, heading)),
        element("th", { ariaLabel: "Actions" })));
    ui.bill.replaceChildren(...[bill.total, ...bill.rows].map(lineFor));
    if (focused) {
        const buttons = [...ui.bill.querySelectorAll("button")];
        (buttons.find(button => button.title === focused) ?? buttons[0]).focus();
    }
}
