// The panels about the whole cluster. `earlier` is a status of a moment ago, for rates.
import { bar, byId, element, swatch, table, update } from "./elements.js";
import { bytes, colorOf, count, duration, sum } from "./format.js";

const unfinished = (tasks) => tasks.waiting + tasks.queued + tasks.sent;

// How fast a worker's counter grows, in a second.
export function workerRate(status, earlier, worker, key) {
  const before = earlier.workers.find(({ id }) => id === worker.id);
  const elapsed = status.time - earlier.time;
  return before && elapsed > 0 ? (worker[key] - before[key]) / elapsed : 0;
}

function showTotals(status, earlier) {
  const { tasks, workers } = status;
  const elapsed = status.time - earlier.time;
  const rate = elapsed > 0 ? (tasks.done - earlier.tasks.done) / elapsed : 0;
  const memory = (key) => bytes(sum(workers, (worker) => worker.memory[key]));
  const transferRate =
    sum(workers, (worker) => workerRate(status, earlier, worker, "bytes_received"));
  const ofSome = workers.length < status.worker_count ? ` (${workers.length} workers)` : "";
  const totals = [
    ["Workers", count(status.worker_count), `${count(status.workers_lost)} lost`],
    ["Tasks a second", count(rate), `${count(unfinished(tasks))} unfinished`],
    ["Tasks done", count(tasks.done),
     `${count(tasks.failed)} failed · ${count(tasks.resent + tasks.recomputed)} run again`],
    [`Device memory${ofSome}`, memory("device_bytes"), `${count(status.objects)} objects`],
    [`Spilled${ofSome}`, memory("spilled_bytes"), `${memory("bytes_reloaded")} reloaded`],
    [`Transfers${ofSome}`, `${bytes(transferRate)}/s`,
     `${bytes(sum(workers, (worker) => worker.bytes_received))} in all`],
  ];
  update(byId("totals"), totals.map(([title, value, detail]) => element("div", "total",
    element("small", "quiet", title), element("strong", "", value),
    element("small", "quiet", detail))));
}

function showFunctions(status) {
  const total = (f) => f.done + f.failed + unfinished(f);
  table("functions", status.functions, [
    ["Name", "", (f) => swatch(colorOf(f.id), f.name)],
    ["Progress", "fill", (f) => bar(total(f),
      [f.done, colorOf(f.id)], [f.failed, "var(--bad)"], [f.sent, colorOf(f.id), 0.35])],
    ["Done", "number", (f) => `${count(f.done)} / ${count(total(f))}`],
    ["On workers", "number", (f) => count(f.sent)],
    ["Failed", "number", (f) => element("span", f.failed ? "bad" : "quiet", count(f.failed))],
    ["Mean", "number", (f) => (f.done && f.seconds ? duration(f.seconds / f.done) : null)],
  ], "No task has been submitted.");
  byId("functions-note").textContent =
    status.functions_omitted ? `and ${count(status.functions_omitted)} more` : "";
}

export function showPanels(status, earlier) {
  byId("identity").textContent =
    `${status.version} · ${status.address} · up ${duration(status.time)}`;
  showTotals(status, earlier);
  showFunctions(status);
  table("waits", status.waits, [
    ["Tasks", "number", (wait) => `${wait.is_estimate ? "about " : ""}${count(wait.tasks)}`],
    ["Reason", "prose", (wait) => wait.text],
    ["Such as", "", (wait) => wait.example],
  ], "No task is waiting.");
  table("errors", [...status.errors].reverse(), [
    ["Ago", "number quiet", (error) => duration(Math.max(status.time - error.time, 1))],
    ["Function", "", (error) => error.function],
    ["Worker", "", (error) => error.worker],
    ["Message", "prose", (error) => element("span", "bad", error.message)],
    ["Times", "number", (error) => count(error.count)],
  ], "There has been no error.");
}
