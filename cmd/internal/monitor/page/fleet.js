// Draws a fleet: the newest commit's way through the waves, what is wrong, and a tile for each cluster.

import { drawCluster, stateOf, stateTones } from "./cluster.js";
import { address, badge, byId, count, drawList, element, follow, joined, printable, setChildren, short, time } from "./page.js";

const maxCauses = 6;
const maxNames = 6;
const worstFirst = Object.keys(stateTones);

const troubled = (cluster) => ["bad", "wait"].includes(stateTones[cluster.state]);
const waveName = (name) => name || "no wave";
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const expected = (wave) => sum(Object.values(wave.counts)) - (wave.counts.skipped ?? 0);

function duration(seconds) {
  const parts = [[Math.floor(seconds / 3600), "h"], [Math.floor(seconds / 60) % 60, "m"], [seconds % 60, "s"]];
  return parts.filter(([n]) => n).map(([n, unit]) => n + unit).join(" ");
}

// The filters and the open cluster are in the address, so that a view can be sent to someone.
let view = new URLSearchParams(location.hash.slice(1));
let fleet;

function setView(changes) {
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) view.delete(key);
    else view.set(key, value);
  }
  location.replace(`#${view}`);
  draw();
}

function button(className, changes, ...children) {
  const node = element("button", className, ...children);
  node.addEventListener("click", () => setView(changes));
  return node;
}

// A toggle keeps its node, and so its focus, when it is pressed.
function toggle(className, key, value, ...children) {
  const node = element("button", className, ...children);
  Object.assign(node.dataset, { key, value });
  node.addEventListener("click", () => setView({ [key]: view.get(key) === value ? null : value }));
  return node;
}

// verdictOf gives the headline and its tone. Green needs a current reading, and every cluster's word.
function verdictOf({ error, clusters, waves }) {
  if (error) return ["Can't read the fleet", "bad"];
  if (!clusters) return ["Reading the fleet", "rest"];
  if (clusters.length === 0) return ["No cluster has reported yet", "rest"];
  const total = (progress) => sum(waves.map((wave) => wave.counts[progress] ?? 0));
  const trouble = clusters.filter(troubled);
  if (total("failed")) return [`Failed on ${count(total("failed"), "cluster")}`, "bad"];
  if (total("applying") + total("waiting")) return ["Rolling out", "busy"];
  if (trouble.length === 0) return ["Healthy", "good"];
  const tone = trouble.some((cluster) => stateTones[cluster.state] === "bad") ? "bad" : "wait";
  return [`${count(trouble.length, "cluster")} ${trouble.length === 1 ? "needs" : "need"} attention`, tone];
}

function summaryOf({ commit, clusters, waves }) {
  if (!commit) return "";
  const done = sum(waves.map((wave) => wave.counts.done ?? 0)), trouble = clusters.filter(troubled).length;
  return joined(`Commit ${short(commit)} is healthy on ${done} of ${count(sum(waves.map(expected)), "cluster")}`,
    trouble > 0 && `${trouble} in trouble`);
}

// commonWait is why most of a wave's waiting clusters wait.
function commonWait(wave) {
  const waiting = fleet.clusters.filter((c) => c.wave === wave.name && c.progress === "waiting" && c.reason);
  const [most] = [...Map.groupBy(waiting, (c) => c.reason)].sort(([, a], [, b]) => b.length - a.length);
  return most?.[0].replace(`commit ${short(fleet.commit)} `, "it ").replace(/^./, (first) => first.toUpperCase());
}

function drawWave(wave) {
  const present = ["done", "applying", "failed", "paused", "silent", "unknown", "waiting", "skipped"].filter((p) => wave.counts[p]);
  const bar = element("span", "bar", ...present.filter((p) => p !== "skipped").map((progress) => {
    const part = element("span", stateTones[progress]);
    part.style.flexGrow = wave.counts[progress];
    return part;
  }));
  const card = toggle("wave", "wave", wave.name,
    element("span", "head", element("bdi", "name", waveName(wave.name)),
      element("span", "done", element("b", "", `${wave.counts.done ?? 0}`), ` / ${expected(wave)}`)),
    bar,
    element("span", "legend", ...present.map((p) => element("span", `dot ${stateTones[p]}`, `${wave.counts[p]} ${p}`))),
    wave.why && element("small", "", wave.why));
  const reached = wave.counts.done || wave.counts.applying || wave.counts.failed;
  const gate = !wave.first && element("div", `gate ${reached ? "good" : "rest"}`,
    element("span", "", wave.soakSeconds > 0 && `soak ${duration(wave.soakSeconds)}`), wave.name && element("i", ""),
    element("span", "", wave.threshold > 0 && `${wave.threshold}% healthy`));
  return element("div", "stage", gate, card);
}

// causesOf groups the clusters in trouble, so that one bad file on fifty clusters is one line.
function causesOf(clusters) {
  const causeOf = (c) => (c.state === "silent" ? "three heartbeats are missing" : c.state === c.progress ? c.reason : c.firstError) ?? "";
  const groups = [...Map.groupBy(clusters.filter(troubled), (c) => `${c.state} ${causeOf(c)}`)].map(([key, all]) =>
    ({ key, state: all[0].state, cause: causeOf(all[0]), names: all.slice(0, maxNames).map((c) => c.cluster), total: all.length }));
  const rest = sum(groups.slice(maxCauses).map((group) => group.total));
  return [...groups.slice(0, maxCauses), ...(rest ? [{ key: "", rest }] : [])];
}

function drawCause({ state, cause, names, total, rest }) {
  if (rest) return element("p", "quiet", `and ${count(rest, "more cluster")}, first among the tiles below`);
  return element("div", "cause", badge(state, stateTones[state]),
    element("span", "names", ...names.map((name) => button("name", { cluster: name }, name)),
      total > names.length && button("", { state, wave: null }, `and ${total - names.length} more`)),
    element("span", `message ${stateTones[state]}`, cause));
}

// A word with = must be one of the cluster's labels. Any other may be part of any of its text.
function fits(cluster, words) {
  const labels = Object.entries(cluster.labels ?? {}).map(([key, value]) => `${key}=${value}`.toLowerCase());
  const text = joined(cluster.cluster, cluster.wave, cluster.state, cluster.commit, cluster.reason, cluster.firstError, ...labels).toLowerCase();
  return words.every((word) => (/=./.test(word) ? labels.includes(word) : text.includes(word)));
}

function drawTile({ key, state, commit }) {
  const tile = button(`tile ${stateTones[state]}`, { cluster: key }, element("span", "name", key), element("small", "", joined(state, commit)));
  tile.title = joined(key, state, commit);
  return tile;
}

// groups has each wave's heading and tiles, which last from one drawing to the next.
const groups = new Map();

function drawTiles(clusters) {
  const byWave = Map.groupBy(clusters, (c) => c.wave), shown = new Set(clusters.map((c) => c.cluster));
  byId("tiles").style.setProperty("--letters", Math.max(...fleet.clusters.map((c) => c.cluster.length)));
  setChildren(byId("tiles"), fleet.waves.filter(({ name }) => byWave.has(name)).map(({ name }) => {
    if (!groups.has(name)) {
      groups.set(name, element("div", "", element("h3", "", element("bdi", "", waveName(name)), element("span", "quiet")), element("div", "tiles")));
    }
    const group = groups.get(name);
    group.querySelector("h3 span").textContent = count(byWave.get(name).length, "cluster");
    const tileOf = (c) => ({ key: c.cluster, state: c.state, commit: c.commit !== fleet.commit && c.commit?.slice(0, 7) });
    drawList(group.lastChild, fleet.clusters.filter((c) => c.wave === name).map(tileOf), drawTile, ({ key }) => shown.has(key));
    return group;
  }));
}

function drawClusters() {
  const words = (view.get("q") ?? "").toLowerCase().split(/[\s,]+/).filter(Boolean);
  const found = fleet.clusters.filter((c) => (!view.has("wave") || c.wave === view.get("wave")) && fits(c, words));
  const byState = Map.groupBy(found, (c) => c.state);
  const states = worstFirst.filter((state) => byState.has(state) || state === view.get("state"));
  drawList(byId("states"), states.map((key) => ({ key, total: byState.get(key)?.length ?? 0 })),
    ({ key, total }) => toggle(`dot ${stateTones[key]}`, "state", key, `${total} ${key}`));
  const shown = view.has("state") ? byState.get(view.get("state")) ?? [] : found;
  byId("matches").hidden = !["q", "wave", "state"].some((key) => view.has(key));
  byId("matches").firstChild.textContent = `${shown.length} of ${count(fleet.clusters.length, "cluster")} shown.`;
  drawTiles(shown);
}

let loading;

async function showCluster() {
  const name = view.get("cluster"), dialog = byId("cluster");
  loading?.abort();
  if (!name) return dialog.close();
  if (!dialog.open || byId("cluster-name").textContent !== printable(name)) drawList(byId("cluster-detail"), [], drawCluster);
  byId("cluster-name").textContent = printable(name);
  if (!dialog.open) dialog.showModal();
  const { signal } = (loading = new AbortController());
  let shown;
  try {
    const response = await fetch(address(`clusters/${encodeURIComponent(name)}`), { signal });
    shown = response.ok ? await response.json() : { unread: (await response.text()).trim() };
  } catch (error) {
    shown = { unread: error.message };
  }
  if (!signal.aborted) drawList(byId("cluster-detail"), [{ key: name, ...shown }], drawCluster);
}

function draw() {
  if (!fleet) return;
  const [verdict, tone] = verdictOf(fleet);
  document.title = joined(verdict, "Fleet", "Keelson");
  document.body.classList.toggle("outdated", Boolean(fleet.error));
  byId("instance").textContent = printable(fleet.repository);
  byId("verdict").textContent = verdict;
  byId("verdict").className = tone;
  byId("summary").textContent = summaryOf(fleet);
  const since = fleet.staleSince ? [". This is the fleet as it was ", time(fleet.staleSince), "."] : [];
  byId("problems").replaceChildren(...(fleet.error ? [element("p", "", fleet.error, ...since)] : []));
  byId("fleet").hidden = !fleet.clusters?.length;
  if (!fleet.clusters) return;

  drawList(byId("waves"), fleet.waves.map((wave, i) => ({ key: wave.name, ...wave, first: i === 0, why: commonWait(wave) })), drawWave);
  const causes = causesOf(fleet.clusters);
  byId("trouble").hidden = causes.length === 0;
  drawList(byId("trouble").querySelector(".list"), causes, drawCause);
  drawClusters();
  for (const node of document.querySelectorAll("[data-key]")) node.ariaPressed = view.get(node.dataset.key) === node.dataset.value;
  showCluster();
}

function readView() {
  view = new URLSearchParams(location.hash.slice(1));
  byId("filter").value = view.get("q") ?? "";
  draw();
}

byId("filter").addEventListener("input", () => setView({ q: byId("filter").value || null }));
byId("clear").addEventListener("click", () => {
  byId("filter").value = "";
  setView({ q: null, wave: null, state: null });
});
byId("close").addEventListener("click", () => setView({ cluster: null }));
byId("cluster").addEventListener("cancel", () => setView({ cluster: null }));
byId("cluster").addEventListener("click", (event) => event.target === byId("cluster") && setView({ cluster: null }));
addEventListener("hashchange", () => location.hash.slice(1) === `${view}` || readView());
readView();
follow((next) => {
  fleet = next;
  for (const cluster of fleet.clusters ?? []) Object.assign(cluster, { state: stateOf(cluster), wave: cluster.wave ?? "" });
  fleet.clusters?.sort((a, b) => worstFirst.indexOf(a.state) - worstFirst.indexOf(b.state));
  draw();
});
