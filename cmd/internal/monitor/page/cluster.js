// Draws all that one cluster of a fleet has reported.

import { badge, count, element, labelTones, printable, short, time } from "./page.js";

// stateTones lists the states worst first.
export const stateTones = {
  failed: "bad", unhealthy: "bad", silent: "wait", paused: "wait", unknown: "wait",
  applying: "busy", waiting: "rest", done: "good", skipped: "rest",
};
const healthTones = { Healthy: "good", Progressing: "busy", Failed: "bad", RolledBack: "bad" };

// stateOf is a cluster's progress on the newest commit, unless that would hide trouble on the commit that it runs.
export function stateOf({ progress, health }) {
  if (!["waiting", "done", "skipped"].includes(progress)) return progress;
  return { Failed: "unhealthy", RolledBack: "unhealthy", Silent: "silent" }[health] ?? progress;
}

function facts(c) {
  const lags = c.newest && c.newest !== c.commit && c.health !== "Unknown";
  const newest = () => element("code", "", short(c.newest));
  const pairs = Object.entries({
    "Health": [badge(c.health, healthTones[c.health] ?? "wait")],
    "First error": c.firstError && [c.firstError],
    "Commit": c.commit && [element("code", "", short(c.commit)), ...(c.taken ? [", taken ", time(c.taken)] : [])],
    "Behind": lags && [c.behind ? `${count(c.behind, "commit")}; the newest is ` : "the newest commit is ", newest()],
    "Why": lags && c.reason && [c.reason],
    "Last contact": [c.lastContact ? time(c.lastContact) : "never"],
    "Wave": c.wave && [c.wave],
    "Follows": c.ref && [c.ref],
    "Labels": c.labels && [Object.entries(c.labels).map(([key, value]) => `${key}=${value}`).join(", ")],
  });
  return element("dl", "", ...pairs.flatMap(([name, value]) => (value ? [element("dt", "", name), element("dd", "", ...value)] : [])));
}

function list(heading, entries = [], omitted, draw) {
  return (entries.length > 0 || omitted > 0) && element("section", "", element("h3", "", heading),
    element("div", "list", ...entries.map(draw),
      omitted > 0 && element("p", "quiet", `and ${omitted} more, which keelson status lists on that cluster`)));
}

function approval(lines) {
  const text = element("pre", "");
  text.textContent = lines.split("\n").map(printable).join("\n");
  return element("section", "", element("h3", "", "To approve, add this to keelson.yaml"), text);
}

export function drawCluster(c) {
  if (c.unread) return element("p", "quiet", c.unread);
  const { problems, held, charts, omitted = {} } = c.detail ?? {};
  return element("div", "", facts(c),
    list("Needs attention", problems, omitted.problems, (p) => element("div", "cause",
      badge(p.label), element("bdi", "name", p.name), element("span", `message ${labelTones[p.label] ?? "wait"}`, p.cause))),
    list("Held", held, omitted.held, (h) => element("div", "entry", element("bdi", "name", h.object), element("span", "quiet", h.reason))),
    c.approval && approval(c.approval),
    list("Charts", charts, omitted.charts, (chart) =>
      element("div", "entry", element("bdi", "name", chart.release), element("bdi", "quiet", `${chart.name} ${chart.version}`))),
    !c.detail && c.health !== "Unknown" && element("section", "", element("h3", "", "Files and releases"),
      element("p", "quiet", "It has reported none: it is still at work, or runs an earlier Keelson.")));
}
