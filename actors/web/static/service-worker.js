// Shows each push, and carries a tap on its buttons home. platforms/push/platform.py writes the payload.
// It caches nothing, since a stale page would say that all is well.
"use strict";

const PATIENCE_MS = 15000;
const post = (path, token) => fetch(path, { method: "POST", body: token, signal: AbortSignal.timeout(PATIENCE_MS) });

function actionsOf({ buttons, more }) {
  const room = Notification.maxActions ?? 0;
  const actions = buttons.map(({ label }, index) => ({ action: String(index), title: label }));
  // Some of a question's choices must not pass for all of them.
  const fits = !more && actions.length <= room;
  return fits ? actions : [...actions.slice(0, Math.max(0, room - 1)), { action: "page", title: "More…" }];
}

function show(message, changes = {}) {
  const { title, body, tag, at, silent, receipt } = message;
  const options = { body, tag, silent, timestamp: at * 1000, icon: "icon.png", requireInteraction: Boolean(receipt) };
  if (message.picture) options.image = `v1/attachments/${message.attachment}`;
  return registration.showNotification(title, { ...options, actions: actionsOf(message), data: message, ...changes });
}

async function receive(message) {
  await show(message);
  // With no receipt, the gateway tries the next platform as well.
  if (message.receipt) await post("v1/receipts", message.receipt).catch(() => {});
}

async function answer(message, { token }) {
  try {
    const response = await post("v1/buttons", token);
    const { told, error } = await response.json();
    // The gateway's edit of the message confirms a tap that worked.
    if (response.status !== 200) await show(message, { body: `${told ?? error}\n${message.body}`, silent: true });
  } catch {
    await show(message, { body: `The gateway did not answer, so that may not have been done.\n${message.body}` });
  }
}

addEventListener("install", () => skipWaiting());
addEventListener("push", (event) => event.waitUntil(receive(event.data.json())));
addEventListener("notificationclick", (event) => {
  const message = event.notification.data, button = message.buttons[event.action];
  const page = message.attachment ? `v1/attachments/${message.attachment}` : "./";
  event.notification.close();
  event.waitUntil(button ? answer(message, button) : clients.openWindow(page));
});
