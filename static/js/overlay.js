// <concept-overlay>: a photo with concepts drawn over it. templates/review/overlay.html writes the markup.
//
//   picture    what the model saw
//   original   optional: the same view at the photo's own resolution, drawn once it has arrived
//   regions    JSON: [{mask: address of a label PNG, value, name}]; later ones lie on top
//   box        optional "left,top,right,bottom" in shares of the picture: show only this part
//   frame      optional, like box: mark this part on the whole picture
//
// With one region it follows the page's look (spotlight, outline or off). With several, each has a colour
// and `pick(index)` spotlights one. After the first load nothing here needs a request.

import { trace } from "./contour.js";

const MARKER = "#ffc247";
// Steps of the golden angle keep any number of hues apart.
const colourOf = (index) => `oklch(${[0.84, 0.72, 0.62][index % 3]} 0.15 ${80 + 137.5 * index})`;
const WHOLE = [0, 0, 1, 1];
const CACHE_SIZE = 120;
const RETRY = 3000;

const look = { mode: "spotlight", strength: 0.6 };
const visible = new Set();
const cache = new Map();

export function setLook(changes) {
  Object.assign(look, changes);
  visible.forEach((overlay) => overlay.draw());
}

function cached(address, make) {
  if (!cache.has(address)) {
    cache.set(address, make().catch((error) => { cache.delete(address); throw error; }));
    if (cache.size > CACHE_SIZE) cache.delete(cache.keys().next().value);
  }
  return cache.get(address);
}

function loadPicture(address) {
  return cached(address, () => new Promise((resolve, reject) => {
    const image = Object.assign(new Image(), { onload: () => resolve(image), onerror: reject, src: address });
  }));
}

function loadLabels(address) {
  return cached(address, async () => {
    const response = await fetch(address);
    if (!response.ok) throw new Error(`${address}: ${response.status}`);
    const bitmap = await createImageBitmap(await response.blob(), { colorSpaceConversion: "none" });
    const { width, height } = bitmap;
    const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
    context.drawImage(bitmap, 0, 0);
    return { width, height, labels: context.getImageData(0, 0, width, height).data.filter((_, i) => i % 4 === 0) };
  });
}

const sight = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting) {
      visible.add(target);
      target.show();
    } else visible.delete(target);
  }
}, { rootMargin: "300px" });

// A picture that failed while the network was away is asked for again, as long as it is in sight.
function loadAgain() {
  if (document.hidden) return;
  for (const overlay of visible) if (overlay.dataset.state === "failed") overlay.show();
  for (const image of document.images) if (image.complete && !image.naturalWidth && image.src) image.src = image.src;
}
setInterval(loadAgain, RETRY);
addEventListener("online", loadAgain);

const size = new ResizeObserver((entries) => entries.forEach(({ target }) => target.draw()));

class ConceptOverlay extends HTMLElement {
  #canvas = document.createElement("canvas");
  #loading = null;
  #picture = null;
  #regions = [];
  #picked = null;

  connectedCallback() {
    this.replaceChildren(this.#canvas);
    this.view = this.#box("box") ?? WHOLE;
    sight.observe(this);
    size.observe(this);
  }

  disconnectedCallback() {
    sight.unobserve(this);
    size.unobserve(this);
    visible.delete(this);
  }

  /** Fetches what drawing needs. Call it early, and the overlay is there the moment that it is shown. */
  load() {
    this.#loading ??= this.#fetch().then(
      () => { this.dataset.state = "ready"; },
      () => { this.dataset.state = "failed"; this.#loading = null; },
    );
    return this.#loading;
  }

  show() {
    this.load().then(() => this.draw());
  }

  async #fetch() {
    const regions = JSON.parse(this.getAttribute("regions")).map(async ({ mask, value }) => {
      const map = await loadLabels(mask);
      return { map, value, path: trace(map, value) };
    });
    [this.#picture, ...this.#regions] = await Promise.all([loadPicture(this.getAttribute("picture")), ...regions]);
    if (!this.hasAttribute("original")) return;
    loadPicture(this.getAttribute("original")).then(
      (original) => { this.#picture = original; this.draw(); },
      () => {}, // the model's picture stays, and shows the same thing
    );
  }

  get pictureWidth() {
    return this.#picture?.naturalWidth;
  }

  #box(name) {
    return this.getAttribute(name)?.split(",").map(Number);
  }

  /** Where a pointer event lies on the picture, in shares of its sides. */
  locate({ clientX, clientY }) {
    const [left, top, right, bottom] = this.view;
    const { x, y, width, height } = this.#canvas.getBoundingClientRect();
    return [left + ((clientX - x) / width) * (right - left), top + ((clientY - y) / height) * (bottom - top)];
  }

  /** The index of the topmost region under a pointer event, or null. */
  regionAt(event) {
    const [x, y] = this.locate(event);
    const index = this.#regions.findLastIndex(
      ({ map, value }) => map.labels[Math.floor(y * map.height) * map.width + Math.floor(x * map.width)] === value,
    );
    return index < 0 ? null : index;
  }

  pick(index) {
    if (index === this.#picked) return;
    this.#picked = index;
    this.draw();
  }

  draw() {
    if (!this.#picture || !this.clientWidth) return;
    const [left, top, right, bottom] = this.view;
    const { naturalWidth, naturalHeight } = this.#picture;
    const width = Math.round(this.clientWidth * devicePixelRatio);
    const height = Math.round((width * (bottom - top) * naturalHeight) / ((right - left) * naturalWidth));
    const context = Object.assign(this.#canvas, { width, height }).getContext("2d");
    const [scaleX, scaleY] = [width / (right - left), height / (bottom - top)];
    const place = new DOMMatrix().scale(scaleX, scaleY).translate(-left, -top);
    const placed = (shape) => { const path = new Path2D(); path.addPath(shape, place); return path; };

    context.imageSmoothingQuality = "high";
    context.lineJoin = "round";
    context.drawImage(this.#picture, -left * scaleX, -top * scaleY, scaleX, scaleY);
    if (look.mode === "off") return;

    const several = this.#regions.length > 1;
    const lit = several ? this.#picked : 0;
    this.#regions.forEach((region, index) => {
      if (lit !== null && index !== lit) return;
      const path = placed(region.path);
      const colour = several ? colourOf(index) : MARKER;
      if (lit === null && look.mode === "spotlight") fill(context, path, colour, look.strength * 0.55);
      if (lit !== null && look.mode === "spotlight") {
        const outside = new Path2D(path);
        outside.rect(0, 0, width, height);
        fill(context, outside, "#0a0d0c", look.strength);
      }
      const thickness = Math.min(lit === null ? 1 : 1.6, this.clientWidth / 60);
      stroke(context, path, colour, thickness, look.mode === "outline" ? 0.2 + 0.8 * look.strength : 1);
    });

    const frame = this.#box("frame");
    if (frame && Math.max(frame[2] - frame[0], frame[3] - frame[1]) < 0.7) {
      const shape = new Path2D();
      shape.rect(frame[0], frame[1], frame[2] - frame[0], frame[3] - frame[1]);
      stroke(context, placed(shape), "#fff", 1, 0.85);
    }
  }
}

function fill(context, path, colour, alpha) {
  Object.assign(context, { fillStyle: colour, globalAlpha: alpha }).fill(path, "evenodd");
}

// A dark line under the bright one shows on any photo.
function stroke(context, path, colour, width, alpha) {
  for (const [strokeStyle, wider, share] of [["#000", 2, 0.55], [colour, 1, 1]]) {
    const lineWidth = width * wider * devicePixelRatio;
    Object.assign(context, { strokeStyle, lineWidth, globalAlpha: alpha * share }).stroke(path);
  }
}

// <concept-map>: an overlay with a legend. Pointing at either names the concept in both.
class ConceptMap extends HTMLElement {
  connectedCallback() {
    const overlay = this.querySelector("concept-overlay");
    const label = this.querySelector(".map-label");
    const keys = [...this.querySelectorAll(".legend button")];
    let pinned = null;
    const show = (index) => {
      overlay.pick(index);
      label.hidden = index === null;
      label.textContent = keys[index]?.textContent ?? "";
      keys.forEach((key, i) => key.classList.toggle("lit", i === index));
    };
    const pin = (index) => {
      pinned = index === pinned ? null : index;
      keys.forEach((key, i) => key.setAttribute("aria-pressed", i === pinned));
      show(pinned);
    };
    overlay.addEventListener("pointermove", (event) => show(overlay.regionAt(event)));
    overlay.addEventListener("click", (event) => pin(overlay.regionAt(event)));
    overlay.addEventListener("pointerleave", () => show(pinned));
    keys.forEach((key, index) => {
      key.querySelector(".swatch").style.background = colourOf(index);
      key.addEventListener("pointerenter", () => show(index));
      key.addEventListener("pointerleave", () => show(pinned));
      key.addEventListener("click", () => pin(index));
    });
  }
}

customElements.define("concept-overlay", ConceptOverlay);
customElements.define("concept-map", ConceptMap);

document.addEventListener("input", ({ target }) => {
  if (target.name === "overlay-mode") setLook({ mode: target.value });
  if (target.name === "overlay-strength") setLook({ strength: Number(target.value) });
});
