// Sends actions without a page load, and sees to it that a press acts once, on what
// was aimed at. It follows live.js, and has three rules for all buttons:
//
//   - A refresh waits while it would take a button away from under the pointer.
//   - A button that a refresh has just moved cannot have been aimed at.
//   - A click that follows a press at once, in the same spot, is part of that press.
"use strict";

const reactionTime = 500; // in milliseconds; also the longest gap in a double click

const movedAt = new WeakMap(); // by form
let pointedAt = null; // the form that the pointer is on
let pointer = null;
let lastPress = null; // where it was, and when it was answered
let lastClick = null;

const formWithKey = (formKey, root) => $(`.action[data-key="${CSS.escape(formKey)}"]`, root);

const near = (a, b) => a && b && Math.hypot(a.x - b.x, a.y - b.y) < 8;

// wouldEscape lays a page out unseen, to learn whether a form would leave the pointer.
function wouldEscape(form, page) {
  const main = $("main");
  const trial = $("main", page).cloneNode(true);
  const roomBelow = main.getBoundingClientRect().bottom - innerHeight;
  main.after(trial);
  const box = formWithKey(form.dataset.key, trial)?.getBoundingClientRect();
  const y = pointer.y + trial.offsetTop - main.offsetTop;
  const scrolls = scrollY > 0 && main.offsetHeight - trial.offsetHeight > Math.max(roomBelow, 1);
  trial.remove();
  return scrolls || !box || pointer.x < box.left || pointer.x > box.right || y < box.top || y > box.bottom;
}

// showUnlessAiming reports whether it has shown a page that a refresh has brought.
function showUnlessAiming(page) {
  if (pointedAt?.isConnected && wouldEscape(pointedAt, page)) return false;
  const forms = () => [...document.querySelectorAll("main .action")];
  const before = new Map(forms().map((form) => [form, form.getBoundingClientRect()]));
  show(page);
  for (const form of forms()) {
    if (form !== pointedAt && !near(before.get(form), form.getBoundingClientRect())) movedAt.set(form, performance.now());
  }
  return true;
}

// notePress marks the last click as one that has changed what lies under it.
function notePress() {
  lastPress = { ...lastClick, at: performance.now() };
}

function notify(text, failed) {
  const toast = document.createElement("p");
  toast.className = failed ? "toast bad" : "toast";
  toast.textContent = text;
  $("#notice").replaceChildren(toast);
}

function confirmWith(question) {
  const dialog = document.createElement("dialog");
  dialog.setAttribute("aria-labelledby", "question");
  dialog.append(question);
  dialog.addEventListener("close", () => dialog.remove());
  $("a", dialog).addEventListener("click", (event) => {
    event.preventDefault();
    notePress();
    dialog.close();
  });
  document.body.append(dialog);
  dialog.showModal();
}

// showResult changes to the page that follows an action, and keeps the visitor's place.
function showResult(form, page, url) {
  const leaves = form.hasAttribute("data-leaves");
  const pressed = document.activeElement;
  address = without(url, "done");
  show(page);
  warn("");
  sayHeld(false);
  if (leaves) {
    history.replaceState(null, "", without(address, "pin"));
    scrollTo(0, 0);
  }
  if (leaves || !pressed.isConnected || pressed === document.body) {
    const opposite = form.dataset.opposite && formWithKey(form.dataset.opposite);
    (opposite ? $("button", opposite) : $("main [autofocus]"))?.focus({ preventScroll: !leaves });
  }
}

async function act(form) {
  acting = true;
  newest++;
  form.ariaBusy = "true";
  const { reply, page } = await load(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) });
  acting = false;
  notePress();
  form.ariaBusy = null;
  form.closest("dialog")?.close();

  if (!page) {
    notify(`${trouble(page)}. The action may have been carried out, so look before you try again.`, true);
  } else if ($(".question", page)) {
    confirmWith($(".question", page));
  } else if (reply.redirected && !new URL(reply.url).searchParams.has("done")) {
    notify("Nothing was done. Something in front of the dashboard, such as a sign-in, has answered instead.", true);
  } else if (reply.redirected) {
    // The action is done, also if the page that follows cannot be shown.
    notify($("#notice", page).textContent || "Done.");
    if (reply.status !== 503) showResult(form, page, reply.url);
  } else {
    notify(`${trouble(page)}. ${$(".detail", page)?.textContent ?? ""}`, !reply.ok);
  }
  refreshIn(700); // soon enough to show the run that was asked for
}

document.addEventListener("submit", (event) => {
  if (!event.target.matches(".action") || !$("main[data-live]")) return;
  event.preventDefault();
  if (!acting) act(event.target);
});

const isRecent = (time) => performance.now() - time < reactionTime;

// A click by keyboard has no spot, and counts as being where the last such one was.
document.addEventListener("click", (event) => {
  const click = event.detail > 0 ? { x: event.clientX, y: event.clientY } : { x: -100, y: -100 };
  const form = event.target.closest(".action");
  const echoes = acting ? near(click, lastClick) : near(click, lastPress) && (event.detail > 1 || isRecent(lastPress.at));
  const missed = event.detail > 0 && event.target.matches("button") && isRecent(movedAt.get(form));
  if (echoes || missed) {
    event.preventDefault();
    event.stopPropagation();
  } else if (form && acting) {
    notify("Nothing was done. Another action has not been answered yet.", true);
  } else {
    lastClick = click;
  }
  if (missed && !echoes) notify("Nothing was done. That button had only just moved there.", true);
}, true);

document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" && event.key !== " ") {
    lastPress = null;
    lastClick = null;
  }
  if (event.key === "Enter" && event.repeat) event.preventDefault();
});

// A browser sends the first also when the page changes under a pointer that rests.
for (const type of ["pointerover", "pointermove"]) {
  document.addEventListener(type, (event) => {
    pointedAt = event.target.closest?.("main .action");
    pointer = { x: event.clientX, y: event.clientY };
  });
}
document.addEventListener("pointerout", () => {
  pointedAt = null;
});
