// Draws the mesh in software. Unlike WebGL, that also works in locked-down and headless browsers,
// and one pass over the triangles serves all three textures.
const SIDE = 560;
const DEGREES_PER_PIXEL = 0.5;
const RADIANS = Math.PI / 180;
const ARROWS = { ArrowLeft: [15, 0], ArrowRight: [-15, 0], ArrowUp: [0, -15], ArrowDown: [0, 15] };

const mesh = JSON.parse(document.getElementById("mesh").textContent);
const unpack = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer;
const points = Float32Array.from(new Int16Array(unpack(mesh.points)), (value) => value / 32767);
const faces = new Int32Array(unpack(mesh.faces));

// For each point: its place on the canvas, then 1, u and v over its depth, which are linear there.
const projected = new Float64Array(points.length);
// The same three for the nearest surface in each pixel. A nearness of 0 is the background.
const [nearness, nearU, nearV] = [0, 1, 2].map(() => new Float32Array(SIDE * SIDE));

function project(azimuth, elevation) {
  const [sinA, cosA] = [Math.sin(azimuth * RADIANS), Math.cos(azimuth * RADIANS)];
  const [sinE, cosE] = [Math.sin(elevation * RADIANS), Math.cos(elevation * RADIANS)];
  const focal = SIDE / 2 / Math.tan(mesh.fieldOfView * RADIANS / 2);
  for (let at = 0; at < points.length; at += 5) {
    const x = points[at], y = points[at + 1], z = points[at + 2];
    const forward = sinA * x + cosA * z;
    const near = 1 / (mesh.distance - sinE * y - cosE * forward);
    projected[at] = (SIDE - 1) / 2 + focal * near * (cosA * x - sinA * z);
    projected[at + 1] = (SIDE - 1) / 2 - focal * near * (cosE * y - sinE * forward);
    projected[at + 2] = near;
    projected[at + 3] = near * points[at + 3];
    projected[at + 4] = near * points[at + 4];
  }
}

function rasterise() {
  const p = projected;
  nearness.fill(0);
  for (let face = 0; face < faces.length; face += 3) {
    const a = 5 * faces[face], b = 5 * faces[face + 1], c = 5 * faces[face + 2];
    const bx = p[b] - p[a], by = p[b + 1] - p[a + 1], cx = p[c] - p[a], cy = p[c + 1] - p[a + 1];
    const area = bx * cy - by * cx;
    if (area === 0) continue;
    const left = Math.ceil(Math.min(p[a], p[b], p[c])), right = Math.max(p[a], p[b], p[c]);
    const bottom = Math.max(p[a + 1], p[b + 1], p[c + 1]);
    for (let y = Math.ceil(Math.min(p[a + 1], p[b + 1], p[c + 1])); y <= bottom; y++) {
      for (let x = left, entered = false; x <= right; x++) {
        const dx = x - p[a], dy = y - p[a + 1];
        const second = (dx * cy - dy * cx) / area, third = (bx * dy - by * dx) / area;
        const first = 1 - second - third;
        if (first < -1e-9 || second < -1e-9 || third < -1e-9) {
          if (entered) break;
          continue;
        }
        entered = true;
        const pixel = y * SIDE + x;
        const near = first * p[a + 2] + second * p[b + 2] + third * p[c + 2];
        if (near <= nearness[pixel]) continue;
        nearness[pixel] = near;
        nearU[pixel] = first * p[a + 3] + second * p[b + 3] + third * p[c + 3];
        nearV[pixel] = first * p[a + 4] + second * p[b + 4] + third * p[c + 4];
      }
    }
  }
}

function paint({ context, picture, texture: { data: texels, width, height } }) {
  const colours = picture.data.fill(0);
  for (let pixel = 0; pixel < nearness.length; pixel++) {
    if (nearness[pixel] === 0) continue;
    const x = Math.min(Math.max(nearU[pixel] / nearness[pixel] * width - 0.5, 0), width - 1);
    const y = Math.min(Math.max(nearV[pixel] / nearness[pixel] * height - 0.5, 0), height - 1);
    const column = x | 0, row = y | 0, across = x - column, down = y - row;
    const right = across > 0 ? 4 : 0, below = down > 0 ? 4 * width : 0;
    for (let channel = 0, at = 4 * (row * width + column); channel < 3; channel++, at++) {
      const upper = texels[at] * (1 - across) + texels[at + right] * across;
      const lower = texels[at + below] * (1 - across) + texels[at + below + right] * across;
      colours[4 * pixel + channel] = upper + (lower - upper) * down;
    }
    colours[4 * pixel + 3] = 255;
  }
  context.putImageData(picture, 0, 0);
}

function newContext(width, height) {
  return Object.assign(document.createElement("canvas"), { width, height }).getContext("2d");
}

// The textures are the pictures further down the page, so that it holds each only once.
function newPanel(image) {
  const size = [image.naturalWidth, image.naturalHeight];
  const reader = newContext(...size);
  reader.drawImage(image, 0, 0);
  const texture = reader.getImageData(0, 0, ...size);
  return { texture, context: newContext(SIDE, SIDE), picture: new ImageData(SIDE, SIDE) };
}

const table = document.getElementById("turntable");
await new Promise((loaded) => addEventListener("load", loaded));
const panels = [...document.querySelectorAll("#pictures img")].map(newPanel);
let { azimuth, elevation } = mesh;
let frame, grip;

function draw() {
  project(azimuth, elevation);
  rasterise();
  panels.forEach(paint);
}

function turn(around, up) {
  azimuth += around;
  elevation = Math.min(Math.max(elevation + up, -90), 90);
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(draw);
}

table.addEventListener("pointerdown", (event) => {
  table.setPointerCapture(event.pointerId);
  grip = event;
});
table.addEventListener("pointermove", (event) => {
  if (event.pointerId !== grip?.pointerId || !table.hasPointerCapture(event.pointerId)) return;
  turn((grip.x - event.x) * DEGREES_PER_PIXEL, (event.y - grip.y) * DEGREES_PER_PIXEL);
  grip = event;
});
table.addEventListener("keydown", (event) => {
  const home = [mesh.azimuth - azimuth, mesh.elevation - elevation];
  const step = event.key === "Home" ? home : ARROWS[event.key];
  if (!step || event.altKey || event.metaKey) return;
  event.preventDefault();
  turn(...step);
});

draw();
table.querySelectorAll("img").forEach((still, at) => still.replaceWith(panels[at].context.canvas));
table.tabIndex = 0;
table.setAttribute("role", "application");
table.setAttribute("aria-labelledby", "turn-hint");
document.getElementById("turn-hint").hidden = false;
