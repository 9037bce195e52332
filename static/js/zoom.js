// The dialog that shows one example at the photo's own resolution.

const dialog = document.querySelector("#zoom");
const stage = dialog.querySelector(".zoom-stage");
const slider = dialog.querySelector("[name=zoom]");
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

let examples = [];
let current = 0;
let overlay = null;

export function openZoom(figures, index) {
  examples = figures;
  if (!dialog.open) dialog.showModal();
  current = (index + figures.length) % figures.length;
  overlay = figures[current].querySelector("concept-overlay[box]").cloneNode();
  overlay.removeAttribute("box");
  stage.replaceChildren(overlay);
  slider.value = 1;
  dialog.querySelector("h2").textContent = figures[current].querySelector("figcaption").textContent;
  dialog.querySelector("[data-photo]").href = figures[current].dataset.photo;
}

function centre() {
  const [left, top, right, bottom] = overlay.view;
  return [(left + right) / 2, (top + bottom) / 2];
}

function look(zoom, [x, y] = centre()) {
  slider.value = zoom;
  const side = 1 / slider.value;
  const [left, top] = [x, y].map((middle) => clamp(middle - side / 2, 0, 1 - side));
  overlay.view = [left, top, left + side, top + side];
  overlay.draw();
}

function conceptBox() {
  const [left, top, right, bottom] = examples[current].querySelector("[box]").getAttribute("box").split(",").map(Number);
  return { side: Math.max(right - left, bottom - top), middle: [(left + right) / 2, (top + bottom) / 2] };
}

// From the whole photo, zooming heads for the concept.
const zoomTo = (zoom) => look(zoom, overlay.view[2] - overlay.view[0] === 1 ? conceptBox().middle : centre());

const actions = {
  previous: () => openZoom(examples, current - 1),
  next: () => openZoom(examples, current + 1),
  whole: () => look(1),
  concept: () => look(1 / conceptBox().side, conceptBox().middle),
  pixels: () => zoomTo(overlay.pictureWidth / overlay.clientWidth),
  closer: () => zoomTo(slider.value * 1.4),
  further: () => look(slider.value / 1.4),
  close: () => dialog.close(),
};
const KEYS = { ArrowLeft: "previous", ArrowRight: "next", "+": "closer", "=": "closer", "-": "further", z: "close" };

dialog.addEventListener("click", ({ target }) => {
  actions[target === dialog ? "close" : target.closest("[data-zoom]")?.dataset.zoom]?.();
});
dialog.addEventListener("keydown", (event) => {
  if (!KEYS[event.key] || event.target.matches("input") || event.ctrlKey || event.metaKey) return;
  event.stopPropagation();
  actions[KEYS[event.key]]();
});
slider.addEventListener("input", () => zoomTo(slider.value));
stage.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoomTo(slider.value * Math.exp(-event.deltaY / 400));
}, { passive: false });

let held = null; // the place on the photo that the pointer has hold of
stage.addEventListener("pointerdown", (event) => {
  stage.setPointerCapture(event.pointerId);
  held = overlay.locate(event);
});
stage.addEventListener("lostpointercapture", () => { held = null; });
stage.addEventListener("pointermove", (event) => {
  if (!held) return;
  const under = overlay.locate(event);
  look(slider.value, centre().map((middle, axis) => middle + held[axis] - under[axis]));
});
