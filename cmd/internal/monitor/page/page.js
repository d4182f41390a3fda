// What the pages of a site and of a fleet share. Users' text only ever becomes
// text nodes; the pages' policy forbids every way of turning a string into markup.

const silenceLimit = 20_000;
const reconnectPause = 2000;

export const labelTones = {
  error: "bad", missing: "bad", failed: "bad", failing: "bad", held: "bad",
  waiting: "wait", unready: "wait", applying: "wait", differs: "wait", drifted: "wait",
  suspended: "rest", orphaned: "rest", skipped: "rest",
  ready: "good", applied: "good", ok: "good",
};

export const byId = (id) => document.getElementById(id);
export const short = (checksum) => (checksum ?? "").slice(0, 12);
export const count = (n, noun) => `${n} ${noun}${n === 1 ? "" : "s"}`;
export const joined = (...parts) => parts.filter(Boolean).join(" \u00b7 ");
// Control characters could hide or reorder the text around them.
export const printable = (text) => text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, "\ufffd");
// The origin leaves out a password that was typed into the address.
export const address = (path) => new URL(path, location.origin + location.pathname);

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean).map((child) => (typeof child === "string" ? printable(child) : child)));
  return node;
}

export const badge = (label, tone = labelTones[label] ?? "wait") => element("span", `badge ${tone}`, label);

export function age(when) {
  const seconds = (Date.now() - new Date(when)) / 1000;
  const [unit, size] = [["d", 86400], ["h", 3600], ["m", 60]].find(([, size]) => seconds >= size) ?? [];
  return unit ? `${Math.floor(seconds / size)}${unit} ago` : "just now";
}

export function time(when) {
  const node = element("time", "", when && age(when));
  if (when) {
    node.dateTime = when;
    node.title = new Date(when).toLocaleString();
  }
  return node;
}

// setChildren moves no node that is in its place, so that it keeps its focus and selection.
export function setChildren(parent, nodes) {
  const wanted = new Set(nodes);
  [...parent.children].filter((node) => !wanted.has(node)).forEach((node) => node.remove());
  let next = parent.firstElementChild;
  for (const node of nodes) {
    if (node === next) next = next.nextElementSibling;
    else parent.insertBefore(node, next);
  }
}

const drawn = new WeakMap();

// drawList fills parent from plain data with a key each. It calls draw only for what has changed.
// An item that is not to be shown keeps its node, so that a filter can bring it back at once.
export function drawList(parent, items, draw, isShown = () => true) {
  const before = drawn.get(parent) ?? new Map(), after = new Map();
  const nodes = items.map((item) => {
    const old = before.get(item.key), content = JSON.stringify(item);
    const node = old?.content === content ? old.node : draw(item);
    after.set(item.key, { content, node });
    return node;
  });
  drawn.set(parent, after);
  setChildren(parent, nodes.filter((_, i) => isShown(items[i])));
}

// follow calls show with each report that the server sends, and says in the header whether it is live.
export function follow(show) {
  let events, timer, shown;

  function showLink(live) {
    byId("link").textContent = live ? "live" : "disconnected";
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
    if (document.hidden && shown) return;
    events = new EventSource(address("events"));
    events.addEventListener("error", lost);
    events.addEventListener("beat", heard);
    events.addEventListener("message", (event) => {
      show(JSON.parse(event.data));
      shown = true;
      heard();
      if (document.hidden) connect();
    });
  }

  document.addEventListener("visibilitychange", connect);
  connect();
}
