// Turns one value of a label map into a smooth outline that stays crisp at any zoom.

/** The outline of the pixels that equal `value`, on a picture whose sides have length 1. */
export function trace({ width, height, labels }, value) {
  const inside = (x, y) => x >= 0 && y >= 0 && x < width && y < height && labels[y * width + x] === value;
  const stride = width + 1;
  const edges = new Map(); // corner → the corners that it leads to, going clockwise around the region
  const link = (from, to) => edges.set(from, [...(edges.get(from) ?? []), to]);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      if (!inside(x, y)) continue;
      const corner = y * stride + x;
      if (!inside(x, y - 1)) link(corner, corner + 1);
      if (!inside(x + 1, y)) link(corner + 1, corner + stride + 1);
      if (!inside(x, y + 1)) link(corner + stride + 1, corner + stride);
      if (!inside(x - 1, y)) link(corner + stride, corner);
    }
  }

  const path = new Path2D();
  for (const [start, exits] of edges) {
    while (exits.length) {
      const loop = [];
      let corner = start;
      do {
        loop.push([(corner % stride) / width, Math.floor(corner / stride) / height]);
        corner = edges.get(corner).pop();
      } while (corner !== start);
      addRounded(path, loop);
    }
  }
  return path;
}

function addRounded(path, loop) {
  const middle = (a, b) => [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2];
  const middles = loop.map((point, i) => middle(point, loop[(i + 1) % loop.length]));
  path.moveTo(...middle(middles.at(-1), middles[0]));
  middles.forEach((point, i) => path.quadraticCurveTo(...point, ...middle(point, middles[(i + 1) % loop.length])));
  path.closePath();
}
