// <file-drop> gathers files or whole folders. <upload-form> sends them to /api/uploads with progress,
// and then posts its form with the uploads' ids, so that a refusal of the form costs no second upload.

const hidden = (path) => path.split("/").some((part) => part.startsWith("."));
const total = (files) => files.reduce((sum, { file }) => sum + file.size, 0);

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
      this.take([]);
      this.say(`That could not be read: ${error.message}`);
    }
  }

  take(files) {
    this.files = this.dataset.field === "images" ? files : files.slice(0, 1);
    if (!this.files.length) return this.say("");
    const count = this.files.length;
    this.say(`${count > 1 ? `${count.toLocaleString("en")} files` : this.files[0].path}, ${inUnits(total(this.files))}`);
    if ("submit" in this.dataset) return this.closest("form").requestSubmit();
    this.upload.value = "";
    const name = this.closest("form").elements.namedItem("name");
    const top = this.files[0].path.split("/")[0];
    const shared = this.files.every(({ path }) => path.split("/")[0] === top);
    if (name && !name.value && shared && this.dataset.field === "images") name.value = top.replace(/\.zip$/i, "");
  }

  say(text) {
    this.querySelector("output").textContent = text;
  }

  get upload() {
    return this.querySelector("[type=hidden]");
  }
}

function send(drop, onProgress) {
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
  }

  async submit(form, button) {
    const [error, sending] = ["error", "sending"].map((part) => this.querySelector(`[data-part=${part}]`));
    const warn = (event) => event.preventDefault();
    [button.disabled, error.hidden] = [true, true];
    addEventListener("beforeunload", warn);
    try {
      await this.uploadAll(sending);
      const next = await this.post(form);
      removeEventListener("beforeunload", warn);
      location.assign(next);
    } catch (problem) {
      removeEventListener("beforeunload", warn);
      [error.textContent, error.hidden, sending.hidden, button.disabled] = [problem.message, false, true, false];
    }
  }

  async uploadAll(sending) {
    const waiting = [...this.querySelectorAll("file-drop")].filter((drop) => drop.files.length && !drop.upload.value);
    for (const drop of waiting) {
      const [size, limit] = [total(drop.files), Number(this.dataset.limit)];
      if (size > limit) throw new Error(`The ${drop.dataset.field} have ${inUnits(size)}, past the limit of ${inUnits(limit)}.`);
    }
    for (const drop of waiting) {
      const [text, bar] = sending.children;
      text.textContent = `Uploading the ${drop.dataset.field} (${inUnits(total(drop.files))})`;
      [sending.hidden, bar.value] = [false, 0];
      drop.upload.value = await send(drop, (share) => (bar.value = share));
    }
  }

  async post(form) {
    // With this header, a refusal comes as one sentence and not as a page.
    const options = { method: "POST", body: new URLSearchParams(new FormData(form)), headers: { "HX-Request": "true" } };
    const response = await fetch(form.action, options).catch(() => {
      throw new Error("The server cannot be reached. Check the connection and try again.");
    });
    if (response.ok) return response.url;
    throw new Error(new DOMParser().parseFromString(await response.text(), "text/html").body.textContent);
  }
}

customElements.define("file-drop", FileDrop);
customElements.define("upload-form", UploadForm);
