// The list of functions beside the graph.
/* global changeIn, costIn, element, formatAmount, formatCost, formatNumber, formatShare */
/* global formatSigned, perSecond, shareOf */
/* exported listFunctions */
"use strict";

const LISTED_FUNCTIONS = 100;

/**
 * Each column has a name for the address, a heading and a hint. For a function's self and total
 * sums, it gives the figure, and that figure's text and rank.
 */
function listColumns(zoom, formula) {
    const { tree } = zoom;
    const { profile, width: { column, comparison, price } } = tree;
    const signed = format => ({ text: value => formatSigned(value, format), rank: Math.abs });
    const change = signed(amount =>
        formatAmount(amount, comparison.unit === "samples" ? "count" : comparison.unit));
    const share = sums => shareOf(sums[column], zoom.weight);
    return [
        { name: "self", heading: "Self", hint: "its share without its callees",
            figure: ({ self }) => share(self), text: formatShare },
        { name: "total", heading: "Total", hint: "its share with its callees",
            figure: ({ total }) => share(total), text: formatShare },
        comparison && { name: "change", heading: "Δ self", hint: "the change without its callees",
            figure: ({ self }) => changeIn(tree, self).difference, ...change },
        comparison && { name: "total change", heading: "Δ total", hint: "the change with callees",
            figure: ({ total }) => changeIn(tree, total).difference, ...change },
        price && { name: "cost", heading: `Cost ${price.currency}`.trim(),
            hint: `its price${perSecond(profile)}, with its callees`,
            figure: ({ total }) => costIn(tree, total).after, text: formatCost },
        price?.baseColumn >= 0 && { name: "cost change", heading: "Δ cost",
            hint: "the change in that price",
            figure: ({ total }) => costIn(tree, total).difference, ...signed(formatCost) },
        formula && { name: "ratio", heading: "Ratio",
            hint: `${formula.name}, with its callees; ~ marks too few samples`,
            figure: ({ total }) => formula.estimate(total),
            text: ({ value, reliable }) => (Number.isNaN(value) ? "n/a"
                : `${reliable ? "" : "~"}${formatNumber(value)}${formula.unit}`),
            rank: ({ value, reliable }) => (reliable ? value : -Number.MAX_VALUE) },
    ].filter(Boolean);
}

function rankFunctions({ tree, functions }, { figure, rank = value => value }, anyEvent) {
    const { profile: { names, functionOf }, width: { column, comparison } } = tree;
    const rows = [];
    names.forEach(({ owner, kind }, name) => {
        if (kind.isKey || functionOf[name] !== name) return;
        const row = { owner, self: functions.selfOf(name), total: functions.totalOf(name) };
        const { total } = row;
        if (total[column] || (anyEvent && total.some(Boolean)) ||
            (comparison && (total[comparison.before] || total[comparison.after]))) {
            rows.push(Object.assign(row, { rank: rank(figure(row)) }));
        }
    });
    return rows.sort((a, b) => b.rank - a.rank || b.self[column] - a.self[column] ||
        b.total[column] - a.total[column]).slice(0, LISTED_FUNCTIONS);
}

/** Fills the table. With no `sort` that it knows, it goes by the ratio, the change, or self. */
function listFunctions(table, zoom, { formula, sort, onSort, onChoose }) {
    const columns = listColumns(zoom, formula);
    const order = [sort, "ratio", "change", "self"]
        .map(wanted => columns.find(({ name }) => name === wanted)).find(Boolean);
    const headings = columns.map(({ name, heading, hint }) => {
        const cell = element("th",
            element("button", heading, { title: `Sort by ${hint}`, onclick: () => onSort(name) }));
        if (name === order.name) cell.setAttribute("aria-sort", "descending");
        return cell;
    });
    table.style.setProperty("--figures", columns.length);
    table.querySelector("thead").replaceChildren(
        element("tr", [...headings, element("th", "Function")]));
    table.querySelector("tbody").replaceChildren(
        ...rankFunctions(zoom, order, order.name === "ratio").map(row => {
            const { owner } = row;
            const line = element("tr", [
                ...columns.map(({ figure, text }) => element("td", text(figure(row)))),
                element("td",
                    element("button", owner, { title: owner, onclick: () => onChoose(owner) })),
            ]);
            line.style.setProperty("--share", `${columns[0].figure(row) * 100}%`);
            return line;
        }));
}
