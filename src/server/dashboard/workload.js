// One workload, and its revisions.

import { badge, el, remark, revisionPath, section, sentence, summary, time, trail } from "./elements.js";

/** @typedef {import("./elements.js").Data} Data */

const DUE = "Your change is held. Its revision opens here as soon as it exists.";
const MISSED =
  "No revision has exactly the template that this link names. A newer change may have replaced it, Rollgate may have added gated configuration to it, " +
  "or its revision may have been pruned. The newest revision is on top.";

/** @param {string} namespace @param {Data} revision */
function row(namespace, revision) {
  return el(
    "li",
    { class: "row", "data-key": revision.name },
    el("a", { id: `${namespace}/${revision.name}`, href: revisionPath(namespace, revision) }, el("strong", {}, `Revision ${revision.number}`)),
    badge(revision.phase, revision.isWaiting),
    el("p", {}, summary(revision)),
    el("p", { class: "faint" }, `${revision.images} by ${revision.requestedBy}, `, time(revision.created)),
  );
}

/** @param {Data} data */
export function workload({ namespace, workload, standing, plan, pods, images, isHeld, troubles, change, revisions }) {
  const facts = [`In ${namespace}`, plan, pods && `${pods.available} of ${pods.wanted} pods available`];
  const rows = revisions.map((/** @type {Data} */ revision) => row(namespace, revision));
  return [
    trail(workload),
    el(
      "section",
      { id: "heading" },
      el("h1", {}, workload),
      el("p", { class: "faint" }, facts.filter(Boolean).join(", ")),
      change && remark("change", "waiting", change.isDue ? DUE : MISSED),
      el("p", { id: "message" }, sentence(standing)),
      images && remark("images", "faint", `${isHeld ? "The held template has" : "It runs"} ${images}`),
      ...troubles.map((/** @type {string} */ trouble) => remark(trouble, "bad", trouble)),
    ),
    section(
      "revisions",
      "Revisions",
      el("ul", {}, ...rows),
      el("p", { class: "faint" }, rows.length ? "The plan's historyLimit says how many are kept." : "A revision appears when the template of a gated workload changes."),
    ),
  ];
}
