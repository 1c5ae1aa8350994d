// The Phones screen: subscribing this browser to Web Push, and revoking. It uses `call`, `tell` and `attempt` of page.js.
"use strict";

function deviceName() {
  const find = (names) => names.find((name) => navigator.userAgent.includes(name));
  const browser = find(["Firefox", "Edg", "Chrome", "Safari"])?.replace("Edg", "Edge") ?? "A browser";
  const system = find(["iPhone", "iPad", "Android", "Windows", "Mac", "Linux"]);
  return system ? `${browser} on ${system}` : browser;
}

async function subscribeHere(key) {
  if (!isSecureContext) return tell("Notifications need the page to be served over HTTPS.", true);
  if (!window.PushManager) return tell("This browser has no Web Push. On an iPhone, use the Home Screen.", true);
  // First, since Safari asks only in direct answer to a tap.
  if ((await Notification.requestPermission()) !== "granted") {
    return tell("Allow notifications for this page in the browser’s settings.", true);
  }
  let subscription;
  try {
    await navigator.serviceWorker.register("service-worker.js");
    const { pushManager } = await navigator.serviceWorker.ready;
    // A browser goes on offering a subscription that its service has dropped, or that is bound to another key.
    const old = await pushManager.getSubscription();
    const known = byId(`phone-${localStorage.getItem(`phone ${new URL(".", location)}`)}`);
    if (old && known?.dataset.state !== "active") await old.unsubscribe();
    subscription = await pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: key });
  } catch (error) {
    return tell(`The browser could not subscribe: ${error.message}`, true);
  }
  const body = JSON.stringify({ name: deviceName(), subscription });
  const { id, error } = await (await call("POST", "phones", { body })).json();
  if (id) localStorage.setItem(`phone ${new URL(".", location)}`, id);
  tell(error ?? "Notifications will arrive here.", error);
}

async function revokePhone(id) {
  if (!confirm("That phone will get no more messages, and every browser will be signed out.")) return;
  const { error } = await (await call("DELETE", `phones/${id}`)).json();
  tell(error ?? "Revoked. Every browser is signed out.", error);
}

document.addEventListener("click", ({ target }) => {
  if (target.id === "subscribe") attempt(() => subscribeHere(target.dataset.key));
  if (target.dataset?.revoke) attempt(() => revokePhone(target.dataset.revoke));
});
