// Splitting, merging, taking back and bringing back. Each opens the review again on what it made.

import { follow, get, patiently, post, showFailure } from "./requests.js";

export function reopen(id) {
  history.replaceState(null, "", id ? `#concept-${id}` : location.pathname);
  location.reload();
}

/** Gives the option that was chosen, or undefined. */
function ask({ detail, options }) {
  const dialog = document.querySelector("#question");
  const [list, cancel] = [dialog.querySelector(".options"), dialog.querySelector("[value='']")];
  const button = ({ label }, value) => Object.assign(document.createElement("button"), { textContent: label, value, className: "danger" });
  dialog.querySelector("p").textContent = detail;
  list.replaceChildren(...options.map(button), cancel);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(options[dialog.returnValue]), { once: true }));
}

/** Puts the server's questions to the person. Gives null if they think better of it. */
async function request(element, address, body = {}) {
  try {
    return await patiently(element, () => post(address, body));
  } catch (failure) {
    if (failure.body.options) {
      const chosen = await ask(failure.body);
      return chosen ? request(element, address, { ...body, seen: failure.body.seen, keep: chosen.keep }) : null;
    }
    // The first try may have arrived, and be the very reason for this refusal.
    if (failure.repeated && failure.status === 409) reopen();
    else showFailure(element, failure);
    return null;
  }
}

export async function reshape(step, api, path, body) {
  const [element, tools] = [step.querySelector(".working"), step.querySelector(".tools fieldset") ?? {}];
  tools.disabled = true;
  let made = await request(element, `${api}/${path}`, body);
  if (made?.job_id) made = await follow(element, () => made, (jobId) => get(`${api}/made/${jobId}`));
  tools.disabled = false;
  if (made) reopen(made.concept_ids[0]);
}
