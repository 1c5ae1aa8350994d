// The server renders every screen. This signs in, fetches them, and keeps them fresh without disturbing the reader.
"use strict";

const SEEN_MS = 3000, UNSEEN_MS = 30000, TOLD_MS = 6000, TYPING_MS = 300, PATIENCE_MS = 20000;
// Two gateways may share an origin behind a proxy.
const SESSION = `session ${new URL(".", location)}`;
const byId = (id) => document.getElementById(id);
const address = () => location.pathname + location.search;
let latest = 0, shown = null, returning = true, nextRefresh, toldUntil;

function call(method, url, { headers, body, patience = PATIENCE_MS } = {}) {
  headers = { "X-Hushgate-Session": localStorage.getItem(SESSION) ?? "", ...headers };
  return fetch(url, { method, headers, body, signal: AbortSignal.timeout(patience) });
}

function tell(text, bad) {
  Object.assign(byId("told"), { textContent: text, className: bad ? "toast bad" : "toast" });
  clearTimeout(toldUntil);
  toldUntil = setTimeout(() => (byId("told").textContent = ""), TOLD_MS);
}

async function refresh() {
  const mine = ++latest;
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
    show(screen, signedIn);
  }
  if (!screen || signedIn) nextRefresh = setTimeout(refresh, document.hidden ? UNSEEN_MS : SEEN_MS);
}

function show(screen, signedIn) {
  screen.querySelector("#sign-in")?.removeAttribute("hidden");
  const same = shown === (signedIn ? address() : "sign-in"), searching = document.activeElement.id === "q";
  if (!same && shown) rememberPlace(shown);
  // A list that must not move while it is read names the address that pins it.
  if (screen.dataset.address && screen.dataset.address !== location.search) {
    history.replaceState(null, "", screen.dataset.address);
  }
  if (same) {
    updateInPlace(byId("screen"), screen);
  } else {
    byId("screen").replaceWith(screen);
    scrollTo(0, 0);
    (byId("code") ?? (searching && byId("q") || shown && byId("main")))?.focus({ preventScroll: true });
    if (returning && signedIn) restorePlace(address());
    if (shown) holdTaps();
  }
  shown = signedIn ? address() : "sign-in";
  restoreDrafts();
  for (const picture of document.querySelectorAll("img[data-from]:not([src])")) inView.observe(picture);
}

function go(url) {
  if (new URL(url, location).href !== location.href) history.pushState(null, "", url);
  returning = false;
  return refresh();
}

const queryOf = (form) => `${form.getAttribute("action")}?${new URLSearchParams(new FormData(form))}`;

// The preview follows the fields. Until it has caught up, it cannot be saved.
function previewSoon(form, wait) {
  latest++;
  clearTimeout(nextRefresh);
  byId("save-it")?.setAttribute("disabled", "");
  nextRefresh = setTimeout(() => {
    history.replaceState(null, "", queryOf(form));
    shown = address();
    refresh();
  }, wait);
}

async function signIn(code) {
  const response = await call("POST", "session", { headers: { "X-Hushgate-Code": encodeURIComponent(code) } });
  const { session, error } = await response.json();
  if (session) localStorage.setItem(SESSION, session);
  else tell(error, true);
}

async function post(url, body) {
  const { told, done, next, error } = await (await call("POST", url, { body })).json();
  tell(told ?? error, !done);
  if (next) await go(next);
  return done;
}

async function tap(form, button) {
  const field = form.querySelector("textarea");
  let said = field ? field.value.trim() : JSON.parse(button.value);
  if (said === "snooze" && form.querySelector("select")) said += ` ${form.querySelector("select").value}`;
  const body = JSON.stringify({ subject: JSON.parse(form.dataset.subject), said, seen: seenOn(form) });
  if ((await post("tap", body)) && field) {
    field.value = "";
    keepDraft(field);
  }
}

// The server gives a type only to bytes that it has found to be a picture, and never to SVG.
const inView = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    inView.unobserve(target);
    target.src = ""; // So that it is not asked for twice.
    loadPicture(target).catch(() => target.removeAttribute("src"));
  }
});

async function loadPicture(picture) {
  const response = await call("GET", picture.dataset.from, { patience: 30 * PATIENCE_MS });
  if (!response.ok) return;
  picture.onload = picture.onerror = () => URL.revokeObjectURL(picture.src);
  picture.src = URL.createObjectURL(new Blob([await response.blob()], { type: picture.dataset.type }));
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
  sessionStorage.clear();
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
  if ("live" in form.dataset) return previewSoon(form, 0);
  if (form.hasAttribute("action")) return go(queryOf(form));
  if (busy.has(form) || event.submitter?.ariaDisabled) return;
  busy.add(form);
  const actions = { "sign-in": () => signIn(byId("code").value), "sign-out": signOut };
  const { post: url, body } = form.dataset;
  await attempt(actions[form.id] ?? (() => (url ? post(url, body) : tap(form, event.submitter))));
  busy.delete(form);
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || link.target || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  if (link.id === "skip") return byId("main").focus();
  link.download ? attempt(() => save(link)) : go(link.href);
});

document.addEventListener("input", ({ target }) => {
  if ("live" in (target.form?.dataset ?? {})) previewSoon(target.form, TYPING_MS);
  else if (target.matches("textarea")) keepDraft(target);
});
document.addEventListener("keydown", ({ target, key, ctrlKey, metaKey }) => {
  if (key === "Enter" && (ctrlKey || metaKey) && target.matches("textarea")) target.form.requestSubmit();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());

// The link from `hushgate open` ends in a one-time code.
function arrive() {
  const code = location.hash.slice(1);
  returning = true;
  if (!code) return refresh();
  history.replaceState(null, "", location.pathname + location.search);
  attempt(() => signIn(code));
}
addEventListener("pagehide", () => shown && rememberPlace(shown));
addEventListener("popstate", arrive);
arrive();
