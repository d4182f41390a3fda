// Draws the report that /events sends. Users' text only ever becomes text
// nodes; the page's policy forbids every way of turning a string into markup.

const maxRows = 200;
const silenceLimit = 20_000;
const reconnectPause = 2000;
const tones = {
  error: "bad", failed: "bad", failing: "bad", held: "bad",
  waiting: "wait", unready: "wait", applying: "wait", differs: "wait", drifted: "wait",
  suspended: "rest", orphaned: "rest", skipped: "rest",
  ready: "good", ok: "good",
};
const worstFirst = Object.keys(tones);

const byId = (id) => document.getElementById(id);
const short = (checksum) => (checksum ?? "").slice(0, 12);
const count = (n, noun) => `${n} ${noun}${n === 1 ? "" : "s"}`;
const joined = (...parts) => parts.filter(Boolean).join(" \u00b7 ");
const remark = (r) => `${r.kind} ${r.namespace ? r.namespace + "/" : ""}${r.name}: ${r.message}`;
// Control characters could hide or reorder the text around them.
const printable = (text) => text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, "\ufffd");

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean).map((child) => (typeof child === "string" ? printable(child) : child)));
  return node;
}

function age(when) {
  const seconds = (Date.now() - new Date(when)) / 1000;
  const [unit, size] = [["d", 86400], ["h", 3600], ["m", 60]].find(([, size]) => seconds >= size) ?? [];
  return unit ? `${Math.floor(seconds / size)}${unit} ago` : "just now";
}

function time(when) {
  const node = element("time", "", when && age(when));
  if (when) {
    node.dateTime = when;
    node.title = new Date(when).toLocaleString();
  }
  return node;
}

// A row is plain data: key, label, name, facts, message, changed, parts and history.

function itemRow(item, name, facts, about) {
  return {
    key: item.name, label: item.label, name, facts, message: item.message, changed: item.changed, history: item.history,
    parts: {
      "Problems": item.problems?.filter((problem) => problem !== item.message),
      "Held": item.held?.map((h) => `${h.object}: ${h.reason}`),
      "Not ready": item.unready?.map(remark),
      "Edited by hand": item.drift?.map(remark),
      "Warnings": item.warnings,
      "Depends on": item.dependsOn,
      "About": [about],
    },
  };
}

function rowsOf(report) {
  const oneSource = new Set(report.files.map((f) => f.source)).size < 2;
  return {
    sources: report.sources.map((s) => ({
      key: s.record, label: s.error ? "error" : "ok", name: joined(s.name, s.server), facts: joined(s.location, short(s.revision)),
      message: s.error ?? s.warnings?.[0], changed: s.changed,
      parts: { "Warnings": s.warnings, "About": [joined(s.type, s.revision, `Keelson ${s.keelsonVersion}`)] },
    })),
    disagreements: report.disagreements.map((d) => ({
      key: `${d.source}:${d.path}`, label: "differs", name: d.path, facts: joined(...d.copies.map((c) => `${c.server}: ${c.checksum || "none"}`)),
      parts: {
        "Copies": d.copies.map((c) =>
          joined(`${c.server}:${c.location}`, c.checksum || "no such file", `Keelson ${c.keelsonVersion}`, c.checksum === d.applied && "applied")),
      },
    })),
    releases: report.releases.map((r) => itemRow(r, r.name,
      joined(r.chart && `${r.chart} ${r.version}`, r.revision ? `revision ${r.revision}` : "not installed"),
      joined(r.file && `from ${r.file}`, r.namespace && `in namespace ${r.namespace}`, count(r.objects, "object")))),
    files: report.files.map((f) => itemRow(f, oneSource ? f.path : f.name, count(f.objects, "object"),
      joined(`source ${f.source}`, f.revision && `revision ${short(f.revision)}`, f.checksum && `checksum ${short(f.checksum)}`))),
  };
}

function drawRow(row) {
  const history = row.history?.toReversed().map((e) => element("span", "", time(e.time), " ", e.message));
  const detail = element("div", "detail");
  for (const [heading, lines] of Object.entries({ ...row.parts, "History": history })) {
    if (lines?.length) {
      detail.append(element("h3", "", heading), element("ul", "", ...lines.map((line) => element("li", "", line))));
    }
  }
  const tone = tones[row.label] ?? "wait";
  const summary = element("summary", "",
    element("span", `badge ${tone}`, row.label), element("bdi", "name", row.name), element("bdi", "facts quiet", row.facts), time(row.changed),
    row.message && element("span", `message ${tone === "good" ? "rest" : tone}`, row.message));
  return element("details", "", summary, detail);
}

// Rows that haven't changed keep their nodes, and so their focus and selection.
const drawn = {};

function drawSection(id, all) {
  const filter = byId("filter").value.trim().toLowerCase();
  const rows = all.filter((row) => joined(row.label, row.name, row.facts, row.message).toLowerCase().includes(filter));
  rows.sort((a, b) => worstFirst.indexOf(a.label) - worstFirst.indexOf(b.label));
  const before = drawn[id] ?? new Map();
  drawn[id] = new Map();
  const nodes = rows.slice(0, maxRows).map((row) => {
    const old = before.get(row.key), content = JSON.stringify(row);
    const node = old?.content === content ? old.node : drawRow(row);
    node.open = old?.node.open ?? false;
    drawn[id].set(row.key, { content, node });
    return node;
  });
  if (rows.length > maxRows) nodes.push(element("p", "quiet", `and ${rows.length - maxRows} more; filter to find them`));
  if (rows.length === 0) nodes.push(element("p", "quiet", "nothing matches the filter"));

  const list = byId(id).querySelector(".list"), wanted = new Set(nodes);
  [...list.children].filter((node) => !wanted.has(node)).forEach((node) => node.remove());
  nodes.forEach((node, i) => list.children[i] === node || list.insertBefore(node, list.children[i] ?? null));
  byId(id).hidden = all.length === 0;
}

let report;

function draw() {
  if (!report) return;
  const verdict = report.healthy ? "Healthy" : "Not healthy";
  const leader = report.leader && (report.leader.server && !report.leader.expired ? `led by ${report.leader.server}` : "no leader");
  document.title = `${verdict} \u00b7 Keelson`;
  byId("verdict").textContent = verdict;
  byId("verdict").className = report.healthy ? "good" : "bad";
  byId("summary").textContent = report.summary;
  const checked = report.checked && `checked ${age(report.checked)}`;
  byId("instance").textContent = printable(joined(report.instance !== "keelson" && report.instance, leader, checked));
  byId("problems").replaceChildren(...report.problems.map((problem) => element("p", "", problem)));
  for (const [id, rows] of Object.entries(rowsOf(report))) drawSection(id, rows);
}

let events, timer;

function showLink(live) {
  byId("link").textContent = live ? "live" : "disconnected; this may be out of date";
  byId("link").className = live ? "good" : "bad";
  document.body.classList.toggle("stale", !live);
}

function heard() {
  showLink(true);
  clearTimeout(timer);
  timer = setTimeout(lost, silenceLimit);
  for (const node of document.querySelectorAll("time[datetime]")) {
    if (node.textContent !== age(node.dateTime)) node.textContent = age(node.dateTime);
  }
}

function lost() {
  showLink(false);
  events.close();
  clearTimeout(timer);
  timer = setTimeout(connect, reconnectPause);
}

// A hidden tab gives up its stream, as a browser has only six for one server.
function connect() {
  events?.close();
  clearTimeout(timer);
  if (document.hidden && report) return;
  // The origin leaves out a password that was typed into the address.
  events = new EventSource(new URL("events", location.origin + location.pathname));
  events.addEventListener("error", lost);
  events.addEventListener("beat", heard);
  events.addEventListener("message", (event) => {
    report = JSON.parse(event.data);
    draw();
    heard();
    if (document.hidden) connect();
  });
}

byId("filter").addEventListener("input", draw);
document.addEventListener("visibilitychange", connect);
connect();
