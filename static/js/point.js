// Pointing: draw, search, correct, keep. The draft stays with the tab, so a reload loses nothing.

import { Brush } from "./brush.js";
import { follow, get, post } from "./requests.js";

const root = document.querySelector("#point");
const one = (selector) => root.querySelector(selector);
const { project } = root.dataset;
const api = `/api/projects/${project}`;
const classes = JSON.parse(root.dataset.classes);
const draftKey = `conceptloop/point/${root.dataset.draft}`;
const subject = "subject" in root.dataset; // then every change is followed by a search

const blank = () => ({ strokes: [], corrections: [], result: null, stale: false });
let draft = JSON.parse(sessionStorage.getItem(draftKey)) ?? blank();
let imageId = null;
let after = 0;
let busy = false;

const address = (id, kind) => `/projects/${project}/images/${id}/${kind}`;
const brushedIds = () => [...new Set(draft.strokes.map((stroke) => stroke.image_id))];
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  element.append(...children);
  return element;
}

const pen = () => ({ tool: one("[name=tool]:checked")?.value ?? "brush", radius: Number(one("[name=radius]").value) });
const finds = () => ["hits", "typical", "snapped"].flatMap((kind) => draft.result?.[kind] ?? []);
const findIn = (id) => finds().find((hit) => hit.image_id === id);
const elsewhere = (said) => said.filter(({ image_id }) => image_id !== imageId);
const canSearch = () => draft.strokes.some((stroke) => stroke.tool !== "not");

const brush = new Brush(one("#sheet"), pen, (stroke) => {
  let corrections = subject ? draft.corrections : elsewhere(draft.corrections);
  if (subject && findIn(imageId) && !brushedIds().includes(imageId)) { // the stroke amends what was found
    corrections = [...elsewhere(corrections), { mask_set_id: draft.result.mask_set_id, image_id: imageId, correct: true }];
  }
  change({ strokes: [...draft.strokes, { image_id: imageId, ...stroke }], corrections });
});

function change(changes) {
  draft = { ...draft, stale: true, ...changes };
  if (subject && !canSearch()) draft.result = null;
  sessionStorage.setItem(draftKey, JSON.stringify(draft));
  refresh();
  if (subject && draft.stale && canSearch() && !busy) search();
}

function overlay({ image_id, mask }, attributes) {
  const regions = JSON.stringify([{ mask, value: 1 }]);
  return make("concept-overlay", { picture: address(image_id, "picture"), regions, role: "img", ...attributes });
}

function showSnapped() {
  const hit = subject && findIn(imageId);
  if (one("#snapped").dataset.mask === (hit?.mask ?? "")) return;
  one("#snapped").dataset.mask = hit?.mask ?? "";
  const attributes = { original: address(imageId, "original"), "aria-label": "The subject as it was found" };
  one("#snapped").replaceChildren(...(hit ? [overlay(hit, attributes)] : []));
}

function refresh() {
  const brushed = brushedIds();
  brush.show(draft.strokes.filter((stroke) => stroke.image_id === imageId));
  if (one("#brushed").dataset.ids !== String(brushed)) fill(one("#brushed"), brushed);
  one("#brushed").hidden = !brushed.length;
  one("#tally").textContent = `${brushed.length} ${brushed.length === 1 ? "photo" : "photos"} ${subject ? "outlined" : "brushed"}`;
  showSnapped();
  for (const button of root.querySelectorAll("[data-image]")) button.ariaPressed = Number(button.dataset.image) === imageId;
  for (const button of root.querySelectorAll("[data-action=search]")) button.disabled = (busy && !subject) || !canSearch();
  for (const button of root.querySelectorAll(".hit button[value]")) {
    const id = Number(button.closest(".hit").dataset.id);
    button.ariaPressed = String(draft.corrections.find((correction) => correction.image_id === id)?.correct) === button.value;
  }
  one("#found").hidden = !draft.result;
  one("#stale").hidden = !draft.stale;
  for (const button of root.querySelectorAll("[data-keeps]")) button.disabled = busy || draft.stale || !sum(draft.result?.found ?? []);
}

function fill(picker, ids) {
  picker.dataset.ids = ids;
  picker.replaceChildren(...ids.map((id) => (
    make("button", { "data-image": id }, make("img", { src: address(id, "picture"), alt: `Photo ${id}` }))
  )));
}

function choose(id) {
  imageId = id;
  one(".canvas img").src = address(id, "original");
  refresh();
}

async function offer() {
  const { ids, next } = await get(`${api}/point/photos?label=${one("[name=label]").value}&after=${after}`);
  after = next;
  fill(one("#choices"), ids);
  if (imageId === null && ids.length) imageId = ids[0];
  if (imageId) choose(imageId);
}

function figureOf(hit) {
  const figure = document.querySelector("#hit").content.firstElementChild.cloneNode(true);
  const [name, original] = [`Photo ${hit.image_id}`, address(hit.image_id, "original")];
  figure.dataset.id = hit.image_id;
  figure.querySelector("span").textContent = classes[hit.label];
  figure.querySelector(".hit-pictures").append(...(subject ? [overlay(hit, { original, "aria-label": name })] : [
    overlay(hit, { frame: hit.box, "aria-label": name }),
    overlay(hit, { box: hit.box, original, "aria-label": "Close-up" }),
  ]));
  return figure;
}

function showResult() {
  const { found, searched, hits, typical = [], misses } = draft.result;
  const byClass = classes.map((name, label) => ({ name, count: found[label], of: searched[label] }))
    .filter(({ count }) => count || classes.length <= 3).sort((a, b) => b.count - a.count).slice(0, 3)
    .map(({ name, count, of }) => `${count} of ${of} “${name}”`);
  one("#found-text").textContent = sum(found)
    ? `Found in ${sum(found)} of the ${sum(searched)} photos searched: ${byClass.join(", ")}.`
    : `Not found in any of the ${sum(searched)} photos searched. Show it in another photo.`;
  one("#hits").replaceChildren(...hits.map(figureOf));
  one("#typical").replaceChildren(...typical.map(figureOf));
  one("#usual").hidden = !typical.length;
  fill(one("#misses"), misses);
  one("#missed").hidden = !misses.length;
  refresh();
}

function correct(image_id, isIt) {
  const others = draft.corrections.filter((correction) => correction.image_id !== image_id);
  const corrections = [...others, { mask_set_id: draft.result.mask_set_id, image_id, correct: isIt }];
  change({ corrections, stale: draft.stale || !isIt }); // a yes agrees with what was found
}

async function run(start, collect = (made) => made) {
  busy = true;
  refresh();
  const result = await follow(one(".working"), start, async (jobId) => collect(await get(`${api}/made/${jobId}`)));
  busy = false;
  refresh();
  if (!result) reveal(".working");
  return result;
}

function reveal(selector) {
  one(selector).scrollIntoView({ block: "nearest" });
}

let wanted = false; // somebody waits to be shown the result

async function search() {
  const { strokes, corrections } = draft;
  const general = Boolean(one("[name=general]")?.checked);
  const start = () => post(`${api}/searches`, { strokes, corrections, subject, general });
  const result = await run(start, (made) => get(`${api}/searches/${made.mask_set_id}`));
  if (!result) return;
  const same = strokes === draft.strokes && corrections === draft.corrections;
  change({ result, stale: !same || general !== Boolean(one("[name=general]")?.checked) });
  if (!draft.result) return;
  showResult();
  if (wanted) goToResult();
}

function goToResult() {
  wanted = false;
  one("#found").focus({ preventScroll: true });
  one("#found").scrollIntoView();
}

async function keep(flag) {
  const keeping = run(() => post(`${api}/searches/${draft.result.mask_set_id}/concept`, { flag }));
  reveal(".working");
  const made = await keeping;
  if (!made) return;
  sessionStorage.removeItem(draftKey);
  location.assign(`/projects/${project}/review#concept-${made.concept_ids[0]}`);
}

const actions = {
  others: offer,
  undo() {
    const here = draft.strokes.filter((stroke) => stroke.image_id === imageId);
    if (here.length > 1) change({ strokes: draft.strokes.filter((stroke) => stroke !== here.at(-1)) });
    else if (here.length) actions.clear();
  },
  clear: () => change({ strokes: elsewhere(draft.strokes), corrections: elsewhere(draft.corrections) }),
  reset: () => change(blank()),
  search() {
    wanted = true;
    if (busy) return;
    if (subject && draft.result && !draft.stale) return goToResult();
    search();
    reveal(".working");
  },
  correct(button) {
    choose(Number(button.closest(".hit").dataset.id));
    reveal(".canvas");
  },
  keep: () => keep(false),
  flag: () => keep(true),
};

root.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.action) actions[button.dataset.action](button);
  else if (button?.closest(".hit")) correct(Number(button.closest(".hit").dataset.id), button.value === "true");
  else if (button?.dataset.image) {
    choose(Number(button.dataset.image));
    reveal(".canvas");
  }
});
one("[name=label]").addEventListener("change", () => {
  after = 0;
  offer();
});
if (one("[name=general]")) {
  one("[name=general]").checked = draft.general ?? one("[name=general]").checked;
  one("[name=general]").addEventListener("change", ({ target }) => change({ general: target.checked }));
}

imageId = Number(root.dataset.imageId) || (brushedIds().at(-1) ?? null);
if (draft.result) showResult();
if (subject && draft.stale && canSearch()) search();
offer();
