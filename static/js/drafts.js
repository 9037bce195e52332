// What was typed into a form outlasts a reload of its page, and a sign-in in between.

const KEY = "conceptloop-draft";
const UNKEPT = ["password", "file", "hidden", "submit", "button", "fieldset", "output"];
const sent = new WeakSet();

export function markSent(form) {
  sent.add(form);
}

export function unfold(element) {
  for (let fold = element; (fold = fold.parentElement.closest("details")); ) fold.open = true;
}

const ticks = (input) => ["checkbox", "radio"].includes(input.type);

/** Every input that has a draft to keep, by a name that the next version of the page also gives it. */
function inputs() {
  const named = new Map();
  for (const form of document.querySelectorAll("form[method=post]")) {
    for (const input of form.elements) {
      if (!input.name || UNKEPT.includes(input.type) || sent.has(form)) continue;
      let name = [form.getAttribute("action"), input.name, ticks(input) ? input.value : ""].join(" ");
      while (named.has(name)) name += "+";
      named.set(name, input);
    }
  }
  return named;
}

const stateOf = (input) => (ticks(input) ? input.checked : input.value);

export function keepDrafts() {
  const { user } = document.body.dataset;
  if (!user) return;
  const page = `${user} ${location.pathname}`;
  const touched = new WeakSet();
  addEventListener("input", ({ target }) => touched.add(target));

  addEventListener("pagehide", () => {
    const typed = [...inputs()].filter(([, input]) => touched.has(input));
    const draft = typed.map(([name, input]) => [name, stateOf(input), input === document.activeElement]);
    sessionStorage.setItem(KEY, JSON.stringify({ page, draft }));
  });

  // After the page's own scripts, which may follow the inputs.
  addEventListener("DOMContentLoaded", () => {
    const stored = JSON.parse(sessionStorage.getItem(KEY));
    sessionStorage.removeItem(KEY);
    if (stored?.page !== page) return;
    const present = inputs();
    for (const [name, state, focused] of stored.draft) {
      const input = present.get(name);
      if (!input) continue;
      input[ticks(input) ? "checked" : "value"] = state;
      input.dispatchEvent(new Event("input", { bubbles: true }));
      unfold(input);
      if (focused) input.focus();
    }
  });
}
