// The image view: keeps a value's column with it, and has the worker make masks that are missing.

import { follow, post } from "./requests.js";

document.querySelector("#filters [name=value]")?.addEventListener("change", ({ target }) => {
  target.form.elements.column.value = target.selectedOptions[0].dataset.column ?? "";
});

const starter = document.querySelector("[data-start]");

async function start() {
  starter.disabled = true;
  const done = await follow(document.querySelector(".working"), () => post(starter.dataset.start));
  starter.disabled = false;
  if (done) location.reload();
}

if (starter?.matches("[data-at-once]")) start();
else starter?.addEventListener("click", start);
