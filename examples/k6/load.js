// Loads TARGET, and posts to CALLBACK_URL whether the thresholds held.
import http from "k6/http";

export const options = {
  scenarios: {
    steady: { executor: "constant-arrival-rate", rate: 20, duration: __ENV.DURATION || "1m", preAllocatedVUs: 10 },
  },
  // The count keeps a run that sent nothing from passing.
  thresholds: { http_reqs: ["count>0"], http_req_failed: ["rate<0.01"], http_req_duration: ["p(95)<2000"] },
};

export default function () {
  http.get(__ENV.TARGET);
}

export function handleSummary(summary) {
  const broken = Object.entries(summary.metrics).flatMap(([metric, { thresholds }]) =>
    Object.entries(thresholds || {}).filter(([, { ok }]) => !ok).map(([limit]) => `${metric} ${limit}`),
  );
  const sent = summary.metrics.http_reqs?.values.count || 0;
  const verdict = broken.length > 0 || sent === 0
    ? { result: "fail", message: `${sent} requests broke ${broken.join(", ")}` }
    : { result: "pass", message: `${sent} requests met every threshold` };
  const reply = http.post(__ENV.CALLBACK_URL, JSON.stringify(verdict));
  return { stdout: `${verdict.message}; Rollgate answered ${reply.status}\n` };
}
