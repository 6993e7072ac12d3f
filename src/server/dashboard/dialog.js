// Asks before a decision, and sends it. One that is on its way cannot be taken back, so the dialog stays until it is answered.

import { find, revisionPath, sentence } from "./elements.js";
import { call, Failure } from "./server.js";

/** @typedef {import("./elements.js").Data} Data */

/** @type {Record<string, string>} */
const DEEDS = {
  "confirm-rollout": "Approve the start",
  "confirm-step": "Approve step",
  "confirm-promotion": "Approve the promotion",
  rollback: "Roll back",
  pause: "Pause",
  resume: "Resume",
  retry: "Retry",
};

const dialog = /** @type {HTMLDialogElement} */ (document.querySelector("dialog"));
/** The revision and the gate that were shown when it opened. @type {{data: Data, offer: Data, done: () => void} | undefined} */
let asked;
let isSending = false;

/** @param {Data} offer */
export function deed(offer) {
  return [DEEDS[offer.action], offer.step].filter(Boolean).join(" ");
}

/** @param {boolean} state */
function setSending(state) {
  isSending = find("confirm").disabled = find("cancel").disabled = find("reason").readOnly = state;
  find("sending").hidden = !state;
  dialog.setAttribute("closedby", state ? "none" : "closerequest");
}

/** @param {Data} data @param {Data} offer @param {() => void} done */
export function ask(data, offer, done) {
  if (isSending) {
    return;
  }
  asked = { data, offer, done };
  find("question").textContent = `${deed(offer)}?`;
  find("confirm").textContent = deed(offer);
  find("subject").textContent = `Revision ${data.revision.spec.number} of ${data.workload} in ${data.namespace}: ${data.images.join(", ")}`;
  find("blind").hidden = !(data.changes.isPartial && offer.action.startsWith("confirm"));
  [find("reason").value, find("refusal").textContent] = ["", ""];
  setSending(false);
  dialog.showModal();
}

/** Withdraws the question if the page no longer offers it. @param {Data | undefined} data */
export function review(data) {
  if (!asked || !dialog.open || isSending) {
    return;
  }
  const { offer, data: then } = asked;
  const isSame = (/** @type {Data} */ other) => other.action === offer.action && other.step === offer.step;
  if (data?.revision?.metadata.uid !== then.revision.metadata.uid || !data?.offers.some(isSame)) {
    find("confirm").disabled = true;
    find("refusal").textContent = `${data ? "This decision is no longer open" : "The revision can no longer be read"}. Cancel, and see the page for what has happened.`;
  }
}

export function dismiss() {
  if (!isSending) {
    dialog.close();
  }
}

async function send() {
  if (!asked || isSending) {
    return;
  }
  const { data, offer, done } = asked;
  const body = { uid: data.revision.metadata.uid, action: offer.action, step: offer.step, reason: find("reason").value };
  find("refusal").textContent = "";
  setSending(true);
  const failure = await call(`/api${revisionPath(data.namespace, data.revision.metadata)}`, { body }).then(() => undefined, (error) => error);
  setSending(false);
  if (failure) {
    const isRefused = failure instanceof Failure && failure.code >= 400 && failure.code < 500;
    find("refusal").textContent = sentence(failure.message) + (isRefused ? "" : " The decision may have been stored all the same. Sending it again does no harm.");
    find("reason").focus();
  } else {
    dialog.close();
    done();
  }
}

find("confirm").onclick = send;
find("cancel").onclick = dismiss;
find("reason").onkeydown = (event) => {
  if (event.key === "Enter" && !event.repeat && !event.isComposing) {
    event.preventDefault();
    find("confirm").click();
  }
};
// A browser that does not know closedby closes it on Escape, whatever a handler says.
dialog.onclose = () => isSending && dialog.showModal();
