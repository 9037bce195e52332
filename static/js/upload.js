// <file-drop> gathers files or whole folders. <upload-form> sends them to /api/uploads with progress,
// and then posts its form with the uploads' ids, so that a refusal of the form costs no second upload.

import { send, showRefusal, signInAgain } from "./forms.js";

const hidden = (path) => path.split("/").some((part) => part.startsWith("."));
const total = (files) => files.reduce((sum, { file }) => sum + file.size, 0);
// Picks add up. A file that is picked again counts once, and a table takes the place of its earlier version.
const identity = ({ path, file }) => (/\.(csv|tsv|txt|xls.?|ods)$/i.test(path) ? path : `${path}/${file.size}`);

function inUnits(bytes) {
  const [unit, size] = [["GB", 1e9], ["MB", 1e6]].find(([, size]) => bytes >= size) ?? ["kB", 1e3];
  return `${(bytes / size).toLocaleString("en", { maximumFractionDigits: 1 })} ${unit}`;
}

async function filesOf(entry) {
  if (entry.name.startsWith(".")) return [];
  if (entry.isFile) return [{ path: entry.fullPath.slice(1), file: await new Promise(entry.file.bind(entry)) }];
  const reader = entry.createReader();
  const found = [];
  for (;;) {
    // One call gives at most 100 entries.
    const entries = await new Promise(reader.readEntries.bind(reader));
    if (!entries.length) return found.flat(2);
    found.push(await Promise.all(entries.map(filesOf)));
  }
}

class FileDrop extends HTMLElement {
  files = [];

  connectedCallback() {
    this.addEventListener("dragover", (event) => {
      event.preventDefault();
      this.classList.add("over");
    });
    this.addEventListener("dragleave", () => this.classList.remove("over"));
    this.addEventListener("drop", (event) => this.drop(event));
    this.addEventListener("change", ({ target }) => {
      const files = [...target.files].map((file) => ({ path: file.webkitRelativePath || file.name, file }));
      this.take(files.filter(({ path }) => !hidden(path)));
      if (!("submit" in this.dataset)) target.value = ""; // so that the same pick counts again after Clear
    });
    this.querySelector("[data-clear]")?.addEventListener("click", () => {
      this.files = [];
      this.take([]);
    });
  }

  async drop(event) {
    event.preventDefault();
    this.classList.remove("over");
    if ("submit" in this.dataset) this.querySelector("[type=file]").files = event.dataTransfer.files;
    // The items are gone after the first await.
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    const dropped = items.map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
    this.say("Reading…");
    try {
      const reading = dropped.map(([entry, file]) => (entry ? filesOf(entry) : [{ path: file.name, file }]));
      this.take((await Promise.all(reading)).flat());
    } catch (error) {
      this.say(`That could not be read: ${error.message}`);
    }
  }

  take(files) {
    if ("single" in this.dataset || "submit" in this.dataset) this.files = [...files, ...this.files].slice(0, 1);
    else this.files = [...new Map([...this.files, ...files].map((each) => [identity(each), each])).values()];
    if (this.upload) [this.upload.value, this.querySelector("[data-clear]").hidden] = ["", !this.files.length];
    if (!this.files.length) return this.say("");
    const count = this.files.length;
    this.say(`${count > 1 ? `${count.toLocaleString("en")} files` : this.files[0].path}, ${inUnits(total(this.files))}`);
    if ("submit" in this.dataset) return this.closest("form").requestSubmit();
    const name = this.closest("form").elements.namedItem("name");
    const top = this.files[0].path.split("/")[0];
    const shared = this.files.every(({ path }) => path.split("/")[0] === top);
    if (!name || "single" in this.dataset || name.value !== (this.suggested ?? "")) return;
    name.value = this.suggested = shared ? top.replace(/\.(zip|tar|tgz|tar\.\w+)$/i, "") : name.value;
  }

  say(text) {
    this.querySelector("output").textContent = text;
  }

  get upload() {
    return this.querySelector("[type=hidden]");
  }
}

function upload(drop, onProgress) {
  const body = new FormData();
  for (const { path, file } of drop.files) body.append(drop.dataset.field, file, path);
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest(); // fetch cannot report an upload's progress
    request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    request.onerror = () => reject(new Error("The upload was cut off. Check the connection and try again."));
    request.onload = () => {
      if (request.status === 201) resolve(request.response.id);
      else reject(new Error(request.response?.detail ?? `The upload was refused (status ${request.status}).`));
    };
    request.responseType = "json";
    request.open("POST", "/api/uploads");
    request.send(body);
  });
}

class UploadForm extends HTMLElement {
  connectedCallback() {
    this.addEventListener("submit", (event) => {
      event.preventDefault();
      this.submit(event.target, event.submitter);
    });
    this.addEventListener("formdata", ({ target, formData }) => {
      const other = document.getElementById(target.dataset.with);
      for (const field of other ? new FormData(other) : []) formData.append(...field);
    });
  }

  async submit(form, button) {
    const sending = this.querySelector("[data-part=sending]");
    const warn = (event) => event.preventDefault();
    form.ariaBusy = "true";
    addEventListener("beforeunload", warn);
    const problem = await this.uploadAll(sending).catch((error) => error);
    removeEventListener("beforeunload", warn);
    [form.ariaBusy, sending.hidden] = [null, true];
    if (problem) showRefusal(form, problem.message);
    else await send(form, button);
  }

  async uploadAll(sending) {
    const waiting = [...this.querySelectorAll("file-drop")].filter((drop) => drop.files.length && !drop.upload.value);
    for (const drop of waiting) {
      const [size, limit] = [total(drop.files), Number(this.dataset.limit)];
      if (size > limit) throw new Error(`The ${drop.dataset.field} have ${inUnits(size)}, past the limit of ${inUnits(limit)}.`);
    }
    // A large upload that is refused early looks like a cut connection, so the sign-in is tested first.
    const signedOut = async () => (await fetch("/api/me").catch(() => null))?.status === 401;
    while (waiting.length && (await signedOut())) if (!(await signInAgain())) throw new Error("Sign in again first.");
    for (const drop of waiting) {
      const [text, bar] = sending.children;
      text.textContent = `Uploading the ${drop.dataset.field} (${inUnits(total(drop.files))})`;
      [sending.hidden, bar.value] = [false, 0];
      drop.upload.value = await upload(drop, (share) => (bar.value = share));
    }
  }
}

// An import's plan is ready long before its end.
addEventListener("job-progress", ({ target, detail }) => {
  if (target.closest("[data-plan-due]") && detail.fraction >= 0.02) location.reload();
});

customElements.define("file-drop", FileDrop);
customElements.define("upload-form", UploadForm);
