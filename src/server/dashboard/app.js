// Loads the page that the address names, and keeps it current.
// It asks at intervals and holds no connection open, because a browser has only six for all its tabs.

import { ask, dismiss, review } from "./dialog.js";
import { el, find, patch, revisionPath, section, sentence, trail, workloadPath } from "./elements.js";
import { filtered, overview, refusedOverview } from "./overview.js";
import { revision } from "./revision.js";
import { call, Failure, keepToken } from "./server.js";
import { workload } from "./workload.js";

/** @typedef {import("./elements.js").Data} Data */

const [PAUSE, LIST_PAUSE, HIDDEN_PAUSE] = [1000, 2000, 15000];
/** A pulse does not tell of everything, and a chart's time runs on. */
const REREAD = 5000;
const TYPING = 150;

const main = find("main");
const pause = (/** @type {number} */ millis) => new Promise((resolve) => setTimeout(resolve, millis));
const isOverview = () => location.pathname === "/";
/** @type {Data | undefined} */
let shown;
/** The uid of the revision that was retried here. The page goes on to its successor. @type {string | undefined} */
let retried;
/** Where to scroll once the page is drawn. @type {number | undefined} */
let scrollGoal;
let following = new AbortController();

/** @param {AbortSignal} signal */
async function load(signal) {
  if (isOverview()) {
    return call(`/api/workloads${location.search}`, { signal });
  }
  const [, path, hash] = location.pathname.match(/^(\/workloads(?:\/[^/]+){3})\/changes\/([^/]+)$/) ?? [];
  if (hash) {
    return call(`/api${path}?change=${hash}`, { signal });
  }
  const known = shown?.changes && !shown.changes.mayGrow ? shown : undefined;
  const data = await call(`/api${location.pathname}${known ? `?known=${known.revision.metadata.uid}` : ""}`, { signal });
  return { ...data, changes: data.changes ?? known?.changes };
}

/** @param {Data} data */
function draw(data) {
  const successor = data.change?.revision ? { name: data.change.revision } : data.revision?.metadata.uid === retried && data.newer;
  if (successor) {
    return go(revisionPath(data.namespace, successor), !data.change);
  }
  shown = data;
  patch(main, data.rows ? overview(data) : data.revision ? revision(data) : workload(data));
  review(data);
  document.title = data.rows ? `${data.mine ? `(${data.mine}) ` : ""}Rollgate` : `${data.workload} · Rollgate`;
  patch(find("news"), [data.rows ? `${data.mine} waiting for you` : find("message").textContent]);
  if (scrollGoal !== undefined) {
    scrollTo(0, scrollGoal);
    scrollGoal = undefined;
  }
}

/** @param {...import("./elements.js").Child} content With none, the banner goes away. */
function warn(...content) {
  patch(find("problem"), content);
  find("problem").hidden = content.length === 0;
}

/** What is gone or forbidden leaves the page, with its buttons. What is only out of reach stays, under a banner. @param {unknown} error */
function explain(error) {
  if (!(error instanceof Failure)) {
    reportError(error);
    return warn("This page has failed to draw, and is out of date. Reload it.");
  }
  if (![400, 401, 403, 404].includes(error.code)) {
    return warn(`${shown ? "This page is out of date. " : ""}${sentence(error.message)} It keeps trying.`);
  }
  const back = find("workload")?.cloneNode(true);
  shown = undefined;
  review(shown);
  warn();
  if (error.offersSignIn) {
    const next = encodeURIComponent(location.pathname + location.search);
    patch(main, [section("refused", "Your session has ended", el("p", {}, el("a", { id: "sign-in", href: `/auth/sign-in?next=${next}` }, "Sign in again")))]);
  } else if (isOverview() && error.code !== 401) {
    patch(main, refusedOverview(error.message));
  } else {
    patch(main, [back ? trail(back) : trail(), section("refused", "Nothing to show", el("p", {}, sentence(error.message)))]);
  }
}

/** @param {AbortSignal} signal */
async function greet(signal) {
  const { user, isHosted } = await call("/api/visitor", { signal });
  find("user").textContent = user;
  if (isHosted) {
    patch(find("session"), [el("button", { id: "sign-out" }, "Sign out")]);
  }
}

/** Ends whatever was being loaded, and follows the address from now on. @param {number} [delay] */
async function follow(delay = 0) {
  following.abort();
  const { signal } = (following = new AbortController());
  let [lastPulse, loadedAt] = ["", -Infinity];
  for (await pause(delay); !signal.aborted; await pause(document.hidden ? HIDDEN_PAUSE : isOverview() ? LIST_PAUSE : PAUSE)) {
    try {
      if (!find("user").textContent) {
        await greet(signal);
      }
      const pulse = shown?.plural && (await call(`/api${workloadPath(shown)}/pulse`, { signal }));
      if (!pulse || pulse !== lastPulse || performance.now() - loadedAt > REREAD) {
        const data = await load(signal);
        signal.throwIfAborted();
        [lastPulse, loadedAt] = [pulse, performance.now()];
        draw(data);
      }
      warn();
    } catch (error) {
      if (!signal.aborted) {
        explain(error);
      }
    }
  }
}

function arrive() {
  const [, token] = location.hash.match(/^#token=(\w+)$/) ?? [];
  const [, old] = location.hash.match(/^#(\/[\w.-]+\/[\w.-]+)$/) ?? [];
  if (token) {
    keepToken(token);
    find("user").textContent = "";
  }
  if (location.hash) {
    history.replaceState(null, "", old ? `/revisions${old}` : location.pathname + location.search);
  }
  dismiss();
  // From one filter to another, the fields and the focus stay.
  if (isOverview() && find("filters")) {
    ["search", "namespace"].forEach((id) => (find(id).value = new URLSearchParams(location.search).get(id) ?? ""));
  } else {
    main.replaceChildren(el("p", { id: "loading", class: "faint" }, "Loading…"));
    main.focus({ preventScroll: true });
  }
  [shown, retried, scrollGoal] = [undefined, undefined, history.state?.scroll ?? 0];
  follow();
}

/** @param {string} path @param {boolean} isNewEntry */
function go(path, isNewEntry) {
  history.replaceState({ scroll: scrollY }, "");
  history[isNewEntry ? "pushState" : "replaceState"](null, "", path);
  arrive();
}

function signOut() {
  const leave = () => location.assign("/auth/signed-out");
  following.abort();
  call("/auth/sign-out", { body: {} }).then(leave, (error) => {
    if (error.code === 401) {
      return leave();
    }
    warn(`You are still signed in. ${sentence(error.message)}`);
    follow(HIDDEN_PAUSE);
  });
}

/** @param {MouseEvent} event */
function click(event) {
  const target = event.target instanceof Element ? event.target.closest("a, button") : null;
  const [data, offer] = [shown, shown?.offers?.find((/** @type {Data} */ it) => it.action === target?.id)];
  const href = target?.getAttribute("href") ?? "";
  if (data && offer) {
    ask(data, offer, () => {
      retried = offer.action === "retry" ? data.revision.metadata.uid : undefined;
      follow();
    });
  } else if (target?.id === "sign-out") {
    signOut();
  } else if (/^\/($|\?|revisions\/|workloads\/)/.test(href) && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
    event.preventDefault();
    go(href, true);
  }
}

/** A search follows the keys. A namespace counts once it is entered, since half a name is another namespace. @param {Event} event */
function filter({ type, target }) {
  if (target instanceof HTMLInputElement && (type === "input" ? target.id === "search" || !target.value : target.id === "namespace")) {
    history.replaceState(null, "", filtered({ [target.id]: target.value.trim() }));
    follow(TYPING);
  }
}

history.scrollRestoration = "manual";
addEventListener("click", click);
addEventListener("popstate", arrive);
main.addEventListener("input", filter);
main.addEventListener("change", filter);
document.addEventListener("visibilitychange", () => document.hidden || follow());
arrive();
