// Draws one cluster's report.

import { drawGraph } from "./graph.js";
import { age, badge, byId, count, drawList, element, follow, joined, labelTones, printable, short, time } from "./page.js";

const maxRows = 200;
const fewChanges = 10;
const worstFirst = Object.keys(labelTones);

const remark = (r) => `${r.kind} ${r.namespace ? r.namespace + "/" : ""}${r.name}: ${r.message}`;
const inTrouble = (row) => !row.echoes && ["bad", "wait"].includes(labelTones[row.label] ?? "wait");
const more = (text) => ({ key: "", text });

// A row is plain data: key, label, name, facts, message, changed, parts, history and echoes.

function itemRow(kind, item, name, facts, about) {
  return {
    key: `${kind} ${item.name}`, label: item.label, name, facts, message: item.message, changed: item.changed, history: item.history,
    // A file that only waits for its releases has nothing to add to what they say.
    echoes: item.state === "applied" && !item.drift && item.unready?.every((r) => r.kind === "HelmChart"),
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
      key: `source ${s.record}`, label: s.error ? "error" : "ok", name: joined(s.name, s.server), facts: joined(s.location, short(s.revision)),
      message: s.error ?? s.warnings?.[0], changed: s.changed, history: s.history,
      parts: { "Warnings": s.warnings, "About": [joined(s.type, s.revision, `Keelson ${s.keelsonVersion}`)] },
    })),
    disagreements: report.disagreements.map((d) => ({
      key: `copies ${d.source}:${d.path}`, label: "differs", name: d.path, message: "servers have different copies",
      facts: joined(...d.copies.map((c) => `${c.server}: ${c.checksum || "none"}`)),
      parts: {
        "Copies": d.copies.map((c) =>
          joined(`${c.server}:${c.location}`, c.checksum || "no such file", `Keelson ${c.keelsonVersion}`, c.checksum === d.applied && "applied")),
      },
    })),
    releases: report.releases.map((r) => itemRow("HelmChart", r, r.name,
      joined(r.chart && `${r.chart} ${r.version}`, r.revision ? `revision ${r.revision}` : "not installed"),
      joined(r.file && `from ${r.file}`, r.namespace && `in namespace ${r.namespace}`, count(r.objects, "object")))),
    files: report.files.map((f) => itemRow("file", f, oneSource ? f.path : f.name, count(f.objects, "object"),
      joined(`source ${f.source}`, f.revision && `revision ${short(f.revision)}`, f.checksum && `checksum ${short(f.checksum)}`))),
  };
}

const told = (event) => (event.subject ? joined(`${short(event.revision)} ${event.subject}`, event.author) : event.message);

// opened has the keys of the open rows, which stay so as they change or move between sections.
const opened = new Set();

function drawRow(row) {
  if (row.text) return element("p", "quiet", row.text);
  const history = row.history?.toReversed().map((e) => element("span", "", time(e.time), " ", e.message || told(e)));
  const detail = element("div", "detail");
  for (const [heading, lines] of Object.entries({ ...row.parts, "History": history })) {
    if (lines?.length) {
      detail.append(element("h3", "", heading), element("ul", "", ...lines.map((line) => element("li", "", line))));
    }
  }
  const tone = labelTones[row.label] ?? "wait";
  const summary = element("summary", "",
    badge(row.label), element("bdi", "name", row.name), element("bdi", "facts quiet", row.facts), time(row.changed),
    row.message && element("span", `message ${tone === "good" ? "rest" : tone}`, row.message));
  const node = element("details", "", summary, detail);
  node.open = opened.has(row.key);
  node.addEventListener("toggle", () => (node.open ? opened.add(row.key) : opened.delete(row.key)));
  return node;
}

function drawChange(change) {
  if (change.text) return element("p", "quiet", change.text);
  return element("div", "change",
    badge(change.label, change.label === "commit" ? "rest" : undefined), element("bdi", "name", change.name),
    element("bdi", "facts quiet", change.message), time(change.time));
}

// changesOf merges the rows' histories, newest first.
function changesOf({ sources, releases, files }) {
  const of = (rows, describe) => rows.flatMap((row) => (row.history ?? []).map((event, i) =>
    ({ key: `${row.key} ${i}`, name: row.name, time: event.time, ...describe(event) })));
  const result = (event) => ({ label: event.state, message: event.message });
  const commit = (event) => ({ label: "commit", message: told(event) });
  // Times are whole seconds. Within one, a commit comes before its files, and a file before its releases.
  return [...of(sources, commit), ...of(files, result), ...of(releases, result)]
    .map((change) => [Date.parse(change.time), change]).sort(([a], [b]) => a - b).map(([, change]) => change).reverse();
}

function drawSection(id, all, draw, limit = maxRows) {
  const filter = byId("filter").value.trim().toLowerCase();
  const rows = all.filter((row) => joined(row.label, row.name, row.facts, row.message).toLowerCase().includes(filter));
  const shown = rows.slice(0, limit);
  if (rows.length > limit) shown.push(more(`and ${rows.length - limit} more; filter to find them`));
  if (rows.length === 0) shown.push(more("nothing matches the filter"));
  drawList(byId(id).querySelector(".list"), shown, draw);
  byId(id).hidden = all.length === 0;
}

// graphOf gives the files and releases that depend on others or are depended on. A file needs its own releases.
function graphOf(report, rows) {
  const known = new Map([...rows.files, ...rows.releases].map((row) => [row.key, row]));
  const needs = new Map([...known].map(([key, row]) => [key, [...(row.parts["Depends on"] ?? [])]]));
  const needed = new Set([...needs.values()].flat());
  for (const release of report.releases) {
    if (needed.has(`file ${release.file}`)) needs.get(`file ${release.file}`)?.push(`HelmChart ${release.name}`);
  }
  const keys = new Set([...needs].flatMap(([key, others]) => (others.length ? [key, ...others] : [])));
  return [...keys].map((key) => {
    const [kind] = key.split(" ", 1), row = known.get(key);
    return { key, kind, name: row?.name ?? key.slice(kind.length + 1), label: row?.label ?? "missing", needs: needs.get(key) ?? [] };
  });
}

let report;

function draw() {
  if (!report) return;
  const verdict = report.healthy ? "Healthy" : "Not healthy";
  const leader = report.leader && (report.leader.server && !report.leader.expired ? `led by ${report.leader.server}` : "no leader");
  const checked = report.checked && `checked ${age(report.checked)}`;
  document.title = printable(joined(report.cluster, verdict, "Keelson"));
  byId("subject").textContent = printable(report.cluster);
  byId("instance").textContent = printable(joined(report.instance !== "keelson" && report.instance, leader, checked));
  byId("verdict").textContent = verdict;
  byId("verdict").className = report.healthy ? "good" : "bad";
  byId("summary").textContent = report.summary;
  byId("problems").replaceChildren(...report.problems.map((problem) => element("p", "", problem)));

  const rows = rowsOf(report);
  const ranked = (list) => list.toSorted((a, b) => worstFirst.indexOf(a.label) - worstFirst.indexOf(b.label));
  drawSection("trouble", ranked(Object.values(rows).flat().filter(inTrouble)), drawRow);
  for (const id of ["sources", "releases", "files"]) drawSection(id, ranked(rows[id].filter((row) => !inTrouble(row))), drawRow);
  drawSection("history", changesOf(rows), drawChange, byId("filter").value.trim() ? maxRows : fewChanges);
  const graph = graphOf(report, rows);
  byId("dependencies").hidden = graph.length === 0;
  drawList(byId("graph"), [{ key: "graph", nodes: graph }], ({ nodes }) => drawGraph(nodes, filterBy));
}

function filterBy(name) {
  byId("filter").value = name;
  draw();
  byId("filter").focus();
}

byId("filter").addEventListener("input", draw);
follow((next) => {
  report = next;
  draw();
});
