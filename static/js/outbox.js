// Answers wait here, on the device, until the server has acknowledged them. They survive a lost
// connection, a closed tab and signing in again. Each field waits by itself, so that a comment
// cannot carry an old answer with it.

import { post } from "./requests.js";

const RETRY = 2000;
const FINAL = [404, 409]; // asking again would not help

// The server orders changes from different devices by their age. Those from one arrive in order.
const device = (localStorage["conceptloop-device"] ??= Math.random().toString(36).slice(2));

export class Outbox extends EventTarget {
  #prefix;
  #address;
  #sending = false;
  #timer = null;
  #unfit = new Set();

  /** `owner` keeps people who share a tablet apart. `address(id)` is where a concept's rating goes. */
  constructor(owner, address) {
    super();
    this.#prefix = `conceptloop/${owner}/`;
    this.#address = address;
    this.#keys.filter((key) => !this.#parse(key).field).forEach((key) => this.#takeOver(key));
    addEventListener("online", () => this.flush());
    addEventListener("storage", ({ key, newValue }) => { // another tab has sent it, or has been refused
      if (key?.startsWith(this.#prefix) && newValue === null) this.#tell("gone", this.#parse(key));
    });
  }

  /** Version 0.1 kept whole ratings, with no time. */
  #takeOver(key) {
    for (const [field, value] of Object.entries(JSON.parse(localStorage[key]))) {
      if (value || value === 0) localStorage[`${key}/${field}`] = JSON.stringify({ value, at: 0 });
    }
    localStorage.removeItem(key);
  }

  get #keys() {
    return Object.keys(localStorage).filter((key) => key.startsWith(this.#prefix));
  }

  #parse(key) {
    const [id, field] = key.slice(this.#prefix.length).split("/");
    return { id: Number(id), field, ...JSON.parse(localStorage.getItem(key)) };
  }

  /** The changes that have not arrived: `id` of the concept, `field` and `value`. */
  get waiting() {
    return this.#keys.map((key) => this.#parse(key));
  }

  /** `delay` lets typing pause before it is sent; it is kept at once all the same. */
  put(id, field, value, delay = 0) {
    const key = `${this.#prefix}${id}/${field}`;
    localStorage.setItem(key, JSON.stringify({ value, at: Date.now() }));
    this.#unfit.delete(key);
    this.#flushIn(delay);
  }

  #flushIn(delay) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.flush(), delay);
  }

  /** One request at a time, so that an older answer never arrives after a newer one. */
  async flush() {
    if (this.#sending) return;
    this.#sending = true;
    let key;
    while ((key = this.#keys.sort().find((other) => !this.#unfit.has(other))) && (await this.#send(key)));
    this.#sending = false;
  }

  /** Whether to go on with the next. */
  async #send(key) {
    const [sent, change] = [localStorage.getItem(key), this.#parse(key)];
    const age = Math.max(0, Date.now() - change.at) / 1000;
    let outcome;
    try {
      const { note } = await post(this.#address(change.id), { answer: null, [change.field]: change.value, age, device });
      outcome = ["saved", { ...change, note }];
    } catch (failure) {
      if (!FINAL.includes(failure.status)) {
        const again = failure.status !== 422; // text that cannot be stored waits until it is edited
        this.#tell("failed", { failure, again });
        if (again) this.#flushIn(RETRY);
        else this.#unfit.add(key);
        return !again;
      }
      outcome = ["refused", { ...change, failure }];
    }
    if (localStorage.getItem(key) === sent) localStorage.removeItem(key);
    this.#tell(...outcome);
    return true;
  }

  #tell(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }
}
