// One revision: what it changes, where it stands, and what the visitor may decide.

import { deed } from "./dialog.js";
import { badge, el, remark, revisionPath, section, sentence, summary, time, trail, workloadPath } from "./elements.js";
import { evidence } from "./evidence.js";

/** @typedef {import("./elements.js").Data} Data */

/** @type {Record<string, string>} */
const MARKS = { done: "✓", current: "▶", stopped: "✕", ahead: "○", skipped: "–" };
/** @type {Record<string, string>} */
const STAGE_TONES = { done: "good", current: "busy", stopped: "bad" };
/** @type {Record<string, string>} */
const LINE_TONES = { "+": "good", "-": "bad", "@": "faint" };

/** @param {Data} offer */
function button(offer) {
  const kind = offer.action.startsWith("confirm") ? "primary" : offer.action === "rollback" ? "danger" : "";
  // With its step in the key, a press that began on one gate's button cannot end on the next one's.
  return el("button", { id: offer.action, class: kind, "data-key": offer.step ?? false }, deed(offer));
}

/** @param {Data} data */
function neighbours(data) {
  const { namespace, older, newer } = data;
  return el(
    "div",
    { class: "split" },
    trail(el("a", { id: "workload", href: workloadPath(data) }, data.workload)),
    el(
      "nav",
      { class: "trail neighbours", "aria-label": "Other revisions" },
      older && el("a", { id: "older", href: revisionPath(namespace, older) }, `← Revision ${older.number}`),
      newer && el("a", { id: "newer", href: revisionPath(namespace, newer) }, `Revision ${newer.number} →`),
    ),
  );
}

/** The buttons stand above all that changes its height, so that they never move under the pointer. @param {Data} data */
function heading({ revision: { metadata, spec, status }, workload, offers, barred, next, isWaiting, isRevived, standing, deadline, hooks }) {
  const others = spec.alsoChangedBy?.length ? `, with changes by ${spec.alsoChangedBy.join(", ")}` : "";
  const release = spec.release ? `, release ${spec.release}` : "";
  const holding = hooks.filter((/** @type {Data} */ hook) => hook.holds);
  return el(
    "section",
    { id: "heading" },
    el("h1", {}, `${workload}, revision ${spec.number}`),
    el("p", { class: "faint" }, `In ${metadata.namespace}, requested by ${spec.requestedBy}${others}${release}, `, time(metadata.creationTimestamp)),
    offers.length > 0 && el("div", { class: "buttons" }, ...offers.map(button)),
    el("p", { class: "state" }, badge(status?.phase ?? "Pending", isWaiting), " ", el("span", { id: "message" }, status ? summary(status) : "The revision has just been made")),
    standing && remark("standing", "", standing),
    isRevived && remark("revived", "busy", "A new attempt is about to start."),
    deadline && remark("deadline", "waiting", "It is rolled back unless it is approved by ", time(deadline), "."),
    ...holding.map((/** @type {Data} */ { name, message }) => remark(`hook ${name}`, "waiting", `Hook ${name} must agree before this gate opens${message ? `: ${message}` : "."}`)),
    ...(status?.warnings ?? []).map((/** @type {string} */ warning) => remark(warning, "waiting", `Warning: ${warning}`)),
    barred && remark("barred", "waiting", status?.waitingFor ? `No approval from you: ${barred}` : sentence(barred)),
    next && remark("next", "faint", "Next: ", el("code", {}, next)),
  );
}

/** @param {Data} part */
function change({ title, hunks, note }) {
  const lines = hunks.replace(/\n$/, "").split("\n");
  const line = (/** @type {string} */ text, /** @type {number} */ index) =>
    text[0] === "@" ? index > 0 && el("span", { class: "faint" }, "⋯") : el("span", { class: LINE_TONES[text[0]] ?? false }, text);
  return el("div", { "data-key": title }, el("h3", {}, title), hunks && el("pre", {}, ...lines.map(line)), note && el("p", { class: "waiting" }, note));
}

/** @param {Data} stage */
function step({ name, detail, state }) {
  const mark = el("span", { class: STAGE_TONES[state] ?? state, role: "img", "aria-label": state }, MARKS[state]);
  return el("li", { class: `stage ${state}` }, mark, el("span", {}, name), el("small", {}, detail));
}

/** @param {Data} line */
function entry({ at, message, times }) {
  return el("li", { class: "entry", "data-key": `${at} ${message}` }, time(at), el("span", {}, message, times > 1 && ` (${times} times)`));
}

/** @param {Data} data */
export function revision(data) {
  const left = [section("changes", "What changes", ...data.changes.parts.map(change)), data.stages.length > 0 && section("steps", "Steps", el("ol", {}, ...data.stages.map(step)))];
  return [
    neighbours(data),
    heading(data),
    el("div", { id: "columns" }, el("div", {}, ...left), el("div", {}, ...(data.revision.status ? evidence(data) : []))),
    section("timeline", "Timeline", el("ol", {}, ...data.timeline.map(entry))),
  ];
}
