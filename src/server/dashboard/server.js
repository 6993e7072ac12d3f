// Calls the server. On a person's own machine a token proves who asks, and in the cluster a cookie.

/** @typedef {import("./elements.js").Data} Data */

const READING = 20000;
const DECIDING = 60000;

export class Failure extends Error {
  /** @param {number} code It is 0 if no answer came. @param {string} message @param {boolean} [offersSignIn] */
  constructor(code, message, offersSignIn = false) {
    super(message);
    this.code = code;
    this.offersSignIn = offersSignIn;
  }
}

/** All tabs share it. Other ports cannot read it, and it is void once the command has ended. @param {string} token */
export function keepToken(token) {
  if (location.protocol === "http:" && ["127.0.0.1", "localhost"].includes(location.hostname)) {
    localStorage.setItem("token", token);
  }
}

/** With a body it is a POST. @param {string} path @param {{body?: Data, signal?: AbortSignal}} [options] @returns {Promise<any>} */
export async function call(path, { body, signal } = {}) {
  const token = localStorage.getItem("token");
  const headers = { ...(token && { Authorization: `Bearer ${token}` }), ...(body && { "Content-Type": "application/json" }) };
  const signals = [AbortSignal.timeout(body ? DECIDING : READING), ...(signal ? [signal] : [])];
  const lost = () => {
    const cure = token ? "If rollgate dashboard has stopped, run it again and open its new link." : "Check your network.";
    throw new Failure(0, `The dashboard does not answer. ${cure}`);
  };
  const response = await fetch(path, { headers, method: body ? "POST" : "GET", body: JSON.stringify(body), signal: AbortSignal.any(signals) }).catch(lost);
  const text = await response.text().catch(lost);
  const answer = response.headers.get("Content-Type")?.startsWith("application/json") ? JSON.parse(text) : undefined;
  if (response.ok && (answer !== undefined || body)) {
    return answer;
  }
  if (response.status === 401 && !token && !response.headers.get("WWW-Authenticate")?.includes('realm="link"')) {
    throw new Failure(401, "Your session has ended.", true);
  }
  // What a proxy answers says nothing about the cluster.
  throw answer?.error?.message ? new Failure(response.status, answer.error.message) : new Failure(0, `The dashboard does not answer; a proxy gave status ${response.status}.`);
}
