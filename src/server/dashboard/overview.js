// The first page: the gated workloads, with those that need someone on top. Its filters are in its address.

import { badge, el, remark, revisionPath, section, sentence, time, workloadPath } from "./elements.js";

/** @typedef {import("./elements.js").Data} Data */

const GROUPS = { mine: "Waiting for you", stuck: "Needs someone", running: "Under way", idle: "Idle" };

/** @param {number} number */
function counted(number) {
  return number.toLocaleString("en");
}

/** The address with these filters changed. It starts at the first page again. @param {Record<string, string>} changes */
export function filtered(changes) {
  const filters = Object.entries({ ...Object.fromEntries(new URLSearchParams(location.search)), page: "", ...changes });
  return `/?${new URLSearchParams(filters.filter(([, value]) => value))}`.replace(/\?$/, "");
}

/** @param {string[]} namespaces @param {Record<string, number>} [counts] */
function filters(namespaces, counts) {
  const chosen = new URLSearchParams(location.search);
  const field = (/** @type {string} */ id, /** @type {string} */ label, /** @type {string} */ placeholder) =>
    el("input", { id, type: "search", "aria-label": label, placeholder, value: chosen.get(id) ?? "", autocomplete: "off", autocapitalize: "off", list: id === "namespace" && "namespaces" });
  const chip = (/** @type {string[]} */ [group, title]) => {
    const count = group ? (counts?.[group] ?? 0) : Object.values(counts ?? {}).reduce((sum, it) => sum + it, 0);
    return el("a", { id: `show-${group || "all"}`, href: filtered({ group }), "aria-current": (chosen.get("group") ?? "") === group && "true" }, `${title} `, el("small", {}, counted(count)));
  };
  return el(
    "div",
    { id: "filters", role: "search" },
    field("search", "Search", "Search by name, image, plan or person"),
    field("namespace", "Namespace", "All namespaces"),
    el("datalist", { id: "namespaces" }, ...namespaces.map((value) => el("option", { value }))),
    counts && el("nav", { class: "chips", "aria-label": "State" }, ...[["", "All"], ...Object.entries(GROUPS)].map(chip)),
  );
}

/** @param {Data} item */
function row(item) {
  const { namespace, workload, revision, requestedBy } = item;
  const title = el(
    "span",
    {},
    el("a", { id: `${namespace}/${workload}`, href: workloadPath(item) }, el("strong", {}, workload)),
    ` in ${namespace}`,
    revision && ", ",
    revision && el("a", { id: `${namespace}/${revision.name}`, href: revisionPath(namespace, revision) }, `revision ${revision.number}`),
  );
  return el(
    "li",
    { class: "row", "data-key": `${namespace}/${workload}` },
    title,
    badge(item.phase ?? "Idle", item.group !== "running"),
    item.message && remark("message", "", item.message),
    el("p", { class: "faint" }, item.images, requestedBy ? ` by ${requestedBy}, ` : item.plan && `, plan ${item.plan}`, requestedBy && time(item.requestedAt)),
  );
}

/** @param {Data} data */
function pager({ rows, first, matches, page, pages }) {
  const link = (/** @type {string} */ id, /** @type {number} */ to, /** @type {string} */ text) => to >= 1 && to <= pages && el("a", { id, href: filtered({ page: String(to) }) }, text);
  return el(
    "nav",
    { id: "pager", class: "trail neighbours", "aria-label": "Pages" },
    link("previous-page", page - 1, "← Previous"),
    el("span", {}, `${counted(first)} to ${counted(first + rows.length - 1)} of ${counted(matches)}`),
    link("next-page", page + 1, "Next →"),
  );
}

/** @param {Data} data */
export function overview(data) {
  const { rows, gated, namespaces, counts, notes, pages } = data;
  const group = (/** @type {string[]} */ [name, title]) => {
    const found = rows.filter((/** @type {Data} */ item) => item.group === name);
    if (found.length) {
      return section(name, title, el("ul", {}, ...found.map(row)));
    }
    return name === "mine" && !location.search && section(name, title, el("p", { class: "faint" }, "Nothing needs your approval."));
  };
  const empty = gated ? ["No workload matches. ", el("a", { href: "/" }, "Show all")] : [notes.length ? "No gated workload is in sight, but see the note below. Gate one with " : "No workload is gated here. Gate one with ", el("code", {}, "kubectl label deploy/NAME rollgate.dev/plan=PLAN")];
  return [
    el("h1", { class: "unseen" }, "Workloads"),
    filters(namespaces, counts),
    ...Object.entries(GROUPS).map(group),
    rows.length === 0 && el("section", { id: "empty" }, el("p", {}, ...empty)),
    pages > 1 && pager(data),
    ...notes.map((/** @type {string} */ note) => remark(note, "faint", note)),
  ];
}

/** The fields stay, since another namespace may be the cure. @param {string} message */
export function refusedOverview(message) {
  return [el("h1", { class: "unseen" }, "Workloads"), filters([]), section("refused", "Nothing to show", el("p", {}, sentence(message)))];
}
