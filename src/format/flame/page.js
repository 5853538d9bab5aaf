// The controls, the keys, and the address, whose fragment holds the view so that it can be shared.
/* global Profile, Tree, Formula, Graph, colourByKind, colourByRatio, colourByChange */
/* global element, formatShare, functionRow, legendFor, summaryOf, tooltipFor */
"use strict";

const LISTED_FUNCTIONS = 100;
const VISITED_MATCHES = 200;
const ROOM_FOR_LIST = 1100;

const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map(node => [node.id, node]));
const profile = new Profile(JSON.parse(ui.profile.textContent));
const formulas = profile.formulas.map(formula => new Formula(profile, formula));
const graph = new Graph(ui.scroller, ui.graph);
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const FIELDS = ["width", "colour", "cgroup", "search"];
let matchingFrames = null;

const isPressed = button => button.getAttribute("aria-pressed") === "true";
const press = (button, pressed) => button.setAttribute("aria-pressed", pressed);

function offer(select, choices, chosen) {
    for (const [value, text] of choices) {
        select.append(new Option(text, value, value === chosen));
    }
    select.parentNode.hidden = choices.length < 2;
}

function fillControls() {
    const widths = profile.columns.map(({ event, unit, samples }, i) =>
        [i, i === samples && event !== unit ? `${event} samples` : event]);
    const colours = [["kind", "kind of code"], ...formulas.map(({ name }, i) => [i, name])];
    if (profile.diff) {
        widths.push([profile.baseColumn, "the base"]);
        colours.push(["change", "change in amount"], ["share", "change in share"]);
    }
    const usual = !profile.diff ? "kind" : profile.diff.byAmount ? "change" : "share";
    offer(ui.width, widths, profile.weight);
    offer(ui.colour, colours, profile.colourByFormula && formulas.length ? 0 : usual);
    offer(ui.cgroup, [["", "all"], ...profile.cgroupPaths().map(path => [path, path])], "");
    document.title = ui.title.textContent = profile.title;
}

const usualValue = field =>
    [...field.options ?? []].find(option => option.defaultSelected)?.value ?? "";

function saveView(method) {
    const view = new URLSearchParams();
    for (const name of FIELDS) {
        if (ui[name].value !== usualValue(ui[name])) view.set(name, ui[name].value);
    }
    if (isPressed(ui.invert)) view.set("inverted", "1");
    if (graph.zoom.parent) view.set("zoom", graph.zoom.path.join("."));
    if (location.hash.slice(1) !== String(view)) history[method](null, "", `#${view}`);
}

function loadView() {
    const view = new URLSearchParams(location.hash.slice(1));
    for (const name of FIELDS) {
        ui[name].value = view.get(name) ?? usualValue(ui[name]);
        if (ui[name].selectedIndex < 0) ui[name].value = usualValue(ui[name]);
    }
    press(ui.invert, view.has("inverted"));
    graph.matches = findMatches(ui.search.value);
    rebuild(view.get("zoom")?.split(".").map(Number) ?? []);
}

function chooseColouring(tree) {
    const choice = ui.colour.value;
    if (choice === "kind") graph.colouring = colourByKind(profile);
    else if (choice === "change") graph.colouring = colourByChange(profile, true);
    else if (choice === "share") graph.colouring = colourByChange(profile, false);
    else graph.colouring = colourByRatio(tree, formulas[choice]);
    const shade = getComputedStyle(ui.legend).getPropertyValue("--shade");
    ui.legend.replaceChildren(...legendFor(graph.colouring.legend, Number(shade)));
}

function recolour() {
    chooseColouring(graph.tree);
    graph.draw();
}

/** Makes the tree that the controls ask for, and zooms as far along `path` as it goes. */
function rebuild(path) {
    const tree = new Tree(profile, {
        column: Number(ui.width.value),
        cgroup: ui.cgroup.value || null,
        inverted: isPressed(ui.invert),
    });
    ui.summary.textContent = summaryOf(tree);
    ui.empty.hidden = tree.root.weight > 0;
    matchingFrames = null;
    chooseColouring(tree);
    zoomTo(tree.follow(path), false);
}

function zoomTo(frame, animate) {
    point(null);
    graph.show(frame, animate);
    ui.reset.disabled = !frame.parent;
    showMatched();
    listFunctions();
}

function zoom(frame) {
    zoomTo(frame, true);
    saveView("pushState");
}

function listFunctions() {
    ui.functions.hidden = !isPressed(ui.list);
    if (ui.functions.hidden) return;
    ui.hottest.replaceChildren(...graph.tree.hottest(graph.zoom, LISTED_FUNCTIONS).map(row => {
        const { owner } = profile.names[row.name];
        return functionRow(owner, row, graph.zoom.weight, () => searchExactly(owner));
    }));
}

/** Marks the names that hold the text or match it as a pattern. Capitals make case matter. */
function findMatches(query) {
    if (!query) return null;
    const anyCase = query === query.toLowerCase() && !/^\^.*\$$/.test(query);
    let pattern = null;
    try {
        pattern = new RegExp(query, anyCase ? "i" : "");
    } catch {
        // Such as "operator()(" or half a pattern: it can still be found as text.
    }
    const fits = text =>
        (anyCase ? text.toLowerCase() : text).includes(query) || pattern?.test(text) || 0;
    return Uint8Array.from(profile.names, ({ text, owner }) =>
        fits(text) || (owner !== text && fits(owner)));
}

function showMatched() {
    const { tree, matches, zoom: zoomed } = graph;
    const share = frame => formatShare(tree.matchedWeight(frame, matches), frame.weight);
    ui.matched.value = !matches ? "" :
        `${share(tree.root)} matched${zoomed.parent ? `, ${share(zoomed)} of this zoom` : ""}`;
}

function search(query) {
    ui.search.value = query;
    graph.matches = findMatches(query);
    matchingFrames = null;
    showMatched();
    graph.draw();
    saveView("replaceState");
}

function searchExactly(text) {
    const query = `^${text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$`;
    search(query === ui.search.value ? "" : query);
}

/** Makes a frame the current one, with its tooltip near a point of the window. */
function point(frame, x = 0, y = 0) {
    if (frame !== graph.current) {
        graph.current = frame;
        graph.draw();
        ui.graph.style.cursor = frame ? "pointer" : "";
        ui.tooltip.replaceChildren(...frame ? tooltipFor(frame, formulas) : []);
        ui.status.replaceChildren(...!frame ? [] :
            [element("b", formatShare(frame.weight, frame.tree.root.weight)), ` ${frame.text}`]);
    }
    ui.tooltip.hidden = !frame;
    const { offsetWidth: width, offsetHeight: height } = ui.tooltip;
    const top = y + 20 + height > innerHeight ? y - 16 - height : y + 20;
    ui.tooltip.style.left = `${Math.max(4, Math.min(x + 12, innerWidth - width - 4))}px`;
    ui.tooltip.style.top = `${Math.max(4, top)}px`;
}

/** Points at a frame without the mouse, zooming as needed to bring it into view. */
function goTo(frame) {
    if (!frame || !graph.tree.root.weight) return;
    if (!graph.boxOf(frame)) {
        let around = frame;
        while (around.parent && around.parent.weight < frame.weight * 50) around = around.parent;
        zoom(around);
    }
    graph.reveal(frame);
    const corner = ui.graph.getBoundingClientRect();
    const left = graph.boxOf(frame)?.left ?? 0;
    point(frame, corner.left + left, corner.top + graph.rowTop(frame.depth) + 6);
}

function move(next) {
    goTo(graph.current ? next(graph.current) : graph.zoom);
}

function climb(upwards) {
    const widest = frame => frame.children.filter(child => graph.boxOf(child))
        .sort((a, b) => b.weight - a.weight)[0];
    move(upwards === graph.tree.inverted ? frame => frame.parent : widest);
}

function visitMatch(direction) {
    if (!graph.matches) return;
    const frames = matchingFrames ??= graph.tree.matchingFrames(graph.matches, VISITED_MATCHES);
    const at = frames.indexOf(graph.current);
    goTo(frames[at < 0 ? 0 : (at + direction + frames.length) % frames.length]);
}

function cycle(select) {
    select.selectedIndex = (select.selectedIndex + 1) % select.length;
    select.dispatchEvent(new Event("change"));
}

function setDark(dark) {
    press(ui.theme, dark);
    document.documentElement.classList.toggle("dark", dark);
    if (graph.tree) recolour();
}

function zoomAndStay(frame) {
    const { current } = graph;
    if (!frame) return;
    zoom(frame);
    goTo(current);
}

const KEYS = {
    "ArrowUp": () => climb(true),
    "ArrowDown": () => climb(false),
    "ArrowLeft": () => move(frame => graph.neighbour(frame, -1)),
    "ArrowRight": () => move(frame => graph.neighbour(frame, 1)),
    "Enter": () => zoomAndStay(graph.current),
    "Backspace": () => zoomAndStay(graph.zoom.parent),
    "Escape": () => (graph.zoom.parent ? zoom(graph.tree.root) : search("")),
    "/": () => ui.search.select(),
    "n": () => visitMatch(1),
    "N": () => visitMatch(-1),
    "s": () => graph.current?.parent && searchExactly(graph.current.text),
    "i": () => ui.invert.click(),
    "w": () => cycle(ui.width),
    "c": () => cycle(ui.colour),
    "f": () => ui.list.click(),
    "t": () => ui.theme.click(),
    "?": () => ui.help.click(),
};
const SEARCH_KEYS = { "Enter": () => visitMatch(1), "Escape": () => search("") };

function onKey(event) {
    const { key, target } = event;
    const action = (target === ui.search ? SEARCH_KEYS : KEYS)[key];
    const forControl = target.tagName === "SELECT" && /^(Arrow|Enter)/.test(key) ||
        target.tagName === "BUTTON" && key === "Enter";
    if (!action || forControl || ui.keys.open || event.ctrlKey || event.metaKey || event.altKey) {
        return;
    }
    event.preventDefault();
    ui.graph.focus({ preventScroll: true });
    action();
}

function listen() {
    const frameUnder = event => graph.frameAt(event.offsetX, event.offsetY);
    const saving = action => () => {
        action();
        saveView("replaceState");
    };
    ui.graph.onmousemove = event => point(frameUnder(event), event.clientX, event.clientY);
    ui.graph.onmouseleave = () => point(null);
    ui.graph.onclick = event => frameUnder(event) && zoom(frameUnder(event));
    ui.search.oninput = () => search(ui.search.value);
    ui.width.onchange = ui.cgroup.onchange = saving(() => rebuild(graph.zoom.path));
    ui.colour.onchange = saving(recolour);
    ui.reset.onclick = () => zoom(graph.tree.root);
    ui.invert.onclick = saving(() => {
        press(ui.invert, !isPressed(ui.invert));
        rebuild([]);
    });
    ui.list.onclick = () => {
        press(ui.list, !isPressed(ui.list));
        listFunctions();
    };
    ui.theme.onclick = () => setDark(!isPressed(ui.theme));
    ui.help.onclick = () => ui.keys.showModal();
    prefersDark.onchange = () => setDark(prefersDark.matches);
    addEventListener("keydown", onKey);
    addEventListener("popstate", loadView);
}

ui.profile.remove();
fillControls();
setDark(prefersDark.matches);
press(ui.list, innerWidth >= ROOM_FOR_LIST);
ui.functions.hidden = !isPressed(ui.list);
loadView();
listen();
