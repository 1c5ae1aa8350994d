// The server renders every screen. This signs in, fetches them, and keeps them fresh without disturbing the reader.
"use strict";

const SEEN_MS = 3000, UNSEEN_MS = 30000, TOLD_MS = 6000, SHIFT_MS = 700, PATIENCE_MS = 20000;
// Two gateways may share an origin behind a proxy.
const SESSION = `session ${new URL(".", location)}`;
const byId = (id) => document.getElementById(id);
const drafts = new Map(); // Unsent answers by their field's id, so that they survive a look at another screen.
let latest = 0, shown = null, nextRefresh, toldUntil, tapsHeldUntil;

function call(method, url, { headers, body, patience = PATIENCE_MS } = {}) {
  headers = { "X-Hushgate-Session": localStorage.getItem(SESSION) ?? "", ...headers };
  return fetch(url, { method, headers, body, signal: AbortSignal.timeout(patience) });
}

function tell(text, bad) {
  Object.assign(byId("told"), { textContent: text, className: bad ? "toast bad" : "toast" });
  clearTimeout(toldUntil);
  toldUntil = setTimeout(() => (byId("told").textContent = ""), TOLD_MS);
}

// Changes only what differs, so that focus, selection, open details and typed text all stay.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    value === null ? old.removeAttribute(name) : old.setAttribute(name, value);
  }
  const spare = [...old.childNodes];
  let previous = null;
  for (const child of [...fresh.childNodes]) {
    // Text is made anew, so only elements are ever kept, and one that stays in order is never moved.
    const index = spare.findIndex((each) => each.tagName && each.tagName === child.tagName && each.id === child.id);
    const kept = index < 0 ? null : spare.splice(index, 1)[0], focused = document.activeElement;
    const inOrder = kept && (!previous || previous.compareDocumentPosition(kept) & Node.DOCUMENT_POSITION_FOLLOWING);
    if (!inOrder) previous ? previous.after(kept ?? child) : old.prepend(child);
    if (!inOrder && kept?.contains(focused)) focused.focus({ preventScroll: true });
    if (kept) patch(kept, child);
    previous = kept ?? child;
  }
  spare.forEach(retire);
}

// A question that ends while its answer is being written stays, so that the words are not lost.
function retire(node) {
  if (node.matches?.("article") && node.querySelector("textarea")?.value) {
    node.classList.add("ended");
  } else {
    if (node.contains(document.activeElement)) byId("main").focus({ preventScroll: true });
    node.remove();
  }
}

async function refresh() {
  const mine = ++latest, address = location.pathname + location.search;
  clearTimeout(nextRefresh);
  let page, signedIn;
  try {
    const response = await call("GET", location.href);
    signedIn = response.status !== 401;
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    page = null;
  }
  if (mine !== latest) return;
  const screen = page?.getElementById("screen");
  const trouble = screen ? "" : "The gateway does not answer, so this may be out of date. Still trying…";
  if (byId("offline").textContent !== trouble) byId("offline").textContent = trouble;
  if (screen) {
    document.title = page.title;
    show(screen, signedIn ? address : "sign-in");
  }
  if (!screen || signedIn) nextRefresh = setTimeout(refresh, document.hidden ? UNSEEN_MS : SEEN_MS);
}

const cards = () => [...document.querySelectorAll("article")].map((card) => card.id).join();

// When cards move, a finger that is on its way, or the second half of a double click, would land on the wrong one.
function holdTaps() {
  document.body.classList.add("shifted");
  clearTimeout(tapsHeldUntil);
  tapsHeldUntil = setTimeout(() => document.body.classList.remove("shifted"), SHIFT_MS);
}

function show(screen, address) {
  screen.querySelector("#sign-in")?.removeAttribute("hidden");
  if (address === shown) {
    const before = cards();
    patch(byId("screen"), screen);
    if (cards() !== before) holdTaps();
  } else {
    const searching = document.activeElement.id === "q";
    byId("screen").replaceWith(screen);
    scrollTo(0, 0);
    (byId("code") ?? (searching && byId("q") || shown && byId("main")))?.focus({ preventScroll: true });
    shown = address;
  }
  for (const [id, text] of drafts) if (byId(id) && !byId(id).value) byId(id).value = text;
}

function go(url) {
  if (new URL(url, location).href !== location.href) history.pushState(null, "", url);
  return refresh();
}

async function signIn(code) {
  const response = await call("POST", "session", { headers: { "X-Hushgate-Code": encodeURIComponent(code) } });
  const { session, error } = await response.json();
  if (session) localStorage.setItem(SESSION, session);
  else tell(error, true);
}

async function tap(form, button) {
  const field = form.querySelector("textarea");
  const said = field ? field.value.trim() : JSON.parse(button.value);
  const body = JSON.stringify({ subject: JSON.parse(form.dataset.subject), said });
  const { told, done, error } = await (await call("POST", "tap", { body })).json();
  tell(told ?? error, !done);
  if (done && field) {
    field.value = "";
    drafts.delete(field.id);
  }
}

// A plain link would carry no session. The blob's type keeps a browser from ever showing or running it.
async function save(link) {
  const response = await call("GET", link.href, { patience: 30 * PATIENCE_MS });
  if (!response.ok) return tell((await response.json()).error, true);
  const href = URL.createObjectURL(new Blob([await response.blob()], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: link.download }).click();
  setTimeout(() => URL.revokeObjectURL(href), PATIENCE_MS);
}

async function signOut() {
  await call("DELETE", "session");
  localStorage.removeItem(SESSION);
  drafts.clear();
}

async function attempt(action) {
  try {
    await action();
  } catch {
    tell("The gateway did not answer, so that may not have been done.", true);
  }
  await refresh();
}

const busy = new WeakSet();
document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  if (form.id === "search") return go(`history?${new URLSearchParams(new FormData(form))}`);
  if (busy.has(form)) return;
  busy.add(form);
  const actions = { "sign-in": () => signIn(byId("code").value), "sign-out": signOut };
  await attempt(actions[form.id] ?? (() => tap(form, event.submitter)));
  busy.delete(form);
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || link.target || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  link.download ? attempt(() => save(link)) : go(link.href);
});

document.addEventListener("input", ({ target }) => target.matches("textarea") && drafts.set(target.id, target.value));
document.addEventListener("keydown", ({ target, key, ctrlKey, metaKey }) => {
  if (key === "Enter" && (ctrlKey || metaKey) && target.matches("textarea")) target.form.requestSubmit();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());

// The link from `hushgate open` ends in a one-time code.
function arrive() {
  const code = location.hash.slice(1);
  if (!code) return refresh();
  history.replaceState(null, "", location.pathname + location.search);
  attempt(() => signIn(code));
}
addEventListener("popstate", arrive);
arrive();
