// The review page. Every concept is in the page already, so going to the next one needs no request.

import { Outbox } from "./outbox.js";
import { setLook } from "./overlay.js";
import { get, getMarkup } from "./requests.js";
import { reopen, reshape } from "./reshaping.js";
import { openZoom } from "./zoom.js";

const root = document.querySelector("#review");
const { project, owner } = root.dataset;
const api = `/api/projects/${project}`;
const steps = [...root.querySelectorAll(".step")];
const concepts = steps.filter((step) => step.dataset.id);
const summary = root.querySelector("#summary");
const folded = root.querySelector("#folded");
const [trouble, refusal, stale] = ["trouble", "refusal", "stale"].map((id) => document.getElementById(id));
const stepOf = (id) => document.getElementById(`concept-${id}`);
const outbox = new Outbox(owner, (id) => `${api}/concepts/${id}/ratings`);
const TYPING_PAUSE = 700;
const CATCH_UP = 5000;
const EXAMPLES_AT_ONCE = 4;
const UNANSWERED = { wording: "Not answered", state: "open" };

let current = null;
let changes = 0; // tells a reply that was overtaken by one

const linkTo = (step) => root.querySelector(`.rail a[href="#${step.id}"]`);
const field = (step, name) => step.querySelector(`[name=${name}]`);
const chosen = (step) => step.querySelector(".choice[aria-pressed=true]");
const answerOf = (step) => JSON.parse(step.dataset.answer);

// Moving about

function route() {
  return steps.filter((step) => step === current || (step.id !== "overview" && (folded?.open || !("folded" in step.dataset))));
}

function show(step) {
  const first = current === null;
  current = step;
  if ("folded" in step.dataset) folded.open = true;
  for (const other of steps) {
    other.hidden = other !== step;
    linkTo(other).ariaCurrent = other === step ? "step" : null;
  }
  history.replaceState(null, "", `#${step.id}`);
  linkTo(step).scrollIntoView({ block: "nearest", inline: "center" });
  scrollTo(0, 0);
  if (!first) step.focus({ preventScroll: true });
  refreshSheet();
  const next = route()[route().indexOf(step) + 1];
  next?.querySelectorAll("figure:not([hidden]) concept-overlay").forEach((overlay) => overlay.load());
}

function move(by) {
  const step = route()[route().indexOf(current) + by];
  if (step) show(step);
}

// Answers

/** Shows some or all of the `answer`, the `name` and the `comment`. */
function display(step, { answer = answerOf(step), ...texts }) {
  step.dataset.answer = JSON.stringify(answer);
  for (const choice of step.querySelectorAll(".choice")) choice.ariaPressed = JSON.parse(choice.value) === answer;
  for (const [key, text] of Object.entries(texts)) {
    if (field(step, key).value.trim() !== text.trim()) field(step, key).value = text;
  }
  for (const mention of root.querySelectorAll(`[data-name-of="${step.dataset.id}"]`)) {
    mention.textContent = field(step, "name").value.trim() || step.dataset.title;
  }
  const link = linkTo(step);
  const { wording, state } = chosen(step)?.dataset ?? (answer === null ? UNANSWERED : {});
  if (wording) [link.querySelector(".rail-answer").textContent, link.dataset.state] = [wording, state];
  count();
}

function count() {
  const due = concepts.filter((step) => !("folded" in step.dataset));
  const done = due.filter((step) => answerOf(step) !== null).length;
  Object.assign(root.querySelector("#answered"), { max: due.length, value: done });
  root.querySelector("#answered-text").textContent = `${done} of ${due.length} answered`;
}

function save(step, key, value, delay = 0) {
  changes += 1;
  display(step, { [key]: value });
  outbox.put(Number(step.dataset.id), key, value, delay);
  setStatus(step, "saving");
}

function answer(step, value) {
  save(step, "answer", value);
  for (const box of step.querySelectorAll("[name=also]:checked")) save(stepOf(box.value), "answer", value);
}

function setStatus(step, state) {
  for (const text of step.querySelectorAll(".status > *")) text.hidden = text.dataset.when !== state;
}

const unsent = (id) => outbox.waiting.some((change) => change.id === Number(id));

/** After a change has left the outbox, for better or worse. */
function arrived(id, status) {
  changes += 1;
  if (!outbox.waiting.length) trouble.hidden = true;
  refreshSheet();
  if (!stepOf(id) || unsent(id)) return;
  setStatus(stepOf(id), status);
  if (status === "refused") stepOf(id).querySelector(".outcome").textContent = "This does not count.";
  else refreshFindings(stepOf(id));
}

outbox.addEventListener("saved", ({ detail: { id, note } }) => {
  arrived(id, "saved");
  if (note && stepOf(id)) markStale(note);
});

outbox.addEventListener("refused", ({ detail: { id, field: key, value, failure } }) => {
  refusal.querySelector("span").textContent = failure.message + (key !== "answer" && value ? ` You wrote: “${value}”` : "");
  refusal.hidden = false;
  if (stepOf(id) && key === "answer") display(stepOf(id), { answer: null });
  arrived(id, "refused");
  catchUp();
});

outbox.addEventListener("gone", ({ detail: { id } }) => {
  arrived(id, null);
  catchUp();
});

outbox.addEventListener("failed", ({ detail: { failure, again } }) => {
  outbox.waiting.map(({ id }) => stepOf(id)).filter(Boolean).forEach((step) => setStatus(step, "failed"));
  const next = again ? " It is sent again by itself." : "";
  trouble.querySelector("span").textContent = `${failure.message} Your answer is kept on this device.${next}`;
  trouble.querySelector("a").hidden = failure.status !== 401;
  trouble.hidden = false;
});

// Other people, tabs and devices

function markStale(note = "") {
  if (note) stale.querySelector("span").textContent = note;
  stale.hidden = false;
}

async function catchUp() {
  const before = changes;
  const { mine } = await get(`${api}/review/standing`).catch(() => ({}));
  if (!mine || before !== changes) return;
  if (Object.keys(mine).length !== concepts.length || !Object.keys(mine).every(stepOf)) markStale();
  for (const step of concepts) {
    const vote = mine[step.dataset.id];
    if (!vote || unsent(step.dataset.id)) continue;
    const news = vote.answer !== answerOf(step);
    display(step, { answer: vote.answer, name: vote.name, comment: vote.comment });
    if (news || !step.querySelector(".status > :not([hidden])")) setStatus(step, "saved");
    if (news) refreshFindings(step).then(refreshSheet);
  }
}

// Parts that the server draws again

async function replace(element, address) {
  const turn = (element.turn = Symbol());
  const markup = await getMarkup(address).catch(() => null);
  if (turn !== element.turn) return;
  if (markup === null) setTimeout(() => replace(element, address), 3000);
  else if (markup !== element.markup) {
    element.innerHTML = element.markup = markup;
    htmx.process(element);
  }
}

async function refreshFindings(step) {
  await replace(step.querySelector(".findings"), `/projects/${project}/review/concepts/${step.dataset.id}`);
  const outcome = step.querySelector(".findings template");
  step.querySelector(".outcome").textContent = outcome?.content.textContent ?? "";
  awaitPictures(step);
}

function awaitPictures(step) {
  clearTimeout(step.timer);
  if (step.querySelector("[data-drawing]")) step.timer = setTimeout(() => refreshFindings(step), 1500);
}

// Retrain lies in the summary, so it cannot be pressed before every answer has arrived.
function refreshSheet() {
  const sending = outbox.waiting.some(({ id }) => stepOf(id));
  summary.querySelector(".sending").hidden = !sending;
  summary.querySelector(".sheet").hidden = sending;
  const sheet = current.querySelector(".sheet");
  if (sheet && !sheet.hidden) replace(sheet, `/projects/${project}/review/${current.id}`);
}

async function examplesOf(step) {
  if (!step.querySelector(".tools")) return []; // only a region has examples
  step.fetched ??= getMarkup(`/projects/${project}/review/concepts/${step.dataset.id}/examples`).then(
    (markup) => step.querySelector(".examples").insertAdjacentHTML("beforeend", markup),
    () => { step.fetched = null; }, // the first four will do until the server is back
  );
  await step.fetched;
  return [...step.querySelectorAll(".example")];
}

const actions = {
  next: () => move(1),
  previous: () => move(-1),
  overview: () => show(root.querySelector("#overview")),
  keys: () => document.querySelector("#keys").showModal(),
  name: (step) => field(step, "name")?.focus(),
  comment: (step) => field(step, "comment")?.focus(),
  also: (step) => field(step, "also")?.click(),
  async more(step) {
    const rest = (await examplesOf(step)).filter((figure) => figure.hidden);
    rest.slice(0, EXAMPLES_AT_ONCE).forEach((figure) => { figure.hidden = false; });
    rest[0]?.scrollIntoView({ block: "center" });
    step.querySelector("[data-action=more]")?.toggleAttribute("hidden", Boolean(step.fetched) && rest.length <= EXAMPLES_AT_ONCE);
  },
  pair(step) {
    const pairs = [...step.querySelectorAll(".pair")];
    const next = (pairs.findIndex((pair) => !pair.hidden) + 1) % pairs.length;
    pairs.forEach((pair, index) => { pair.hidden = index !== next; });
  },
  async zoom(step, button) {
    const figures = await examplesOf(step);
    if (figures.length) openZoom(figures, Math.max(0, figures.indexOf(button?.closest(".example"))));
  },
  mode() {
    const modes = [...document.querySelectorAll("#zoom [name=overlay-mode]")];
    setEverywhere("mode", modes[(modes.findIndex((mode) => mode.checked) + 1) % modes.length].value);
  },
  fainter: () => nudge(-0.1),
  stronger: () => nudge(0.1),
  split: (step) => reshape(step, api, `concepts/${step.dataset.id}/split`),
  merge(step) {
    const concept_ids = [step.dataset.id, field(step, "partner").value].map(Number);
    if (field(step, "partner").reportValidity()) reshape(step, api, "merges", { concept_ids });
  },
  undo: (step) => reshape(step, api, `concepts/${step.dataset.id}/undo`),
  restore: (step, button) => reshape(step, api, `concepts/${button.value}/restore`),
};

function nudge(by) {
  const strength = Number(document.querySelector("#zoom [name=overlay-strength]").value) + by;
  setEverywhere("strength", Math.min(1, Math.max(0, strength)));
}

function setEverywhere(setting, value) {
  for (const input of document.querySelectorAll(`[name=overlay-${setting}]`)) {
    if (setting === "mode") input.checked = input.value === value;
    else input.value = value;
  }
  setLook({ [setting]: setting === "mode" ? value : Number(value) });
}

// Events

const KEYS = {
  ArrowRight: "next", j: "next", ArrowLeft: "previous", k: "previous", n: "name", c: "comment", h: "also",
  a: "overview", m: "more", z: "zoom", o: "mode", "[": "fainter", "]": "stronger", "?": "keys",
};
const IN_DIALOGS = ["mode", "fainter", "stronger"];

document.addEventListener("keydown", (event) => {
  const { target } = event;
  if (event.metaKey || (event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph")) return;
  if (target.matches("input[type=text], input[type=number], textarea, select")) {
    const done = event.key === "Escape" || (event.key === "Enter" && target.name === "name");
    if (done && !event.isComposing) current.focus({ preventScroll: true });
    return;
  }
  if (event.key.startsWith("Arrow") && target.matches("[type=radio], [type=range]")) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (document.querySelector("dialog[open]") && !IN_DIALOGS.includes(KEYS[key])) return;
  const choice = [...current.querySelectorAll(".choice")].find((button) => button.ariaKeyShortcuts === key);
  if (!choice && !KEYS[key]) return;
  event.preventDefault();
  if (choice) choice.click();
  else actions[KEYS[key]](current);
});

root.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  const button = event.target.closest("button");
  if (link) {
    event.preventDefault();
    const step = document.getElementById(link.hash.slice(1));
    if (step) show(step);
    else reopen(link.hash.split("-")[1]); // a concept that was made after this page
  } else if (button?.matches(".choice")) answer(current, JSON.parse(button.value));
  else if (button?.dataset.action) actions[button.dataset.action](current, button);
});

document.addEventListener("input", ({ target }) => {
  const step = target.closest(".step");
  if (target.name.startsWith("overlay-")) setEverywhere(target.name.slice("overlay-".length), target.value);
  if (target.name === "name" || target.name === "comment") save(step, target.name, target.value, TYPING_PAUSE);
  if (target.name === "also" && target.checked && answerOf(step) !== null) save(stepOf(target.value), "answer", answerOf(step));
});

refusal.querySelector("button").addEventListener("click", () => { refusal.hidden = true; });
stale.querySelector("button").addEventListener("click", () => location.reload());
setInterval(() => document.hidden || catchUp(), CATCH_UP);
addEventListener("focus", catchUp);
addEventListener("pagehide", () => outbox.flush());
addEventListener("hashchange", () => show(wanted() ?? current));

const wanted = () => steps.find((step) => `#${step.id}` === location.hash);

for (const { id, field: key, value } of outbox.waiting.filter((change) => stepOf(change.id))) {
  display(stepOf(id), { [key]: value });
  setStatus(stepOf(id), "saving");
}
outbox.flush();
count();
concepts.forEach(awaitPictures);
show(wanted() ?? concepts.find((step) => answerOf(step) === null && !("folded" in step.dataset)) ?? summary);
