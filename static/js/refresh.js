// Keeps an element with an id and `data-refresh` up to date, except while someone is working in it.

const element = document.querySelector("[data-refresh]");

async function refresh() {
  if (document.hidden || element.contains(document.activeElement) || !getSelection().isCollapsed) return;
  const response = await fetch(location.href).catch(() => null);
  if (!response?.ok) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById(element.id);
  if (fresh && fresh.innerHTML !== element.innerHTML) element.replaceChildren(...fresh.childNodes);
}

if (element) setInterval(refresh, 2000);
