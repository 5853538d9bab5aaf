// Shows the view that the address holds. controls.js changes it.
/* global Address, Formula, Graph, Profile, Search, Strip, Times, Tree, barTooltipFor, element */
/* global colourByChange, colourByKind, colourByRatio, colourByState, exactly, formatShare */
/* global legendFor, listFunctions, shareOf, summaryOf, themeOf, tooltipFor */
/* exported goTo, visitMatch, setDark, zoomTo */
"use strict";

// A match that is too narrow to see is shown in a zoom at most this many times as wide as itself.
const WIDEST_AROUND = 50;

const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map(node => [node.id, node]));
const { whole, times } = (data => {
    const profile = new Profile(data);
    return { whole: profile, times: profile.times && new Times(profile, data.moments) };
})(JSON.parse(ui.profile.textContent));
const address = new Address(whole.embedded, () => show());
const graph = new Graph(ui.scroller, ui.graph);
const strip = times && new Strip(ui.strip, times,
    range => change({ range: times.isPart(range) ? times.format(range) : "" }),
    (bar, event) => showTooltip(bar ? barTooltipFor(bar, times, graph.tree.width) : [],
        event?.clientX, event?.clientY));
let treeKey = null;
let formulas = [];
let listed = [];

const isPressed = button => button.getAttribute("aria-pressed") === "true";
const press = (button, pressed) => button.setAttribute("aria-pressed", pressed);

function offer(select, choices, chosen) {
    if (!select.length) select.append(...choices.map(([value, text]) => new Option(text, value)));
    select.value = chosen;
    select.parentNode.hidden = choices.length < 2;
}

/** The graph's tree, or a new one if the view asks for another. */
function chooseTree(view) {
    const { widths } = whole;
    const width = widths.find(({ name }) => name === view.width) ?? widths[whole.weight] ?? {};
    const paths = whole.cgroupPaths();
    const cgroup = paths.includes(view.cgroup) ? view.cgroup : null;
    const range = times?.parse(view.range);
    const key = JSON.stringify([width.name, cgroup, range, view.inverted]);
    offer(ui.width, widths.map(({ name }) => [name, name]), width.name);
    offer(ui.cgroup, [["", "all"], ...paths.map(path => [path, path])], cgroup ?? "");
    ui.range.value = range ? times.format(range) : "";
    press(ui.invert, Boolean(view.inverted));
    if (key === treeKey) return graph.tree;

    const profile = range ? times.cut(range) : whole;
    treeKey = key;
    formulas = profile.formulas.map(formula => new Formula(profile, formula));
    return new Tree(profile, { width, cgroup, inverted: Boolean(view.inverted) });
}

function chooseColouring(tree, wanted) {
    const { diff, wall, colourByFormula } = whole;
    const choices = [
        { name: "kind", text: "kind of code", make: colourByKind },
        wall && { name: "state", text: "state", make: colourByState },
        ...formulas.map(formula => ({
            name: formula.name, text: formula.name, formula,
            make: () => colourByRatio(tree, formula),
        })),
        ...(diff ? [["change", "amount"], ["share", "share"]] : []).map(([name, by]) => ({
            name, text: `change in ${by}`, make: () => colourByChange(tree, by === "amount"),
        })),
    ].filter(Boolean);
    const choice = [
        wanted,
        colourByFormula && formulas[0]?.name,
        diff && (diff.byAmount ? "change" : "share"),
        tree.column === wall?.column && "state",
        "kind",
    ].map(name => choices.find(other => other.name === name)).find(Boolean);
    offer(ui.colour, choices.map(({ name, text }) => [name, text]), choice.name);
    if (tree !== graph.tree || choice.name !== graph.colouring.name) {
        graph.colouring = { ...choice, ...choice.make(tree) };
    }
    ui.legend.replaceChildren(...legendFor(graph.colouring.legend, themeOf(ui.legend).shade));
}

function showSearch() {
    const { search, zoom, tree } = graph;
    const count = search?.boxes.length ?? 0;
    const share = frame => formatShare(search.shareIn(frame));
    ui.matched.value = !search ? "" :
        `${share(tree.root)} matched${zoom.parent ? `, ${share(zoom)} of this zoom` : ""}`;
    ui.visits.hidden = !count;
    if (!count) return;
    ui.visited.value = search.visited >= 0 ? `${search.visited + 1} of ${count}`
        : `${count} ${count > 1 ? "boxes" : "box"}`;
}

function showList() {
    const { zoom, colouring: { formula } } = graph;
    const { sort } = address.view;
    if (ui.functions.hidden || [zoom, formula, sort].every((part, i) => part === listed[i])) return;
    listed = [zoom, formula, sort];
    listFunctions(ui.table, zoom, {
        formula,
        sort,
        onSort: name => change({ sort: name }),
        onChoose: searchExactly,
    });
}

/** Says what of the view cannot be shown. The zoom returns with a width or range that has it. */
function noteFor({ range }, zoom, path) {
    if (range && !times?.parse(range)) return `${range} is no part of the run, so this is all.`;
    return zoom.depth === path.length ? ""
        : `${path.at(-1)} has no ${zoom.tree.width.name} here, so this is ${zoom.text}.`;
}

function show() {
    const { view } = address;
    ui.functions.hidden = !isPressed(ui.list);
    const tree = chooseTree(view);
    const path = view.zoom ? view.zoom.split(";") : [];
    const zoom = tree.follow(path);
    chooseColouring(tree, view.colour);
    if (ui.search.value !== view.search) ui.search.value = view.search;
    if (tree !== graph.tree || view.search !== graph.search?.query) {
        graph.search = view.search ? new Search(tree, view.search) : null;
    }
    ui.summary.textContent = summaryOf(tree);
    ui.empty.hidden = tree.root.weight > 0;
    ui.reset.disabled = !path.length;
    ui.note.textContent = noteFor(view, zoom, path);
    ui.note.hidden = !ui.note.textContent;
    ui.activity.hidden = ui.range.parentNode.hidden = !times || tree.width.isLevel;
    strip?.show(tree, `${tree.width.name} ${ui.cgroup.value}`, times.parse(view.range),
        graph.search?.matches ?? null);
    if (zoom === graph.zoom) {
        graph.draw();
    } else {
        graph.show(zoom, true);
        point(null);
    }
    showSearch();
    showList();
}

function change(fields) {
    address.change(fields);
    show();
}

function zoomTo(frame) {
    change({ zoom: frame.path.join(";") });
}

function searchExactly(text) {
    change({ search: exactly(text) === address.view.search ? "" : exactly(text) });
}

/** Shows it near a point of the window, unless the style sheet gives it a place of its own. */
function showTooltip(content, x = 0, y = 0) {
    if (content) ui.tooltip.replaceChildren(...content);
    const { offsetWidth: width, offsetHeight: height } = ui.tooltip;
    const top = y + 20 + height > innerHeight ? y - 16 - height : y + 20;
    ui.tooltip.style.left = `${Math.max(4, Math.min(x + 12, innerWidth - width - 4))}px`;
    ui.tooltip.style.top = `${Math.max(4, top)}px`;
}

/** Makes a frame the current one. */
function point(frame, x, y) {
    const isNew = frame !== graph.current || !ui.tooltip.firstChild;
    if (isNew) {
        graph.current = frame;
        graph.draw();
        ui.graph.style.cursor = frame ? "pointer" : "";
        ui.status.replaceChildren(...!frame ? [] : [
            element("b", formatShare(shareOf(frame.weight, frame.tree.root.weight))),
            ` ${frame.text}`,
        ]);
    }
    showTooltip(!frame ? [] : isNew && tooltipFor(frame, formulas), x, y);
}

/** Points at a frame without the mouse, zooming as needed to bring it into view. */
function goTo(frame) {
    if (!frame || !graph.tree.root.weight) return;
    if (!graph.boxOf(frame)) {
        let around = frame;
        while (around.parent?.weight < frame.weight * WIDEST_AROUND) around = around.parent;
        zoomTo(around);
    }
    graph.reveal(frame);
    const corner = ui.graph.getBoundingClientRect();
    const left = graph.boxOf(frame)?.left ?? 0;
    point(frame, corner.left + left, corner.top + graph.rowTop(frame.depth) + 6);
}

function visitMatch(direction) {
    if (!graph.search?.boxes.length) return;
    goTo(graph.search.visit(direction));
    showSearch();
}

function setDark(dark) {
    press(ui.theme, dark);
    document.documentElement.classList.toggle("dark", dark);
    show();
}
