// Keeps the page still for its reader: through a refresh, a reload, and Back. It uses `byId` and `SESSION` of page.js.
"use strict";

const SHIFT_MS = 700, NOTICE_MS = 2000;
const seenBefore = new WeakMap();
let tapsHeldUntil;
history.scrollRestoration = "manual"; // The browser would scroll before the screen has been fetched.

// Changes only what differs, so that focus, selection, open details, loaded pictures and typed text all stay.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "src" || value === old.getAttribute(name)) continue;
    if (name === "data-seen") keepSeen(old);
    value === null ? old.removeAttribute(name) : old.setAttribute(name, value);
  }
  const spare = [...old.childNodes];
  let previous = null;
  for (const child of [...fresh.childNodes]) {
    // Text is made anew, so only elements are ever kept, and one that stays in order is never moved.
    const index = spare.findIndex(
      (each) => each.tagName && each.tagName === child.tagName && each.id === child.id && (each.id || alike(each, child)),
    );
    const kept = index < 0 ? null : spare.splice(index, 1)[0], focused = document.activeElement;
    const inOrder = kept && (!previous || previous.compareDocumentPosition(kept) & Node.DOCUMENT_POSITION_FOLLOWING);
    if (!inOrder) previous ? previous.after(kept ?? child) : old.prepend(child);
    if (!inOrder && kept?.contains(focused)) focused.focus({ preventScroll: true });
    if (kept) patch(kept, child);
    previous = kept ?? child;
  }
  // A question that leaves while its answer is being written stays, so that the words are not lost.
  for (const node of spare) {
    node.matches?.("article") && node.querySelector("textarea")?.value ? node.classList.add("ended") : node.remove();
  }
}

const alike = (one, other) => one.classList[0] === other.classList[0];

// Nobody reads a card in the instant that it changes, so for a moment its buttons speak for what it showed before.
function keepSeen(form) {
  if (seenBefore.has(form)) return;
  seenBefore.set(form, form.dataset.seen);
  setTimeout(() => seenBefore.delete(form), NOTICE_MS);
}

const seenOn = (form) => Number(seenBefore.get(form) ?? form.dataset.seen) || null;

// When buttons move, a finger that is on its way, or the second half of a double click, would land on the wrong one.
function holdTaps() {
  document.body.classList.add("shifted");
  clearTimeout(tapsHeldUntil);
  tapsHeldUntil = setTimeout(() => document.body.classList.remove("shifted"), SHIFT_MS);
}

const topOf = (element) => element.getBoundingClientRect().top;
const cardsAndRows = () => [...document.querySelectorAll("main article, main li[id]")];

function onScreen(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

// What is being read, best first, and how far down the window each is. At the very top, new cards should show.
function anchors() {
  const inUse = (each) => each.matches(":focus-within");
  const visible = scrollY ? cardsAndRows().filter(onScreen) : [];
  return visible.sort((one, other) => inUse(other) - inUse(one)).map((each) => [each.id, topOf(each)]);
}

function scrollToAnchor(found) {
  const [id, top] = found.find(([id]) => byId(id)) ?? [];
  if (id && Math.abs(topOf(byId(id)) - top) >= 1) scrollBy(0, topOf(byId(id)) - top);
  return id;
}

function buttonPlaces() {
  const buttons = [...document.querySelectorAll(".actions button")].filter(onScreen);
  return new Map(buttons.map((each) => [each, each.getBoundingClientRect()]));
}

function updateInPlace(old, fresh) {
  const focused = document.activeElement, order = cardsAndRows(), before = buttonPlaces();
  const at = order.findIndex((each) => each.contains(focused));
  // Those that change places cannot hold the page still, as when an acknowledged card goes to the end.
  const ids = [...fresh.querySelectorAll("main article, main li[id]")].map((each) => each.id);
  const stays = (id) => ids.indexOf(id) <= ids.indexOf(order[order.indexOf(byId(id)) + 1]?.id);
  const held = anchors().sort(([one], [other]) => stays(other) - stays(one));
  patch(old, fresh);
  scrollToAnchor(held);
  if (!focused.isConnected) {
    // The card, and not its button, which a second Enter would press.
    const near = at < 0 ? [] : [...order.slice(at), ...order.slice(0, at).reverse()];
    const next = near.find((each) => each.isConnected && each.matches("article"));
    (byId(focused.id) ?? next ?? byId("main")).focus({ preventScroll: true });
  }
  const moved = ([button, { x, y }]) => !(Math.hypot(before.get(button)?.x - x, before.get(button)?.y - y) < 2);
  if ([...buttonPlaces()].some(moved)) holdTaps();
}

// The tab's own storage outlives a reload, and goes with the tab.
function store(name, value) {
  try {
    value ? sessionStorage.setItem(`${SESSION} ${name}`, value) : sessionStorage.removeItem(`${SESSION} ${name}`);
  } catch {} // When it is full, the page works on without it.
}
const stored = (name) => sessionStorage.getItem(`${SESSION} ${name}`);

function rememberPlace(address) {
  const open = [...document.querySelectorAll("details[open]")].map((each) => each.id);
  const focus = document.activeElement.closest("[id]")?.id;
  store(`place ${address}`, JSON.stringify({ y: scrollY, held: anchors(), open, focus }));
}

function restorePlace(address) {
  const { y = 0, held = [], open = [], focus } = JSON.parse(stored(`place ${address}`)) ?? {};
  for (const id of open) byId(id)?.setAttribute("open", "");
  if (!scrollToAnchor(held)) scrollTo(0, y);
  byId(focus)?.focus({ preventScroll: true });
}

const keepDraft = (field) => store(`draft ${field.id}`, field.value);

function restoreDrafts() {
  for (const field of document.querySelectorAll(".actions textarea")) field.value ||= stored(`draft ${field.id}`) ?? "";
}
