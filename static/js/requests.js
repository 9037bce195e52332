// Calls to the JSON API.

/** `status` is 0 when the server could not be reached. */
export class Failure extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const PATIENCE = 15_000;

async function send(address, options) {
  const response = await fetch(address, { redirect: "manual", signal: AbortSignal.timeout(PATIENCE), ...options })
    .catch(() => { throw new Failure(0, "The server cannot be reached."); });
  if (response.ok) return response;
  if (response.status === 401 || response.type === "opaqueredirect") throw new Failure(401, "You are signed out.");
  const { detail } = await response.json().catch(() => ({}));
  throw new Failure(response.status, typeof detail === "string" ? detail : `The server answered with error ${response.status}.`);
}

export async function get(address) {
  return (await send(address)).json();
}

export async function getMarkup(address) {
  return (await send(address)).text();
}

export async function post(address, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return (await send(address, { method: "POST", headers, body: JSON.stringify(body), keepalive: !body.strokes })).json();
}

/** Waits for a job, and tells `report` what it is doing. */
async function finished(jobId, report) {
  for (;;) {
    const job = await get(`/api/jobs/${jobId}`);
    if (job.state === "done") return;
    if (job.state === "failed") throw new Failure(409, job.error);
    if (job.state === "cancelled") throw new Failure(409, "It was cancelled.");
    report(job);
    await new Promise((resolve) => setTimeout(resolve, 300));
  }
}

/**
 * Runs `start`, which begins a job, and shows its progress or its failure in a `working` macro's element.
 * Gives what `collect` makes of the finished job's id, or null after a failure.
 */
export async function follow(element, start, collect = (jobId) => jobId) {
  const [bar, text] = [element.querySelector("progress"), element.querySelector("p")];
  element.hidden = bar.hidden = false;
  element.classList.remove("bad");
  bar.value = 0;
  text.textContent = "Starting…";
  try {
    const { job_id } = await start();
    await finished(job_id, (job) => {
      bar.value = job.fraction;
      text.textContent = job.state === "queued" && job.no_worker
        ? "Waiting: no worker is running. The engineer can start one with “conceptloop worker”."
        : job.message || "Starting…";
    });
    const result = await collect(job_id);
    element.hidden = true;
    return result;
  } catch (failure) {
    bar.hidden = true;
    element.classList.add("bad");
    text.textContent = `That did not work. ${failure.message}`;
    return null;
  }
}
