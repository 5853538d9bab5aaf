// Asking the server: the token, and a query's progress, cancelling and failure.
import { element, ui } from "./show.js";
import { parameters } from "./view.js";

const TOKEN_KEY = "ktally-token";
const PROGRESS_MS = 300;

let login = null;

/** Moves a token from the address to this origin's storage. A cookie would reach other ports. */
export function adoptToken() {
    const token = new URLSearchParams(location.search).get("token");
    if (token === null) return;
    localStorage.setItem(TOKEN_KEY, token);
    history.replaceState(null, "", location.pathname + location.hash);
}

function askForToken() {
    login ??= new Promise(resolve => {
        ui.token.value = "";
        ui.login.onclose = () => {
            localStorage.setItem(TOKEN_KEY, ui.token.value.trim().replace(/^.*token=/, ""));
            login = null;
            resolve();
        };
        ui.login.showModal();
    });
    return login;
}

async function request(path, query, signal) {
    for (;;) {
        const token = localStorage.getItem(TOKEN_KEY);
        const headers = { Authorization: `Bearer ${encodeURIComponent(token)}` };
        const reply = token && await fetch(`${path}?${parameters(query)}`, { headers, signal });
        if (reply?.ok) return reply;
        if (reply && reply.status !== 401) {
            throw Object.assign(new Error(await reply.text()), { status: reply.status });
        }
        if (token === localStorage.getItem(TOKEN_KEY)) await askForToken();
    }
}

const sentence = text => text.trim().replace(/^./, letter => letter.toUpperCase());

/** A place on the page that runs one piece of work at a time, and says how it goes. */
export class Task {
    #place;
    #running = null;

    constructor(place) {
        this.#place = place;
    }

    /** The server ends a query when its client hangs up. */
    stop() {
        this.#running?.abort();
        this.#running = null;
        this.#place.replaceChildren();
        this.#place.ariaBusy = "false";
    }

    /**
     * Calls `work(ask)`. `ask(path, query, "json" or "blob")` gives an answer, whose `stride` is
     * over 1 if it is an estimate.
     */
    async run(work) {
        this.stop();
        const running = this.#running = new AbortController();
        const { signal } = running;
        const id = Math.random().toString(36).slice(2);
        const notices = new Set();
        const ask = async (path, query, kind) => {
            const reply = await request(path, { ...query, id }, signal);
            const answer = await reply[kind]();
            signal.throwIfAborted();
            answer.stride = Number(reply.headers.get("Ktally-Stride"));
            if (answer.stride > 1) return answer;
            JSON.parse(reply.headers.get("Ktally-Notices")).forEach(notice => notices.add(notice));
            return answer;
        };
        this.#place.ariaBusy = "true";
        this.#follow(id, signal, work).catch(() => {});
        try {
            await work(ask);
            if (signal.aborted) return;
            this.stop();
            this.#place.append(...[...notices].map(text =>
                element("p", { className: "notice" }, sentence(text))));
        } catch (error) {
            if (signal.aborted) return;
            const unreachable = error instanceof TypeError && /fetch|network/i.test(error.message);
            this.#fail(unreachable ? "'ktally serve' does not answer" : error.message, work);
        }
    }

    #fail(text, work) {
        this.stop();
        const again = element("button", { onclick: () => this.run(work) }, "Try again");
        this.#place.append(
            element("p", { className: "failure", role: "alert" }, sentence(text), again));
    }

    async #follow(id, signal, work) {
        const started = performance.now();
        const [bar, text] = [element("progress", { ariaLabel: "Progress" }), element("span")];
        const onclick = () => this.#fail("Cancelled", work);
        const cancel = element("button", { onclick }, "Cancel");
        const line = element("p", { className: "progress" }, bar, cancel, text);
        for (;;) {
            await new Promise(resolve => setTimeout(resolve, PROGRESS_MS));
            signal.throwIfAborted();
            if (!line.isConnected) this.#place.append(line);
            const { done, total } = await (await request("progress.json", { id }, signal)).json();
            if (done < total) bar.value = done / total;
            else bar.removeAttribute("value");
            text.textContent = done < total ?
                `Read ${done.toLocaleString()} of ${total.toLocaleString()} profiles` :
                `Working, for ${Math.round((performance.now() - started) / 1000)} s`;
        }
    }
}

export function download(task, path, query, name) {
    task.run(async ask => {
        const href = URL.createObjectURL(await ask(path, query, "blob"));
        element("a", { href, download: name }).click();
        setTimeout(() => URL.revokeObjectURL(href), 60000);
    });
}
