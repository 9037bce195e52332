// Answers wait here, on the device, until the server has acknowledged them. They survive a lost
// connection, a closed tab and signing in again.

import { post } from "./requests.js";

const RETRY = 2000;

export class Outbox extends EventTarget {
  #prefix;
  #address;
  #isShown;
  #sending = false;
  #timer = null;
  #refused = new Set();

  /** `owner` keeps people who share a tablet apart. `address(id)` is where a concept's rating goes. */
  constructor(owner, address, isShown) {
    super();
    this.#prefix = `conceptloop/${owner}/`;
    this.#address = address;
    this.#isShown = isShown;
    addEventListener("online", () => this.flush());
    addEventListener("storage", ({ key, newValue }) => { // another tab has sent it
      if (key?.startsWith(this.#prefix) && newValue === null) this.#tell("saved", { id: Number(key.slice(this.#prefix.length)) });
    });
  }

  /** The ids of the concepts whose ratings have not arrived. One key each, so that tabs cannot overwrite each other. */
  get waiting() {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(this.#prefix));
    return keys.map((key) => Number(key.slice(this.#prefix.length)));
  }

  peek(id) {
    return JSON.parse(localStorage.getItem(this.#prefix + id));
  }

  /** `delay` lets typing pause before it is sent; it is kept at once all the same. */
  put(id, rating, delay = 0) {
    localStorage.setItem(this.#prefix + id, JSON.stringify(rating));
    this.#refused.delete(id);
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
    let id;
    while ((id = this.waiting.find((other) => !this.#refused.has(other))) !== undefined) {
      const sent = localStorage.getItem(this.#prefix + id);
      try {
        await post(this.#address(id), JSON.parse(sent));
      } catch (failure) {
        if (failure.status === 404 && !this.#isShown(id)) { // its concept was deleted since the last visit
          localStorage.removeItem(this.#prefix + id);
          continue;
        }
        const again = failure.status !== 422; // text that cannot be stored waits until it is edited
        this.#tell("failed", { id, failure, again });
        if (again) {
          this.#flushIn(RETRY);
          break;
        }
        this.#refused.add(id);
        continue;
      }
      if (localStorage.getItem(this.#prefix + id) !== sent) continue;
      localStorage.removeItem(this.#prefix + id);
      this.#tell("saved", { id });
    }
    this.#sending = false;
  }

  #tell(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }
}
