// Charts over time, and the numbers on them.

import { el } from "./elements.js";

/** @typedef {{at: number, value: number, state?: string}} Point */
/** @typedef {{from: number, until: number, unit: string, min?: number | null, max?: number | null, isWeight?: boolean}} Scale */

const [WIDTH, HEIGHT, TOP, BOTTOM, LETTER] = [420, 120, 9, 22, 8];
const [LEAST_DIGITS, MOST_DIGITS] = [5, 17];

/**
 * With as many digits as it takes to tell it from each of `others`, so that a value never looks like its limit, or like 100%.
 * @param {number} value @param {string} unit @param {number[]} [others]
 */
export function amount(value, unit, others = []) {
  const marks = [...others, ...(unit === "%" ? [100] : [])].filter((other) => other !== value);
  const notation = Math.abs(value) >= 1e5 ? "compact" : "standard";
  let [text, isConfused] = ["", true];
  for (let digits = LEAST_DIGITS; isConfused && digits <= MOST_DIGITS; digits += 1) {
    const { format } = new Intl.NumberFormat("en", { notation, maximumSignificantDigits: digits });
    text = format(value);
    isConfused = marks.map(format).includes(text);
  }
  return text + (unit.length > 1 ? ` ${unit}` : unit);
}

/** @param {number} percent */
export function bar(percent) {
  const label = `${percent}% of the traffic is on the canary`;
  return el("svg", { class: "bar", role: "img", "aria-label": label }, el("rect", { width: `${percent}%`, height: "100%" }));
}

/** @param {string} title @param {Point[]} points @param {Scale} scale */
export function chart(title, points, { from, until, unit, min, max, isWeight }) {
  const limits = [min, max].filter((limit) => typeof limit === "number");
  const values = isWeight ? [0, 100] : [...points.map((point) => point.value), ...limits];
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const shown = (/** @type {number} */ value) => amount(value, unit, [low, high, ...limits]);
  const bounds = [typeof min === "number" && `at least ${amount(min, unit, values)}`, typeof max === "number" && `at most ${amount(max, unit, values)}`].filter(Boolean);
  const caption = isWeight ? title : `${title}: ${shown(points[points.length - 1].value)}${bounds.length ? ` (${bounds.join(", ")})` : ""}`;
  const left = 8 + LETTER * Math.max(6, shown(low).length, shown(high).length);
  const x = (/** @type {number} */ at) => left + ((WIDTH - left - 6) * (at - from)) / Math.max(until - from, 1);
  const y = (/** @type {number} */ value) => TOP + (HEIGHT - TOP - BOTTOM) * (high === low ? 0.5 : (high - value) / (high - low));
  const level = (/** @type {number} */ value, /** @type {string} */ kind) => el("line", { class: kind, x1: left, x2: WIDTH, y1: y(value), y2: y(value) });
  // A weight holds until the next one is set.
  const corners = isWeight ? points.flatMap((point, index) => [point, { ...point, at: points[index + 1]?.at ?? until }]) : points;
  const drawing = el(
    "svg",
    { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${title}, over time` },
    ...[...new Set([low, high])].flatMap((value) => [level(value, "axis"), el("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, shown(value))]),
    ...limits.map((limit) => level(limit, "limit")),
    el("polyline", { points: corners.map((point) => `${x(point.at)},${y(point.value)}`).join(" ") }),
    ...points.map(({ at, value, state }) => state && el("circle", { class: state, cx: x(at), cy: y(value), r: 3 })),
    el("text", { x: left, y: HEIGHT - 3 }, new Date(from).toLocaleTimeString()),
    el("text", { x: WIDTH, y: HEIGHT - 3, "text-anchor": "end" }, new Date(until).toLocaleTimeString()),
  );
  return el("figure", { "data-key": title, class: points.some((point) => point.state === "void") && "void" }, el("figcaption", {}, caption), drawing);
}
