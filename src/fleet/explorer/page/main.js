// Keeps the page in step with its address. Every control changes the address, and `render` then
// asks the server for those parts whose queries have changed.
import { Chart } from "./chart.js";
import { listen, nameOf, showBillControls, showControls } from "./controls.js";
import { Flame, withSearchOf } from "./flame.js";
import { Task, adoptToken, download } from "./server.js";
import { MEASURES, formatLength, localTime, ui } from "./show.js";
import { Bill, showTable } from "./table.js";
import {
    basePeriod, comparisonQuery, complete, filtersFor, latest, parameters, profileQuery, readView,
    stepFor, usageQuery,
} from "./view.js";

// Looking inside a row goes on to the next of these labels that the data has.
const FINER_KEYS = ["host", "namespace", "workload", "pod_name", "container_name"];

const [usageTask, flameTask, downloadTask] =
    [ui.usageTask, ui.flameTask, ui.downloadTask].map(place => new Task(place));
const chart = new Chart(ui.chart, ui.readout, change);
const flame = new Flame(ui.flame, (graph, isNewStep) => {
    view = { ...view, graph };
    saveView(isNewStep ? "pushState" : "replaceState");
});
const asked = { usage: null, flame: null };
let [about, view, bill] = [null, null, null];

const step = () => stepFor(view.until - view.since, about.interval);

function saveView(method) {
    const fragment = `#${parameters(view)}`;
    if (fragment !== location.hash) history[method](true, "", fragment);
}

function change(changes) {
    if (!view) return;
    view = { ...view, ...changes };
    saveView("pushState");
    render();
}

/** Whether a part's query differs from the one that it last had. */
function isNew(part, query) {
    const before = asked[part];
    asked[part] = JSON.stringify(query);
    return asked[part] !== before;
}

function pick(row, isPicked) {
    change({ row: isPicked ? row : null, all: isPicked && row === null ? 1 : null, graph: null });
}

function narrow(row) {
    const finer = FINER_KEYS.includes(view.by) ? FINER_KEYS.slice(FINER_KEYS.indexOf(view.by) + 1) :
        [];
    const by = finer.find(key => about.usage_keys.includes(key)) ?? "cgroup";
    change({ where: filtersFor(view, row), by, row: null, against: null });
}

function showBill() {
    const start = Math.floor(view.since / step()) * step();
    const count = Math.ceil((view.until - start) / step());
    bill.measureBy(view.show);
    const unit = MEASURES[bill.measure].per(bill.currency);
    const steps = { start, step: step(), count };
    const series = bill.series(view, steps, Math.max(about.interval, 1));
    chart.show({ since: view.since, until: view.until, ...steps, unit, series });
    ui.caption.textContent = !bill.rows.length ? "No usage was recorded that matches." :
        `${view.row === null ? "" : `${nameOf(view.by, view.row)}: `}${unit}, ` +
        `in steps of ${formatLength(step())}`;
    showTable(bill, view, { pick, narrow });
    showBillControls(view, bill, change);
}

function renderUsage() {
    const base = basePeriod(view);
    const queries = [{ ...usageQuery(view), step: step() }, base && usageQuery(view, base)];
    ui.partial.hidden = !base || [view, base].every(({ since, until }) =>
        since >= about.first - about.interval - 1 && until <= about.last + about.interval + 1);
    if (!isNew("usage", queries)) {
        if (bill) showBill();
        return;
    }
    bill = null;
    ui.panes.classList.add("stale");
    usageTask.run(async ask => {
        bill = new Bill(...await Promise.all(
            queries.map(query => query && ask("usage.json", query, "json"))));
        ui.panes.classList.remove("stale");
        showBill();
    });
}

/** While the server has many files to read, it first gives an estimate from a few of them. */
async function loadFlame(ask, query) {
    const open = page => {
        ui.estimate.hidden = page.stride === 1;
        ui.estimate.textContent = `An estimate, from 1 profile in ${page.stride}`;
        return flame.open(page, view.graph);
    };
    // A rare row may have no samples in those few, and then nothing to compare.
    const first = await ask("flame.html", { ...query, estimate: 1 }, "blob")
        .catch(error => error.status === 400 ? null : Promise.reject(error));
    if (first) await open(first);
    if (first?.stride !== 1) await open(await ask("flame.html", query, "blob"));
}

function renderFlame() {
    const query = comparisonQuery(view);
    const below = view.by === "cgroup" ? " and the cgroups below it" : "";
    const subject = view.row === null ? "Everything" : nameOf(view.by, view.row) + below;
    ui.subject.textContent = query ? subject : "Pick a row to see its flame graph.";
    ui.subject.className = query ? "" : "hint";
    ui.profileControls.hidden = !query;
    document.title = query ? `${subject} · ktally` : "ktally";
    if (!isNew("flame", query)) {
        flame.setView(view.graph);
        return;
    }
    flame.clear();
    flameTask.stop();
    ui.estimate.hidden = true;
    if (query) flameTask.run(ask => loadFlame(ask, { ...query, embedded: 1 }));
}

function render() {
    showControls(view, about, change);
    renderUsage();
    renderFlame();
}

/** Back undoes a zoom but not a search, as on the flame graph's own page. */
function loadView(isStepInHistory = false) {
    if (!about) return;
    const before = view;
    view = complete(readView(location.hash.slice(1)), about);
    if (isStepInHistory && JSON.stringify(comparisonQuery(view)) === asked.flame) {
        view.graph = withSearchOf(before.graph, view.graph);
    }
    saveView("replaceState");
    render();
}

/** Learns what the server has by now, and then goes on. */
function withLatest(proceed) {
    asked.usage = asked.flame = null;
    usageTask.run(async ask => {
        about = await ask("about.json", {}, "json");
        proceed();
    });
}

function offerDownload(button, path, queryOf) {
    button.onclick = () => view && download(downloadTask, path, queryOf(view),
        `ktally-${localTime(view.since).replace(/[-:]/g, "")}-${path}`);
}

adoptToken();
listen(() => view, change, length => withLatest(() => change(latest(length, about))));
offerDownload(ui.usageCsv, "usage.csv", () => ({ ...usageQuery(view), step: step() }));
offerDownload(ui.pprof, "profile.pb.gz", profileQuery);
offerDownload(ui.functionsCsv, "functions.csv", comparisonQuery);
offerDownload(ui.html, "flame.html", comparisonQuery);
// Our own entries have a state, which tells them from an address that the user enters.
addEventListener("popstate", ({ state }) => location.hash ? loadView(state) : withLatest(loadView));
withLatest(loadView);
