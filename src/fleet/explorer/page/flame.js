// The flame graph: the page that `ktally report` writes, in a frame. That page keeps its zoom and
// search in its own fragment, which the explorer's address carries along.
import { element } from "./show.js";

export function withSearchOf(source, fragment) {
    const fields = new URLSearchParams(fragment ?? "");
    const search = new URLSearchParams(source ?? "").get("search");
    if (search) fields.set("search", search);
    else fields.delete("search");
    return String(fields) || null;
}

export class Flame {
    #place;
    #onView;
    #frame = null;
    #address = null;

    /** `onView(fragment, isNewStep)` is called when the user changes the graph's view. */
    constructor(place, onView) {
        this.#place = place;
        this.#onView = onView;
    }

    clear() {
        if (this.#address) URL.revokeObjectURL(this.#address);
        this.#place.replaceChildren();
        this.#frame = this.#address = null;
    }

    /**
     * Each page gets a new frame, since loading another into one would add to the history.
     * Resolves once the graph is drawn.
     */
    async open(page, fragment) {
        this.clear();
        this.#address = URL.createObjectURL(page);
        const frame = element("iframe", { title: "Flame graph", src: this.#addressOf(fragment) });
        this.#place.append(frame);
        this.#frame = frame;
        await new Promise(resolve => frame.onload = resolve);
        frame.contentWindow.addEventListener("viewchange", ({ detail }) =>
            this.#onView(this.#fragment() || null, detail.push));
    }

    setView(fragment) {
        const inside = this.#frame?.contentWindow;
        if (inside?.location.protocol === "blob:" && this.#fragment() !== (fragment ?? "")) {
            inside.location.replace(this.#addressOf(fragment));
        }
    }

    #fragment() {
        return this.#frame.contentWindow.location.hash.slice(1);
    }

    #addressOf(fragment) {
        return `${this.#address}#${fragment ?? ""}`;
    }
}
