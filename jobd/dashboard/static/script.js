"use strict";

const REFRESH_MS = 3000;
const root = document.documentElement;
if (localStorage.jobdTheme) root.dataset.theme = localStorage.jobdTheme;

function switchTheme() {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.jobdTheme = root.dataset.theme = dark ? "light" : "dark";
}

// Changes only what differs, so focus, scroll, typing and open tracebacks all stay. A node with an id
// is never reused for another: the button under the focus keeps meaning the same job.
function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const key = (node) => `${node.nodeName} ${node.id ?? ""}`;
  const children = [...fresh.childNodes].filter(matters);
  const wanted = new Set(children.map(key));
  const spare = [...old.childNodes].filter((node) => (matters(node) && wanted.has(key(node))) || node.remove());
  children.forEach((child, place) => {
    const at = spare.findIndex((node) => key(node) === key(child));
    const node = at < 0 ? child : spare.splice(at, 1)[0];
    if (old.childNodes[place] !== node) old.insertBefore(node, old.childNodes[place] ?? null);
    if (node !== child) update(node, child);
  });
  spare.forEach((node) => node.remove());
}

// Space between blocks is left out, or it would shift the nodes after it.
function matters(node) {
  return node.nodeType !== Node.TEXT_NODE || node.data.trim() !== "" || node.parentNode.matches("p, td, h2, pre, summary");
}

async function refresh() {
  const stale = document.getElementById("stale");
  if (!document.hidden && getSelection().type !== "Range") {
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(15000) });
      if (response.status === 401) return location.reload();
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
      const focused = document.activeElement;
      update(document.getElementById("page"), fresh.getElementById("page") ?? missingPage());
      focused.focus({ preventScroll: true });
      document.title = fresh.title;
      stale.hidden = true;
    } catch {
      stale.hidden = false;
    }
  }
  setTimeout(refresh, REFRESH_MS);
}

function missingPage() {
  throw new Error("the answer is not a page of the dashboard");
}

addEventListener("click", (event) => {
  if (event.target.id === "theme") switchTheme();
});

addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
});

addEventListener("DOMContentLoaded", () => {
  document.querySelector("nav [aria-current=page]")?.scrollIntoView({ block: "nearest", inline: "center" });
  document.querySelector("[data-go-on]")?.submit();
  if (document.querySelector("[data-live]")) setTimeout(refresh, REFRESH_MS);
});
