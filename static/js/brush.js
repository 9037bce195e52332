// Drawing strokes, loops and boxes over a photo, by mouse, pen, finger or keyboard. Places are shares of the photo's sides.

const PAINT = "#ffc247";
const NOT = "#e5484d";
const LEAST_SPAN = 0.02; // a box or loop that is smaller was a slip
const MAX_POINTS = 2000; // the API's limit for one stroke
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const clamp = (share) => Math.round(Math.min(1, Math.max(0, share)) * 1e4) / 1e4;

const encloses = (tool) => tool === "box" || tool === "loop";

function hasRoom({ tool, points }) {
  const span = (axis) => Math.max(...points.map((at) => at[axis])) - Math.min(...points.map((at) => at[axis]));
  return !encloses(tool) || Math.min(span(0), span(1)) >= LEAST_SPAN;
}

export class Brush {
  #canvas;
  #pen;
  #strokes = [];
  #wet = null; // the stroke that is being drawn
  #tip = null;

  /** `pen()` gives the `tool` and the `radius`. `onStroke` gets each finished stroke. */
  constructor(canvas, pen, onStroke) {
    this.#canvas = canvas;
    this.#pen = pen;
    const finish = () => {
      const stroke = this.#wet;
      this.#wet = null;
      if (stroke && hasRoom(stroke)) onStroke(stroke);
    };
    const on = (type, handle) => canvas.addEventListener(type, (event) => { handle(event); this.draw(); });
    on("pointerdown", (event) => {
      if (!event.isPrimary || event.button) return;
      canvas.setPointerCapture(event.pointerId);
      this.#wet = { points: [this.#locate(event)], ...pen() };
    });
    on("pointermove", (event) => {
      if (!event.isPrimary) return;
      this.#move(this.#locate(event));
    });
    on("lostpointercapture", finish);
    on("pointerleave", () => { this.#tip = null; });
    on("keydown", (event) => {
      if (!ARROWS[event.key] && event.key !== " ") return;
      event.preventDefault();
      this.#tip ??= [0.5, 0.5];
      if (event.key !== " ") {
        this.#move(this.#tip.map((at, axis) => clamp(at + ARROWS[event.key][axis] * (event.shiftKey ? 0.05 : 0.01))));
      } else if (this.#wet) finish();
      else {
        this.#wet = { points: [this.#tip], ...pen() };
        if (!encloses(this.#wet.tool)) finish();
      }
    });
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  show(strokes) {
    this.#strokes = strokes;
    this.draw();
  }

  #move(tip) {
    this.#tip = tip;
    if (this.#wet?.tool === "box") this.#wet.points[1] = tip;
    else if (this.#wet?.points.length < MAX_POINTS) this.#wet.points.push(tip);
  }

  #locate({ clientX, clientY }) {
    const { x, y, width, height } = this.#canvas.getBoundingClientRect();
    return [clamp((clientX - x) / width), clamp((clientY - y) / height)];
  }

  draw() {
    const [width, height] = [this.#canvas.clientWidth, this.#canvas.clientHeight].map((side) => side * devicePixelRatio);
    const context = Object.assign(this.#canvas, { width, height }).getContext("2d");
    Object.assign(context, { lineCap: "round", lineJoin: "round" });
    for (const { points, radius, tool } of this.#wet ? [...this.#strokes, this.#wet] : this.#strokes) {
      context.strokeStyle = tool === "not" ? NOT : PAINT;
      context.lineWidth = encloses(tool) ? 3 * devicePixelRatio : 2 * radius * width;
      const [[left, top], [right, bottom]] = [points[0], points.at(-1)];
      const path = tool === "box" ? [[right, top], [right, bottom], [left, bottom]] : points;
      context.beginPath();
      context.moveTo(left * width - 0.01, top * height); // a line of no length is not drawn
      path.forEach(([x, y]) => context.lineTo(x * width, y * height));
      if (encloses(tool)) context.closePath();
      context.stroke();
    }
    // Thins all the paint at once, so that strokes do not darken where they cross.
    Object.assign(context, { globalCompositeOperation: "destination-in", fillStyle: "rgb(0 0 0 / 60%)" });
    context.fillRect(0, 0, width, height);
    context.globalCompositeOperation = "source-over";
    if (!this.#tip) return;
    const { tool, radius } = this.#pen();
    context.beginPath();
    context.arc(this.#tip[0] * width, this.#tip[1] * height, encloses(tool) ? 4 : radius * width, 0, 2 * Math.PI);
    Object.assign(context, { strokeStyle: "#000", lineWidth: 3 }).stroke();
    Object.assign(context, { strokeStyle: "#fff", lineWidth: 1.5 }).stroke();
  }
}
