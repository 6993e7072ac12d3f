// How a rollout fares: its traffic and pods, its checks and its hooks.

import { bar, chart } from "./charts.js";
import { badge, el, remark, section } from "./elements.js";

/** @typedef {import("./elements.js").Data} Data */
/** @typedef {{from: number, until: number}} Period */

const MOST_NODES = 100;
/** @type {Record<string, string>} */
const RESULTS = { NoData: "No data" };

/** @param {Data} data @param {Period} period */
function traffic({ revision: { status }, isFinished, hasTraffic }, period) {
  const weights = [...status.timeline, { at: status.clock.updatedAt, weight: status.weight }].map(({ at, weight }) => ({ at: Date.parse(at), value: weight ?? 0 }));
  const pods = (/** @type {string} */ side) => status[side] && `${side} ${status[side].availableReplicas} of ${status[side].replicas}`;
  /** @type {string[]} */
  const nodes = status.nodes?.names ?? [];
  const more = nodes.length > MOST_NODES ? `, and ${nodes.length - MOST_NODES} more` : "";
  const content = [
    hasTraffic && !isFinished && bar(status.weight),
    !isFinished && remark("pods", "faint", `Available pods: ${["canary", "stable", "baseline"].map(pods).filter(Boolean).join(", ")}`),
    nodes.length > 0 && remark("nodes", "", `Canary nodes: ${nodes.slice(0, MOST_NODES).join(", ")}${more}`),
    hasTraffic && chart("The new pods' share of the requests", weights, { ...period, unit: "%", isWeight: true }),
  ];
  const title = !hasTraffic ? "Pods" : isFinished ? "Traffic while it ran" : `Traffic: ${status.weight}% on the new pods`;
  return content.some(Boolean) && section("traffic", title, ...content);
}

/** @param {Data} check @param {Period} period */
function judged({ name, result, message, onlyReports, charts }, period) {
  const drawn = (/** @type {Data} */ { title, points, unit, min, max }) =>
    chart(title, points.map((/** @type {Data} */ point) => ({ ...point, at: Date.parse(point.at) })), { ...period, unit, min, max });
  const verdict = onlyReports ? el("span", { class: "badge faint" }, "Only reports") : badge(RESULTS[result] ?? result, true);
  return el(
    "div",
    { id: `check-${name}`, class: onlyReports && "report" },
    el("h3", {}, `${name} `, verdict),
    el("p", { class: "faint" }, message, onlyReports && ". This check neither halts the rollout nor rolls it back."),
    ...charts.map(drawn),
  );
}

/** The address comes from whoever ran the test. @param {unknown} url */
function report(url) {
  return typeof url === "string" && /^https?:\/\//i.test(url) && el("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, "Open its report");
}

/** @param {Data} hook */
function called({ name, type, agreed, message, url, holds, isRunning }) {
  const isSilent = typeof agreed !== "boolean";
  // A yes from a rollback hook ends the rollout, so its no is no fault.
  const answer = type === "rollback" ? (agreed ? ["Rolls back", "bad"] : ["Quiet", "faint"]) : agreed ? ["Agreed", "good"] : ["Refused", "bad"];
  const [word, tone] = holds ? ["Holds the gate", "waiting"] : isRunning ? ["Running", "busy"] : isSilent ? ["No answer yet", "faint"] : answer;
  return el(
    "div",
    { id: `hook-${name}` },
    el("h3", {}, `${name} `, el("span", { class: `badge ${tone}` }, word)),
    el("p", { class: "faint" }, [type, message].filter(Boolean).join(": "), " ", report(url)),
  );
}

/** @param {Data} data */
export function evidence(data) {
  const { revision: { metadata, status }, isFinished, checks, hooks } = data;
  const period = { from: Date.parse(metadata.creationTimestamp), until: Math.max(Date.parse(status.clock.updatedAt), isFinished ? 0 : Date.now()) };
  return [
    traffic(data, period),
    checks.length > 0 && section("checks", "Checks", ...checks.map((/** @type {Data} */ check) => judged(check, period))),
    hooks.length > 0 && section("hooks", "Hooks", ...hooks.map(called)),
  ];
}
