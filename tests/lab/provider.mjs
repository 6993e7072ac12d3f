// The npm package oidc-provider, with a form that needs no password, and controls that make it misbehave.
// Beside it, a proxy adds TLS to the dashboard and takes turns between its replicas, as an Ingress does.

import { generateKeyPairSync, randomUUID, sign } from "node:crypto";
import http from "node:http";
import https from "node:https";
import { json } from "node:stream/consumers";
import Provider from "oidc-provider";

/** @typedef {Record<string, unknown>} Claims */
/** @typedef {{claims?: Claims, header?: Claims, signer?: "rsa" | "curve" | "stranger"}} Recipe */

/** @type {{issuer: string, host: string, front: string, replicas: string[], cert: string, key: string, secret: string}} */
const settings = JSON.parse(process.argv[2]);
const tls = { cert: settings.cert, key: settings.key };
const state = {
  /** @type {Record<string, Claims>} */
  accounts: {},
  /** How ID tokens are changed on their way out. @type {Recipe | "replay" | null} */
  tamper: null,
  /** The paths that start with this get no answer. @type {string | null} */
  down: null,
  keyFetches: 0,
  lastToken: "",
  lastCallback: "",
};

function newKeys() {
  const rsa = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey;
  return { id: randomUUID(), rsa, curve: generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey };
}

const stranger = newKeys().rsa;
let keys = newKeys();

/** @param {Recipe} recipe @param {Claims} [base] */
function mint({ claims, header, signer = "rsa" }, base) {
  const [alg, kid] = signer === "curve" ? ["ES256", `${keys.id}-curve`] : ["RS256", keys.id];
  const usual = { iss: settings.issuer, exp: Math.floor(Date.now() / 1000) + 600 };
  const parts = [{ alg, kid, ...header }, { ...usual, ...base, ...claims }];
  const text = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  const key = signer === "stranger" ? stranger : keys[signer];
  return `${text}.${sign("sha256", Buffer.from(text), { key, dsaEncoding: "ieee-p1363" }).toString("base64url")}`;
}

/** @param {string} token */
function tampered(token) {
  if (state.tamper === "replay") return state.lastToken;
  if (state.tamper) return mint(state.tamper, JSON.parse(Buffer.from(token.split(".")[1], "base64url").toString()));
  state.lastToken = token;
  return token;
}

function newProvider() {
  const provider = new Provider(settings.issuer, {
    clients: [{ client_id: "rollgate", client_secret: settings.secret, redirect_uris: [`https://${settings.front}:9443/auth/callback`] }],
    jwks: { keys: [{ ...keys.rsa.export({ format: "jwk" }), kid: keys.id }, { ...keys.curve.export({ format: "jwk" }), kid: `${keys.id}-curve` }] },
    cookies: { keys: [settings.secret] },
    claims: { email: ["email", "email_verified"], profile: ["groups", "team"] },
    conformIdTokenClaims: false,
    features: { devInteractions: { enabled: false } },
    pkce: { required: () => true },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ ...state.accounts[sub], sub }) }),
  });
  provider.use(async (context, next) => {
    if (context.path.startsWith("/interaction/")) {
      const accountId = context.query.login;
      if (typeof accountId !== "string") {
        context.body = '<!doctype html><form>Who are you? <input id="login" name="login"></form>';
        return;
      }
      const grant = new provider.Grant({ accountId, clientId: "rollgate" });
      grant.addOIDCScope("openid email profile");
      const result = accountId in state.accounts
        ? { login: { accountId }, consent: { grantId: await grant.save() } }
        : { error: "access_denied", error_description: accountId };
      context.redirect(await provider.interactionResult(context.req, context.res, result));
      return;
    }
    await next();
    const body = /** @type {{id_token?: string} | undefined} */ (context.body);
    if (body?.id_token) body.id_token = tampered(body.id_token);
  });
  return provider.callback();
}

let provide = newProvider();
https.createServer(tls, (request, response) => {
  if (state.down !== null && request.url?.startsWith(state.down)) return request.socket.destroy();
  if (request.url === "/jwks") state.keyFetches += 1;
  return provide(request, response);
}).listen(9443, settings.host);

let turn = 0;
https.createServer(tls, (request, response) => {
  const { method, url: path, headers } = request;
  if (path?.startsWith("/auth/callback")) state.lastCallback = path;
  const host = settings.replicas[turn++ % settings.replicas.length];
  const onward = http.request({ host, port: 8081, method, path, headers, agent: false }, (reply) => {
    reply.pipe(response.writeHead(reply.statusCode ?? 502, reply.headers)).on("close", () => reply.destroy());
  });
  request.pipe(onward.on("error", () => response.destroy()));
}).listen(9443, settings.front);

http.createServer(async (request, response) => {
  const order = /** @type {Claims} */ (await json(request));
  if (request.url === "/rotate") {
    keys = newKeys();
    provide = newProvider();
  }
  response.end(request.url === "/mint" ? mint(order) : JSON.stringify(Object.assign(state, order)));
}).listen(9080, settings.host);
