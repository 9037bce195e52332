// <job-progress>, from templates/jobs/progress.html. It polls, so it sits out a restart of the server.

const POLL_MILLISECONDS = { first: 150, usual: 1000 };
const WORKER_START_MILLISECONDS = 3000; // a server that has just started has no worker yet, which is no news

function timeLeft(seconds) {
  if (seconds < 10) return "a few seconds left";
  if (seconds < 55) return `about ${Math.round(seconds / 10) * 10} seconds left`;
  const minutes = Math.round(seconds / 60);
  if (minutes < 90) return minutes === 1 ? "about a minute left" : `about ${minutes} minutes left`;
  return `about ${Math.round(minutes / 60)} hours left`;
}

function headline(job) {
  if (job.message) return job.message; // of a waiting job, why it has to be tried again
  if (job.state !== "queued") return "Starting";
  return job.place > 1 ? `Waiting: number ${job.place} in the queue` : "Waiting: next in the queue";
}

class JobProgress extends HTMLElement {
  #timer;
  #since = performance.now();
  #delay = POLL_MILLISECONDS.first;

  constructor() {
    super();
    this.addEventListener("click", ({ target }) => {
      if (target.dataset.action) this.#ask(`/${target.dataset.action}`, "POST");
    });
  }

  connectedCallback() {
    this.#ask();
  }

  disconnectedCallback() {
    clearTimeout(this.#timer);
  }

  async #ask(action = "", method = "GET") {
    let again = true;
    try {
      const response = await fetch(`/api/jobs/${this.dataset.job}${action}`, { method });
      const answer = await response.json();
      this.#part("trouble").hidden = response.ok;
      if (response.ok) this.#show(answer);
      else this.#write("trouble", answer.detail);
      again = response.ok ? ["queued", "running"].includes(answer.state) : response.status >= 500;
    } catch {
      this.#part("trouble").hidden = false;
      this.#write("trouble", "The server is not answering. This page keeps trying, and nothing is lost.");
    }
    clearTimeout(this.#timer);
    if (again && this.isConnected) this.#timer = setTimeout(() => this.#ask(), this.#delay);
    this.#delay = Math.min(this.#delay * 1.15, POLL_MILLISECONDS.usual);
  }

  #show(job) {
    const before = this.dataset.state;
    this.dataset.state = job.state;
    this.querySelector("progress").value = job.fraction;
    this.#write("message", headline(job));
    const left = job.seconds_left === null ? "" : ` · ${timeLeft(job.seconds_left)}`;
    this.#write("remaining", job.state === "running" ? `${Math.floor(job.fraction * 100)}%${left}` : "");
    this.#write("error", job.error ?? "This was cancelled.");
    this.#part("no-worker").hidden = !job.no_worker || performance.now() - this.#since < WORKER_START_MILLISECONDS;
    this.#part("log").hidden = !job.can_read_log || location.pathname === `/jobs/${job.id}`;
    for (const button of this.querySelectorAll("[data-action]")) button.hidden = !job.can_steer;
    this.dispatchEvent(new CustomEvent("job-progress", { detail: job, bubbles: true }));
    // The rest of the page also shows whether the job is under way.
    const active = (state) => ["queued", "running"].includes(state);
    if ("reload" in this.dataset && active(before) !== active(job.state)) location.reload();
  }

  #part(name) {
    return this.querySelector(`[data-part="${name}"]`);
  }

  // A screen reader announces every write, even of the same text.
  #write(name, text) {
    if (this.#part(name).textContent !== text) this.#part(name).textContent = text;
  }
}

customElements.define("job-progress", JobProgress);
