// Asks the scheduler for an update twice a second, while the page can be seen.
import { byId } from "./elements.js";
import { showPanels } from "./panels.js";
import { resetStream, showStream } from "./stream.js";
import { showWorkers } from "./workers.js";

const INTERVAL = 500;
const RETRY_INTERVAL = 2000;
const PATIENCE = 8000;
const RATE_UPDATES = 5; // rates are taken over so many

const token = new URLSearchParams(location.search).get("token");
const headers = token ? { Authorization: `Bearer ${encodeURIComponent(token)}` } : {};
const collator = new Intl.Collator("en", { numeric: true });

let birth = null;
let since = 0;
let statuses = [];
let lastHeard = null;

function showConnection(trouble) {
  byId("connection").textContent = trouble ? "disconnected" : "live";
  byId("connection").className = `badge ${trouble ? "bad" : "good"}`;
  byId("notice").hidden = !trouble;
  byId("notice").textContent = !trouble ? ""
    : trouble + (lastHeard ? ` This is how it was at ${lastHeard.toLocaleTimeString()}.` : "");
  document.body.classList.toggle("stale", Boolean(trouble));
}

// Gives {update} or {trouble}.
async function ask() {
  try {
    const response =
      await fetch(`update?since=${since}`, { headers, signal: AbortSignal.timeout(PATIENCE) });
    return response.ok ? { update: await response.json() } : { trouble: await response.text() };
  } catch {
    return { trouble: "The scheduler has gone, or cannot be reached." };
  }
}

function show(update) {
  const isAnother = birth !== null && update.birth !== birth;
  birth = update.birth;
  since = isAnother ? 0 : update.next;
  if (isAnother) {
    statuses = [];
    resetStream();
  }
  update.status.workers.sort((a, b) => collator.compare(a.name, b.name));
  statuses = [...statuses, update.status].slice(-RATE_UPDATES);
  lastHeard = new Date();
  showPanels(update.status, statuses[0]);
  showWorkers(update.status, statuses[0]);
  showStream(update.status, isAnother ? [] : update.timelines);
}

async function poll() {
  const { update, trouble } = await ask();
  // A hidden page gets no frames, and so asks for nothing.
  setTimeout(() => requestAnimationFrame(poll), trouble ? RETRY_INTERVAL : INTERVAL);
  if (update) show(update);
  showConnection(trouble);
}

poll();
