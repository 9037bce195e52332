// Sends every POST form without leaving the page, so that a refusal costs nothing that was typed or chosen.

import { keepDrafts, markSent, unfold } from "./drafts.js";

const UNREACHABLE = "The server cannot be reached. What you entered is still here: check the connection and try again.";
let messages = 0;

/** Goes on to the page that the server names and gives true, or shows the refusal in the form and gives false. */
export async function send(form, submitter = null) {
  let answer = await post(form, submitter);
  while (answer.status === 401 && (await signInAgain())) answer = await post(form, submitter);
  if (answer.problems) return showProblems(form, answer.problems), false;
  markSent(form);
  const next = new URL(answer.location, location.href);
  const here = next.pathname === location.pathname && next.search === location.search;
  location.assign(next);
  if (here && next.hash) location.reload(); // going to a part of the same page loads nothing
  return true;
}

/** Shows a message beside the input named `field`, or else above the form's buttons. */
export function showRefusal(form, message, field = null) {
  clearProblems(form);
  showProblems(form, [{ message, field }]);
}

/** Gives `location`, or `status` and `problems`. */
async function post(form, submitter) {
  const fields = new FormData(form, submitter);
  const body = form.getAttribute("enctype") === "multipart/form-data" ? fields : new URLSearchParams(fields);
  const address = submitter?.getAttribute("formaction") ?? form.getAttribute("action") ?? "";
  clearProblems(form);
  form.ariaBusy = "true";
  // With this header, app/guard.py leaves the redirect to us, and app/error_pages.py refuses in JSON.
  const response = await fetch(address, { method: "POST", body, headers: { "Conceptloop-Form": "1" } }).catch(() => null);
  if (response?.ok) return { location: response.headers.get("Location") ?? location.href };
  const { problems } = (await response?.json().catch(() => null)) ?? {};
  form.ariaBusy = null;
  const message = response ? `The server answered with error ${response.status}. Try again in a moment.` : UNREACHABLE;
  return { status: response?.status, problems: problems ?? [{ message }] };
}

function showProblems(form, problems) {
  const places = problems.map(({ message, field }) => {
    const input = [...form.elements].find((each) => each.name === field);
    const note = Object.assign(document.createElement("p"), { id: `problem-${++messages}`, role: "alert", textContent: message });
    const holder = input?.closest(".field, .dropzone, .check, .segmented, label") ?? (input?.type === "hidden" ? null : input);
    note.className = holder ? "problem" : "problem notice bad";
    if (holder) {
      input.ariaInvalid = "true";
      input.setAttribute("aria-errormessage", note.id);
      if (holder.matches(".field")) holder.append(note);
      else holder.after(note);
    } else {
      form.insertBefore(note, [...form.children].findLast(submits) ?? null);
    }
    unfold(note);
    return { note, input: holder && input };
  });
  places[0].input?.focus({ preventScroll: true });
  places[0].note.scrollIntoView({ block: "nearest" });
}

const SUBMIT = "button:not([type=button], [type=reset])";
const submits = (element) => element.matches(SUBMIT) || element.querySelector(SUBMIT);

function clearProblems(form) {
  for (const note of form.querySelectorAll(".problem")) note.remove();
  for (const input of form.querySelectorAll("[aria-errormessage]")) {
    input.ariaInvalid = null;
    input.removeAttribute("aria-errormessage");
  }
}

/** Asks for the password in place. Resolves to whether the request should be made again. */
export function signInAgain() {
  const dialog = document.getElementById("sign-in-again")?.content.firstElementChild.cloneNode(true);
  if (!dialog) return false;
  dialog.addEventListener("submit", async (event) => {
    if (event.target.method === "dialog") return;
    event.preventDefault();
    const { problems } = await post(event.target, event.submitter);
    if (problems) showProblems(event.target, problems);
    else dialog.close("again");
  });
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "again");
    });
  });
}

// While capturing, so that a form with a script of its own is also asked about, and never sent twice.
addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (event.target.ariaBusy || (question && !confirm(question))) {
    event.preventDefault();
    event.stopPropagation();
  }
}, { capture: true });

addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  const method = submitter?.getAttribute("formmethod") ?? form.getAttribute("method");
  if (event.defaultPrevented || method !== "post" || "native" in form.dataset) return;
  event.preventDefault();
  send(form, submitter);
});

// In a closed fold, the browser would refuse a value without a word.
addEventListener("invalid", ({ target }) => unfold(target), { capture: true });

// The Back button may bring a page back as it was left: in the middle of sending.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) for (const form of document.forms) form.ariaBusy = null;
});

keepDrafts();
