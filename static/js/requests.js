// Calls to the JSON API.

/** `status` is 0 when the server could not be reached. */
export class Failure extends Error {
  constructor(status, message, body = {}) {
    super(message);
    Object.assign(this, { status, body });
  }
}

const PATIENCE = 15_000;
const AWAY = [0, 502, 503, 504]; // the network, a proxy or the database
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

async function send(address, options) {
  const cut = () => { throw new Failure(0, "The server cannot be reached."); };
  const response = await fetch(address, { redirect: "manual", signal: AbortSignal.timeout(PATIENCE), ...options }).catch(cut);
  if (response.ok) return response.text().catch(cut);
  if (response.status === 401 || response.type === "opaqueredirect") throw new Failure(401, "You are signed out.");
  const body = await response.json().catch(() => ({}));
  throw new Failure(response.status, typeof body.detail === "string" ? body.detail : `The server answered with error ${response.status}.`, body);
}

export async function get(address) {
  return JSON.parse(await send(address));
}

export function getMarkup(address) {
  return send(address);
}

export async function post(address, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return JSON.parse(await send(address, { method: "POST", headers, body: JSON.stringify(body), keepalive: !body.strokes }));
}

// What follows writes to the element of a `working` macro.

function tell(element, text, fraction = null) {
  element.hidden = false;
  element.classList.remove("bad");
  element.querySelector("p").textContent = text;
  Object.assign(element.querySelector("progress"), { hidden: fraction === null, value: fraction });
}

/** Without a reply, nobody here knows whether the request arrived. */
export function showFailure(element, failure) {
  tell(element, failure.status === 0 ? `${failure.message} Try again when it is back.` : `That did not work. ${failure.message}`);
  element.classList.add("bad");
}

/** Sits out a cut in the network, for a `call` that is safe to repeat. A failure says if it was `repeated`. */
export async function patiently(element, call) {
  for (let repeated = false; ; repeated = true) {
    try {
      return await call();
    } catch (failure) {
      if (!AWAY.includes(failure.status)) throw Object.assign(failure, { repeated });
      tell(element, "The server is not answering. This page keeps trying.");
      await pause(1000);
    }
  }
}

async function finished(element, jobId) {
  for (;;) {
    const job = await patiently(element, () => get(`/api/jobs/${jobId}`));
    if (job.state === "done") return;
    if (job.state === "failed") throw new Failure(409, job.error);
    if (job.state === "cancelled") throw new Failure(409, "It was cancelled.");
    const stuck = job.state === "queued" && job.no_worker;
    const text = stuck ? "Waiting: no worker is running. The engineer can start one with “conceptloop worker”." : job.message;
    tell(element, text || "Starting…", job.fraction);
    await pause(300);
  }
}

/**
 * Runs `start`, which begins a job, and shows its progress or its failure.
 * Gives what `collect` makes of the finished job's id, or null after a failure.
 */
export async function follow(element, start, collect = (jobId) => jobId) {
  tell(element, "Starting…", 0);
  try {
    const { job_id } = await start();
    await finished(element, job_id);
    const result = await patiently(element, () => collect(job_id));
    element.hidden = true;
    return result;
  } catch (failure) {
    showFailure(element, failure);
    return null;
  }
}
