// Point at it: brush, search, correct, keep. The draft stays with the tab, so a reload loses nothing.

import { Brush } from "./brush.js";
import { follow, get, post } from "./requests.js";

const root = document.querySelector("#point");
const one = (selector) => root.querySelector(selector);
const { project } = root.dataset;
const api = `/api/projects/${project}`;
const classes = JSON.parse(root.dataset.classes);
const draftKey = `conceptloop/point/${root.dataset.draft}`;
const CHOICES = 12;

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

const brush = new Brush(one(".canvas canvas"), () => Number(one("[name=radius]").value), (stroke) => {
  const corrections = draft.corrections.filter((correction) => correction.image_id !== imageId);
  change({ strokes: [...draft.strokes, { image_id: imageId, ...stroke }], corrections });
});

function change(changes) {
  draft = { ...draft, stale: true, ...changes };
  sessionStorage.setItem(draftKey, JSON.stringify(draft));
  refresh();
}

function refresh() {
  const brushed = brushedIds();
  brush.show(draft.strokes.filter((stroke) => stroke.image_id === imageId));
  if (one("#brushed").dataset.ids !== String(brushed)) fill(one("#brushed"), brushed);
  one("#brushed").hidden = !brushed.length;
  one("#tally").textContent = `${brushed.length} ${brushed.length === 1 ? "photo" : "photos"} brushed`;
  for (const button of root.querySelectorAll("[data-image]")) button.ariaPressed = Number(button.dataset.image) === imageId;
  for (const button of root.querySelectorAll("[data-action=search]")) button.disabled = busy || !brushed.length;
  for (const button of root.querySelectorAll(".hit button")) {
    const id = Number(button.closest(".hit").dataset.id);
    button.ariaPressed = String(draft.corrections.find((correction) => correction.image_id === id)?.correct) === button.value;
  }
  one("#found").hidden = !draft.result;
  one("#stale").hidden = !draft.stale;
  one("[data-action=keep]").disabled = busy || draft.stale || !sum(draft.result?.found ?? []);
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
  const { images, next } = await get(`${api}/images?label=${one("[name=label]").value}&after=${after}`);
  const ids = images.slice(0, CHOICES).map((image) => image.id);
  after = next || images.length > CHOICES ? ids.at(-1) : 0;
  fill(one("#choices"), ids);
  if (imageId === null && ids.length) imageId = ids[0];
  choose(imageId);
}

function showResult() {
  const { found, searched, hits, misses } = draft.result;
  const byClass = classes.map((name, label) => ({ name, count: found[label], of: searched[label] }))
    .filter(({ count }) => count || classes.length <= 3).sort((a, b) => b.count - a.count).slice(0, 3)
    .map(({ name, count, of }) => `${count} of ${of} “${name}”`);
  one("#found-text").textContent = sum(found)
    ? `Found in ${sum(found)} of the ${sum(searched)} photos searched: ${byClass.join(", ")}.`
    : `Not found in any of the ${sum(searched)} photos searched. Brush over it in another photo.`;
  one("#hits").replaceChildren(...hits.map(({ image_id, label, box, mask }) => {
    const figure = document.querySelector("#hit").content.firstElementChild.cloneNode(true);
    const shared = { picture: address(image_id, "picture"), regions: JSON.stringify([{ mask, value: 1 }]), role: "img" };
    figure.dataset.id = image_id;
    figure.querySelector("span").textContent = classes[label];
    figure.querySelector(".hit-pictures").append(
      make("concept-overlay", { ...shared, frame: box, "aria-label": `Photo ${image_id}` }),
      make("concept-overlay", { ...shared, box, original: address(image_id, "original"), "aria-label": "Close-up" }),
    );
    return figure;
  }));
  fill(one("#misses"), misses);
  one("#missed").hidden = !misses.length;
  refresh();
}

function correct(image_id, isIt) {
  const others = draft.corrections.filter((correction) => correction.image_id !== image_id);
  const corrections = [...others, { mask_set_id: draft.result.mask_set_id, image_id, correct: isIt }];
  change({ corrections, stale: draft.stale || !isIt }); // a yes agrees with what was found
}

async function run(start) {
  busy = true;
  refresh();
  const following = follow(one(".working"), start, (jobId) => get(`${api}/made/${jobId}`));
  one(".working").scrollIntoView({ block: "nearest" });
  const result = await following;
  busy = false;
  refresh();
  return result;
}

const actions = {
  others: offer,
  undo() {
    const last = draft.strokes.findLast((stroke) => stroke.image_id === imageId);
    if (last) change({ strokes: draft.strokes.filter((stroke) => stroke !== last) });
  },
  clear: () => change({ strokes: draft.strokes.filter((stroke) => stroke.image_id !== imageId) }),
  reset: () => change(blank()),
  async search() {
    const { strokes, corrections } = draft;
    const done = await run(() => post(`${api}/searches`, { strokes, corrections }));
    if (!done) return;
    const result = await get(`${api}/searches/${done.mask_set_id}`);
    change({ result, stale: strokes !== draft.strokes || corrections !== draft.corrections });
    showResult();
    one("#found").focus({ preventScroll: true });
    one("#found").scrollIntoView();
  },
  async keep() {
    const done = await run(() => post(`${api}/searches/${draft.result.mask_set_id}/concept`));
    if (!done) return;
    sessionStorage.removeItem(draftKey);
    location.assign(`/projects/${project}/review#concept-${done.concept_ids[0]}`);
  },
};

root.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.action) actions[button.dataset.action]();
  else if (button?.closest(".hit")) correct(Number(button.closest(".hit").dataset.id), button.value === "true");
  else if (button?.dataset.image) {
    choose(Number(button.dataset.image));
    one(".canvas").scrollIntoView({ block: "nearest" });
  }
});
one("[name=label]").addEventListener("change", () => {
  after = 0;
  offer();
});

imageId = Number(new URLSearchParams(location.search).get("image_id")) || (brushedIds().at(-1) ?? null);
if (draft.result) showResult();
offer();
