// The mouse, the finger and the keys; and the page's start.
/* global address, change, goTo, graph, isPressed, point, press, searchExactly, setDark, show */
/* global strip, times, ui, visitMatch, whole, zoomTo */
"use strict";

const ROOM_FOR_LIST = 1100;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function move(next) {
    goTo(graph.current ? next(graph.current) : graph.zoom);
}

function climb(upwards) {
    const widest = frame => frame.children.filter(child => graph.boxOf(child))
        .sort((a, b) => b.weight - a.weight)[0];
    move(upwards === graph.tree.inverted ? frame => frame.parent : widest);
}

function cycle(select) {
    select.selectedIndex = (select.selectedIndex + 1) % select.length;
    select.dispatchEvent(new Event("change"));
}

function zoomAndStay(frame) {
    const { current } = graph;
    if (!frame) return;
    zoomTo(frame);
    goTo(current);
}

function visitStretch() {
    const stretch = strip?.nextStretch();
    if (stretch) change({ range: times.format(stretch.range) });
}

function clearOne() {
    const field = ["zoom", "search", "range"].find(name => address.view[name]);
    if (field) change({ [field]: "" });
}

const KEYS = {
    "ArrowUp": () => climb(true),
    "ArrowDown": () => climb(false),
    "ArrowLeft": () => move(frame => graph.neighbour(frame, -1)),
    "ArrowRight": () => move(frame => graph.neighbour(frame, 1)),
    "Enter": () => zoomAndStay(graph.current),
    "Backspace": () => zoomAndStay(graph.zoom.parent),
    "Escape": clearOne,
    "/": () => ui.search.select(),
    "n": () => visitMatch(1),
    "N": () => visitMatch(-1),
    "s": () => graph.current?.parent && searchExactly(graph.current.text),
    "u": visitStretch,
    "i": () => ui.invert.click(),
    "w": () => cycle(ui.width),
    "c": () => cycle(ui.colour),
    "f": () => ui.list.click(),
    "t": () => whole.embedded || ui.theme.click(),
    "?": () => ui.help.click(),
};

/** What a key does, if anything. The graph takes the focus when it does. */
function actionFor({ key, target }) {
    if (target === ui.search) {
        if (key === "Enter" && graph.search?.boxes.length) return () => visitMatch(1);
        return key === "Escape" && (() => change({ search: "" }));
    }
    const forControl = target === ui.range ||
        target.tagName === "SELECT" && /^(Arrow|Enter)/.test(key) ||
        target.tagName === "BUTTON" && key === "Enter";
    return !forControl && KEYS[key];
}

function onKey(event) {
    const action = actionFor(event);
    if (!action || ui.keys.open || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    ui.graph.focus({ preventScroll: true });
    action();
}

/** A finger cannot point, so its first tap shows a box's counts, and its second zooms. */
function listenToGraph() {
    const frameUnder = event => graph.frameAt(event.offsetX, event.offsetY);
    const pointAt = event => point(frameUnder(event), event.clientX, event.clientY);
    let byTouch = false;
    ui.graph.onpointerdown = event => {
        byTouch = event.pointerType === "touch";
    };
    ui.graph.onpointermove = event => event.pointerType === "touch" || pointAt(event);
    ui.graph.onpointerleave = event => event.pointerType === "touch" || point(null);
    ui.graph.onclick = event => {
        const frame = frameUnder(event);
        if (byTouch && frame !== graph.current) pointAt(event);
        else if (byTouch) zoomAndStay(frame);
        else if (frame) zoomTo(frame);
    };
}

function listen() {
    listenToGraph();
    ui.search.oninput = () => change({ search: ui.search.value });
    for (const field of ["width", "colour", "cgroup", "range"]) {
        ui[field].onchange = () => change({ [field]: ui[field].value });
    }
    ui.previous.onclick = () => visitMatch(-1);
    ui.next.onclick = () => visitMatch(1);
    ui.reset.onclick = () => change({ zoom: "" });
    ui.invert.onclick = () => change({ inverted: isPressed(ui.invert) ? "" : "1", zoom: "" });
    ui.list.onclick = () => {
        press(ui.list, !isPressed(ui.list));
        show();
    };
    ui.theme.onclick = () => setDark(!isPressed(ui.theme));
    ui.help.onclick = () => ui.keys.showModal();
    prefersDark.onchange = () => setDark(prefersDark.matches);
    addEventListener("keydown", onKey);
}

ui.profile.remove();
document.title = ui.title.textContent = whole.title;
ui.title.hidden = ui.theme.hidden = whole.embedded;
press(ui.list, innerWidth >= ROOM_FOR_LIST);
setDark(prefersDark.matches);
listen();
