// Painting strokes over a photo, by mouse, pen, finger or keyboard. Places are shares of the photo's sides.

const PAINT = "#ffc247";
const MAX_POINTS = 2000; // the API's limit for one stroke
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const clamp = (share) => Math.round(Math.min(1, Math.max(0, share)) * 1e4) / 1e4;

export class Brush {
  #canvas;
  #radius;
  #strokes = [];
  #wet = null; // the stroke that is being drawn
  #tip = null;

  /** `radius()` gives the brush's size. `onStroke` gets each finished stroke. */
  constructor(canvas, radius, onStroke) {
    this.#canvas = canvas;
    this.#radius = radius;
    const on = (type, handle) => canvas.addEventListener(type, (event) => { handle(event); this.draw(); });
    on("pointerdown", (event) => {
      if (!event.isPrimary || event.button) return;
      canvas.setPointerCapture(event.pointerId);
      this.#wet = { points: [this.#locate(event)], radius: radius() };
    });
    on("pointermove", (event) => {
      if (!event.isPrimary) return;
      this.#tip = this.#locate(event);
      if (this.#wet?.points.length < MAX_POINTS) this.#wet.points.push(this.#tip);
    });
    on("lostpointercapture", () => {
      const stroke = this.#wet;
      this.#wet = null;
      if (stroke) onStroke(stroke);
    });
    on("pointerleave", () => { this.#tip = null; });
    on("keydown", (event) => {
      if (!ARROWS[event.key] && event.key !== " ") return;
      event.preventDefault();
      this.#tip ??= [0.5, 0.5];
      if (event.key === " ") onStroke({ points: [this.#tip], radius: radius() });
      else this.#tip = this.#tip.map((at, axis) => clamp(at + ARROWS[event.key][axis] * (event.shiftKey ? 0.05 : 0.01)));
    });
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  show(strokes) {
    this.#strokes = strokes;
    this.draw();
  }

  #locate({ clientX, clientY }) {
    const { x, y, width, height } = this.#canvas.getBoundingClientRect();
    return [clamp((clientX - x) / width), clamp((clientY - y) / height)];
  }

  draw() {
    const [width, height] = [this.#canvas.clientWidth, this.#canvas.clientHeight].map((side) => side * devicePixelRatio);
    const context = Object.assign(this.#canvas, { width, height }).getContext("2d");
    Object.assign(context, { strokeStyle: PAINT, lineCap: "round", lineJoin: "round" });
    for (const { points, radius } of this.#wet ? [...this.#strokes, this.#wet] : this.#strokes) {
      context.lineWidth = 2 * radius * width;
      context.beginPath();
      context.moveTo(points[0][0] * width - 0.01, points[0][1] * height); // a line of no length is not drawn
      points.forEach(([x, y]) => context.lineTo(x * width, y * height));
      context.stroke();
    }
    // Thins all the paint at once, so that strokes do not darken where they cross.
    Object.assign(context, { globalCompositeOperation: "destination-in", fillStyle: "rgb(0 0 0 / 60%)" });
    context.fillRect(0, 0, width, height);
    context.globalCompositeOperation = "source-over";
    if (!this.#tip) return;
    context.beginPath();
    context.arc(this.#tip[0] * width, this.#tip[1] * height, this.#radius() * width, 0, 2 * Math.PI);
    Object.assign(context, { strokeStyle: "#000", lineWidth: 3 }).stroke();
    Object.assign(context, { strokeStyle: "#fff", lineWidth: 1.5 }).stroke();
  }
}
