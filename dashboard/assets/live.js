// Keeps the page current. Every page works without this file and press.js: they
// only fetch what the links and forms would.
"use strict";

const period = 3000;
const $ = (selector, root = document) => root.querySelector(selector);

let address = location.href; // what a refresh fetches
let timer;
let newest = 0; // numbers the requests, so that a slow reply cannot undo a later one
let acting = false;
let switchedOff = false;

// morph makes node look like model, changing as little as it can, so that focus,
// scroll, selection and typed text survive. A node with a key never becomes another.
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
  return `${node.nodeName}#${node.getAttribute?.("data-key") ?? node.getAttribute?.("id") ?? ""}`;
}

// show changes to a page. If what has the focus goes, the nearest thing around it gets
// the focus, and so never another button.
function show(page) {
  const around = [];
  for (let node = document.activeElement; node; node = node.parentElement?.closest("[tabindex]")) around.push(node);
  document.title = page.title;
  for (const part of [".top nav", "#clock", "main"]) {
    if ($(part) && $(part, page)) morph($(part), $(part, page));
  }
  const heir = around.find((node) => node.isConnected);
  if (heir !== document.activeElement) heir?.focus({ preventScroll: true });
}

// load returns the reply to a request and its page, which is null if the reply
// is not one of ours.
async function load(url, options) {
  try {
    const reply = await fetch(url, { ...options, signal: AbortSignal.timeout(10000) });
    if (reply.status === 401) location.reload();
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    return { reply, page: $("#clock", page) && page };
  } catch {
    return { page: null };
  }
}

function trouble(page) {
  return page ? $("h1", page).textContent : "The dashboard is not answering";
}

function warn(cause) {
  const banner = $("#stale");
  const text = cause ? `${cause}. This is how things stood at ${$("#clock").textContent}. Trying again…` : "";
  if (banner.textContent !== text) banner.textContent = text;
}

// sayHeld tells that the page is behind, because a refresh would move a button.
function sayHeld(held) {
  const live = $("#live");
  live.textContent = held ? "Held" : "Live";
  live.classList.toggle("held", held);
}

function refreshIn(wait) {
  clearTimeout(timer);
  if ($("main").hasAttribute("data-live")) timer = setTimeout(refresh, wait);
}

async function refresh() {
  if (switchedOff || acting || document.hidden) return refreshIn(period);
  const request = ++newest;
  const { reply, page } = await load(address);
  if (request !== newest) return;
  const away = !page || reply.status === 403 || (reply.status === 503 && !$(".problem"));
  warn(away && trouble(page));
  if (!away && !switchedOff) sayHeld(!showUnlessAiming(page));
  refreshIn(period);
}

// without returns an address with some parameters left out.
function without(href, ...names) {
  const url = new URL(href);
  for (const name of names) url.searchParams.delete(name);
  return url.href.replace(/\?$/, "");
}

document.addEventListener("visibilitychange", () => {
  if (!acting) refreshIn(0);
});

document.addEventListener("keydown", (event) => {
  const search = $("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.select();
    search.focus();
  }
});

$("#live")?.addEventListener("click", (event) => {
  switchedOff = !switchedOff;
  event.currentTarget.ariaPressed = String(!switchedOff);
  sayHeld(false);
  refreshIn(0);
});

$("#live")?.removeAttribute("hidden");
$("#reload")?.remove();
if ($("#notice .toast")) history.replaceState(null, "", without(address, "done", "pin"));
refreshIn(period);
