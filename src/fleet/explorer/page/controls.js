// The controls: showing a view in them, and turning their use into changes of the view.
import { MEASURES, element, localTime, offer, press, ui } from "./show.js";
import { COMPARISONS, basePeriod, latest, presetsFor } from "./view.js";

const SAME_ROW = "same";
const keyChoices = (keys, chosen) => [...new Set([...keys, chosen])].sort().map(key => [key, key]);

/** How a row with this value of the label `key` is named. */
export const nameOf = (key, value) => value || (key === "cgroup" ? "/" : "[none]");

function showPeriod(from, to, { since, until }) {
    for (const [input, time] of [[from, since], [to, until]]) {
        if (input !== document.activeElement) input.value = time === null ? "" : localTime(time);
        input.setCustomValidity("");
    }
}

export function showControls(view, about, change) {
    const presets = presetsFor(about);
    const preset = presets.find(([length]) => {
        const { since, until } = latest(length, about);
        return since === view.since && until === view.until;
    });
    offer(ui.preset, [...presets, ...preset ? [] : [["", "custom"]]], preset?.[0] ?? "");
    showPeriod(ui.since, ui.until, view);
    ui.zone.textContent = new Intl.DateTimeFormat(undefined, { timeZoneName: "short" })
        .formatToParts(1000 * view.until).find(part => part.type === "timeZoneName").value;
    offer(ui.compare, COMPARISONS, basePeriod(view) ? view.compare : "");
    ui.basePeriod.hidden = view.compare !== "other";
    if (!ui.basePeriod.hidden) showPeriod(ui.baseSince, ui.baseUntil, basePeriod(view));
    offer(ui.by, keyChoices(about.usage_keys, view.by), view.by);
    const split = view.split ?? "comm";
    offer(ui.split, [["none", "nothing"],
        ...keyChoices(about.sample_keys, split).filter(([key]) => key !== "none")], split);
    ui.filters.replaceChildren(...view.where.map(filter => {
        const [key, value] = filter.split(/=(.*)/s);
        const onclick = () => {
            ui.filter.focus();
            change({ where: view.where.filter(other => other !== filter) });
        };
        return element("button", { title: `Remove the filter ${filter}`, onclick },
            `✕ ${key} = ${nameOf(key, value)}`);
    }));
}

/** The controls that offer what the bill holds. */
export function showBillControls(view, bill, change) {
    const hadFocus = ui.measures.contains(document.activeElement);
    ui.measures.replaceChildren(...bill.measures.map(name => {
        const button = element("button", { onclick: () => change({ show: name }) },
            MEASURES[name].title);
        press(button, name === bill.measure);
        return button;
    }));
    if (hadFocus) ui.measures.children[bill.measures.indexOf(bill.measure)].focus();
    const values = new Set([...bill.rows.map(row => row.value), view.against]);
    values.delete(null);
    offer(ui.against, [
        [SAME_ROW, basePeriod(view) ? "itself, in the other period" : "nothing"],
        ...[...values].map(value => [`=${value}`, nameOf(view.by, value)]),
    ], view.against === null ? SAME_ROW : `=${view.against}`);
}

function listenToPeriod(from, to, onPeriod) {
    const seconds = input => Date.parse(input.value) / 1000;
    from.onchange = to.onchange = () => {
        const isValid = seconds(from) >= 0 && seconds(from) < seconds(to);
        to.setCustomValidity(isValid ? "" : "The period must begin before it ends.");
        if (isValid) onPeriod(seconds(from), seconds(to));
    };
    from.onblur = to.onblur = event =>
        [from, to].includes(event.relatedTarget) || to.validity.valid || to.reportValidity();
}

function listenToFilter(current, change) {
    ui.filter.oninput = () => ui.filter.setCustomValidity("");
    ui.filter.onkeydown = event => {
        const [key, value] = ui.filter.value.split(/=(.*)/s).map(part => part.trim());
        if (event.key !== "Enter") return;
        if (!key || value === undefined) {
            ui.filter.setCustomValidity("Write a label and its value, such as unit=nginx.service.");
            ui.filter.reportValidity();
            return;
        }
        ui.filter.value = "";
        change({ where: [...new Set([...current().where, `${key}=${value}`])] });
    };
}

function listenToTheme() {
    const prefersDark = matchMedia("(prefers-color-scheme: dark)");
    const setDark = dark => {
        press(ui.theme, dark);
        document.documentElement.classList.toggle("dark", dark);
    };
    ui.theme.onclick = () => setDark(ui.theme.getAttribute("aria-pressed") !== "true");
    prefersDark.onchange = () => setDark(prefersDark.matches);
    setDark(prefersDark.matches);
}

/** A page that came over plain HTTP from another machine has no clipboard. */
async function copyLink() {
    try {
        await navigator.clipboard.writeText(location.href);
        ui.copy.textContent = "Copied";
        setTimeout(() => ui.copy.textContent = "Copy link", 1500);
    } catch {
        prompt("This view's address:", location.href);
    }
}

/** `current()` gives the view, and `showLatest(seconds)` asks for the newest data. */
export function listen(current, change, showLatest) {
    ui.preset.onchange = () => ui.preset.value && showLatest(Number(ui.preset.value));
    ui.latest.onclick = () =>
        showLatest(Number(ui.preset.value) || current().until - current().since);
    listenToPeriod(ui.since, ui.until, (since, until) => change({ since, until }));
    listenToPeriod(ui.baseSince, ui.baseUntil, (since, until) =>
        change({ "base-since": since, "base-until": until }));
    ui.compare.onchange = () => {
        const compare = ui.compare.value || null;
        const base = compare !== "other" ? {} :
            basePeriod(current()) ?? basePeriod({ ...current(), compare: "before" });
        change({ compare, "base-since": base.since ?? null, "base-until": base.until ?? null });
    };
    ui.by.onchange = () => change({ by: ui.by.value, row: null, against: null });
    ui.against.onchange = () =>
        change({ against: ui.against.value === SAME_ROW ? null : ui.against.value.slice(1) });
    ui.split.onchange = () => change({ split: ui.split.value });
    ui.copy.onclick = copyLink;
    listenToFilter(current, change);
    listenToTheme();
}
