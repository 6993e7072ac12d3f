// Builds elements, and brings the page up to date. Strings only ever become text nodes, so nothing from the cluster is read as markup.

/** @typedef {Record<string, any>} Data What the server sent. */
/** @typedef {Node | string | false | null | undefined} Child */

const SHAPES = ["svg", "rect", "line", "polyline", "circle", "text"];
/** @type {Record<string, string>} */
const TONES = { Succeeded: "good", Passed: "good", Failed: "bad", RollingBack: "bad", Superseded: "faint", Cancelled: "faint", Idle: "faint" };
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "short", timeStyle: "medium" });

/**
 * @param {string} tag
 * @param {Record<string, string | number | false>} attributes Those that are false are left out.
 * @param {...Child} children
 * @returns {Element}
 */
export function el(tag, attributes, ...children) {
  const node = SHAPES.includes(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  Object.entries(attributes).forEach(([name, value]) => value !== false && node.setAttribute(name, String(value)));
  children.forEach((child) => child && node.append(child));
  return node;
}

/** @param {string} id */
export function find(id) {
  return /** @type {HTMLInputElement} */ (document.getElementById(id));
}

/** @param {Node} node */
function identity(node) {
  return node instanceof Element ? `${node.nodeName} ${node.id} ${node.getAttribute("data-key")}` : node.nodeName;
}

/**
 * Gives `parent` these children, and keeps each node that it has already. So a click, the focus and a selection outlive a redraw.
 * Siblings that come and go need an `id` or a `data-key`. The others are paired in their order.
 * @param {Element} parent @param {Child[]} children
 */
export function patch(parent, children) {
  const wanted = children.flatMap((child) => (child ? [typeof child === "string" ? new Text(child) : child] : []));
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  parent.childNodes.forEach((node) => spare.get(identity(node))?.push(node) ?? spare.set(identity(node), [node]));
  const nodes = wanted.map((fresh) => adopt(spare.get(identity(fresh))?.shift(), fresh));
  [...spare.values()].flat().forEach((node) => node.remove());
  let place = parent.firstChild;
  for (const node of nodes) {
    // A move would take the focus away, so the others move around it.
    while (place && place !== node && node.contains(document.activeElement)) {
      place = place.nextSibling;
    }
    if (node === place) {
      place = place.nextSibling;
    } else {
      parent.insertBefore(node, place);
    }
  }
}

/** @param {Node | undefined} node @param {Node} fresh */
function adopt(node, fresh) {
  if (!node || node.isEqualNode(fresh)) {
    return node ?? fresh;
  }
  if (node instanceof Element && fresh instanceof Element) {
    node.getAttributeNames().forEach((name) => fresh.hasAttribute(name) || node.removeAttribute(name));
    [...fresh.attributes].forEach(({ name, value }) => node.getAttribute(name) === value || node.setAttribute(name, value));
    patch(node, [...fresh.childNodes]);
  } else {
    node.nodeValue = fresh.nodeValue;
  }
  return node;
}

/** @param {string} word @param {boolean} isWaiting */
export function badge(word, isWaiting) {
  return el("span", { class: `badge ${TONES[word] ?? (isWaiting ? "waiting" : "busy")}` }, word);
}

/** What a promotion left behind may be long gone. @param {Data} status */
export function summary({ phase, message }) {
  return phase === "Succeeded" ? `When it ended: ${message}` : message;
}

/** @param {string} at */
export function time(at) {
  return el("time", { datetime: at }, MOMENT.format(new Date(at)));
}

/** @param {string} id @param {string} title @param {...Child} content */
export function section(id, title, ...content) {
  return el("section", { id }, el("h2", {}, title), ...content);
}

/** A paragraph that may come and go. @param {string} key @param {string} tone @param {...Child} content */
export function remark(key, tone, ...content) {
  return el("p", { "data-key": key, class: tone }, ...content);
}

/** The server's messages start in lower case, as a command's errors do. @param {string} message */
export function sentence(message) {
  return message.replace(/^(there|this|the|open|no|cannot|only|another|you) /, (word) => word[0].toUpperCase() + word.slice(1)).replace(/[^.]$/, "$&.");
}

/** @param {Data} place */
export function workloadPath({ namespace, plural, name }) {
  return `/workloads/${namespace}/${plural}/${name}`;
}

/** @param {string} namespace @param {Data} revision */
export function revisionPath(namespace, { name }) {
  return `/revisions/${namespace}/${name}`;
}

/** @param {...Child} places What comes after the first page. */
export function trail(...places) {
  return el("nav", { class: "trail", "aria-label": "Where you are" }, el("a", { href: "/" }, "Workloads"), ...places.flatMap((place) => [" / ", place]));
}
