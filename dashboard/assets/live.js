// Keeps the page current and sends its actions without a page load. Every page
// works without this file: it only fetches what the links and forms would.
"use strict";

const period = 3000;
const $ = (selector, root = document) => root.querySelector(selector);

let timer;
let newest = 0; // numbers the requests, so that a slow reply cannot undo a later one
let acting = false;
let aimedAt = 0;
let held = false;

// morph makes node look like model, changing as little as it can, so that focus,
// scroll, selection and typed text survive. Children with an id keep their node.
function morph(node, model) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== model.data) node.data = model.data;
    return;
  }
  if (node.isEqualNode(model)) return;
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const spare = Map.groupBy(node.childNodes, key);
  const children = [...model.childNodes].map((wanted) => {
    const own = spare.get(key(wanted))?.shift();
    if (own) morph(own, wanted);
    return own ?? wanted;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  children.forEach((child, i) => {
    if (node.childNodes[i] !== child) node.insertBefore(child, node.childNodes[i] ?? null);
  });
}

function key(node) {
  return `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;
}

function show(page) {
  const focused = document.activeElement;
  document.title = page.title;
  for (const part of [".top nav", "#clock", "main"]) {
    if ($(part, page)) morph($(part), $(part, page));
  }
  if (focused !== document.activeElement) {
    (focused.isConnected ? focused : $("main")).focus({ preventScroll: true });
  }
}

// load returns the reply to a request and its page, which is null if the reply
// is not one of ours.
async function load(url, options) {
  try {
    const reply = await fetch(url, options);
    if (reply.status === 401) location.reload();
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    return { reply, page: $("#clock", page) && page };
  } catch {
    return { page: null };
  }
}

function trouble(page) {
  return (page && $("h1", page).textContent) ?? "The dashboard is not answering";
}

function warn(cause) {
  const banner = $("#stale");
  const text = cause ? `${cause}. This is how things stood at ${$("#clock").textContent}. Trying again…` : "";
  if (banner.textContent !== text) banner.textContent = text;
}

function notify(text, failed) {
  const toast = document.createElement("p");
  toast.className = failed ? "toast bad" : "toast";
  toast.textContent = text;
  $("#notice").replaceChildren(toast);
}

function refreshIn(wait) {
  clearTimeout(timer);
  if ($("main").hasAttribute("data-live")) timer = setTimeout(refresh, wait);
}

async function refresh() {
  if (held || acting || document.hidden) return refreshIn(period);
  const request = ++newest;
  const { reply, page } = await load(location.href, { signal: AbortSignal.timeout(15000) });
  // Rows must not trade places under a pointer that is about to press a button.
  while (performance.now() - aimedAt < 600) await new Promise((done) => setTimeout(done, 200));
  if (request !== newest) return;
  const away = !page || (reply.status >= 500 && !$(".problem"));
  if (!away && !held) show(page);
  warn(away && trouble(page));
  refreshIn(period);
}

function confirmWith(question) {
  const dialog = document.createElement("dialog");
  dialog.setAttribute("aria-labelledby", "question");
  dialog.append(question);
  dialog.addEventListener("close", () => dialog.remove());
  $("a", dialog).addEventListener("click", (event) => {
    event.preventDefault();
    dialog.close();
  });
  document.body.append(dialog);
  dialog.showModal();
}

function withoutNotice(address) {
  const url = new URL(address);
  url.searchParams.delete("done");
  url.searchParams.delete("of");
  url.searchParams.sort();
  url.hash = "";
  return url.href.replace(/\?$/, "");
}

async function act(form) {
  acting = true;
  newest++;
  form.ariaBusy = "true";
  const { reply, page } = await load(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) });
  acting = false;
  form.ariaBusy = null;
  form.closest("dialog")?.close();
  refreshIn(700); // soon enough to show the run that was asked for

  if (!page) {
    notify(`${trouble(page)}. The action may not have been carried out.`, true);
  } else if ($(".question", page)) {
    confirmWith($(".question", page));
  } else if (!reply.ok) {
    notify(`${trouble(page)}. ${$(".detail", page)?.textContent ?? ""}`, true);
  } else if (form.hasAttribute("data-leaves")) {
    location.assign(reply.url);
  } else {
    show(page);
    notify($("#notice", page).textContent);
  }
}

document.addEventListener("submit", (event) => {
  if (!event.target.matches(".action") || !$("main[data-live]")) return;
  event.preventDefault();
  if (!acting) act(event.target);
});

for (const type of ["pointermove", "pointerdown"]) {
  document.addEventListener(type, (event) => {
    if (event.target.closest?.("td .action")) aimedAt = performance.now();
  });
}

document.addEventListener("visibilitychange", () => refreshIn(0));

document.addEventListener("keydown", (event) => {
  const search = $("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.select();
    search.focus();
  }
});

$("#live")?.addEventListener("click", (event) => {
  held = !held;
  event.currentTarget.ariaPressed = String(!held);
  refreshIn(0);
});

$("#live")?.removeAttribute("hidden");
$("#reload")?.remove();
if ($("#notice .toast")) history.replaceState(null, "", withoutNotice(location.href));
refreshIn(period);
