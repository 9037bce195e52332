// Labelling a pool: one key for each photo. The server chooses the next one from all answers so far.

import { get, post } from "./requests.js";

const pool = document.querySelector("#pool");
const part = (name) => pool.querySelector(`[data-part="${name}"]`);
let state, shown, busy;

function show(photo) {
  shown = photo;
  part("photo").hidden = part("question").hidden = !photo;
  part("end").hidden = Boolean(photo);
  if (!photo) return;
  part("photo").querySelector("img").src = photo.picture;
  part("photo").querySelector("figcaption").textContent = photo.path;
  for (const button of part("question").querySelectorAll("button")) {
    button.classList.toggle("primary", button.value === String(photo.label));
  }
  if (state.column) {
    pool.querySelector("select").selectedIndex = photo.cell;
    part("guessed").hidden = !photo.guessed;
  }
}

function draw(next) {
  state = next;
  show(state.offers[0]);
  for (const photo of state.offers.slice(1)) new Image().src = photo.picture;
  part("gaps").replaceChildren(...state.gaps.map((gap) => {
    const row = pool.querySelector("template").content.cloneNode(true);
    row.querySelector("span").textContent = gap.text;
    row.querySelector("strong").textContent = `${gap.found} of ${gap.wanted}`;
    Object.assign(row.querySelector("progress"), { max: gap.wanted, value: gap.found });
    return row;
  }));
  part("enough").hidden = state.gaps.some((gap) => gap.found < gap.wanted);
  part("waiting").textContent = state.waiting;
  part("back").disabled = !state.last;
  part("add")?.toggleAttribute("disabled", !state.waiting);
}

async function answer(value) {
  // A key that comes before the photo has loaded would label one that nobody has seen.
  if (busy || !shown || !part("photo").querySelector("img").complete) return;
  busy = true;
  part("problem").hidden = true;
  const given = { label: value === "" ? null : Number(value), cell: pool.querySelector("select")?.selectedIndex };
  try {
    draw(await post(`${pool.dataset.address}/photos/${shown.id}/label`, given));
  } catch (failure) {
    part("problem").textContent = `That answer was not saved. ${failure.message}`;
    part("problem").hidden = false;
    if (failure.status === 409) draw(await get(pool.dataset.address));
  } finally {
    busy = false;
  }
}

if (pool) {
  draw(JSON.parse(pool.dataset.state));
  for (const button of part("question").querySelectorAll("button")) button.onclick = () => answer(button.value);
  part("back").onclick = () => show(state.last);
  pool.querySelector("select")?.addEventListener("change", (event) => event.target.blur());
  document.addEventListener("keydown", (event) => {
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select, input")) return;
    const buttons = [...pool.querySelectorAll("[aria-keyshortcuts]")];
    buttons.find((button) => button.ariaKeyShortcuts.toLowerCase() === event.key.toLowerCase())?.click();
  });
}
