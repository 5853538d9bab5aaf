// The view, as the address's fragment holds it so that it can be shared. Each field is text, and is
// empty while it has its usual value. All are names, so an address fits another run's page too.
/* exported Address */
"use strict";

const FIELDS = ["width", "colour", "cgroup", "search", "sort", "range", "inverted", "zoom"];
// A change of one of these is a step that Back undoes. It leaves the other fields as they are.
const STEPS = ["range", "inverted", "zoom"];

class Address {
    /** An embedded page leaves the history to its parent, and tells it of each change. */
    constructor(embedded, onChange) {
        Object.assign(this, { embedded, view: Address.read() });
        this.write(false);
        addEventListener("popstate", ({ state }) => {
            const view = Address.read();
            for (const field of state && !embedded ? STEPS : FIELDS) this.view[field] = view[field];
            this.write(false);
            onChange();
        });
    }

    static read() {
        const fields = new URLSearchParams(location.hash.slice(1));
        return Object.fromEntries(FIELDS.map(field => [field, fields.get(field) ?? ""]));
    }

    /** Our own entries have a state, which tells them from an address that the user enters. */
    write(push) {
        const fields = new URLSearchParams(Object.entries(this.view).filter(([, text]) => text));
        const address = `${location.href.split("#")[0]}#${String(fields).replaceAll("%3B", ";")}`;
        history[push && !this.embedded ? "pushState" : "replaceState"](true, "",
            address.replace(/#$/, ""));
    }

    change(fields) {
        const push = STEPS.some(field => field in fields && fields[field] !== this.view[field]);
        Object.assign(this.view, fields);
        this.write(push);
        if (this.embedded) dispatchEvent(new CustomEvent("viewchange", { detail: { push } }));
    }
}
