// The panels with a row for each worker.
import { bar, byId, element, swatch, table, update } from "./elements.js";
import { bytes, colorOf, count, duration, percent, sum } from "./format.js";
import { workerRate } from "./panels.js";

const NO_WORKERS = "No worker has joined.";
const NAME = ["Worker", "", (worker) => worker.name];

function showMemory(workers) {
  const limit = (worker) => worker.memory.limit_bytes || worker.memory_bytes;
  const tier = (key) => ({ memory }) => (memory[key] ? bytes(memory[key]) : null);
  table("memory", workers, [
    NAME,
    ["Device, up to its limit", "fill", (worker) => bar(limit(worker),
      [worker.memory.device_bytes, "var(--used)"],
      [Math.min(worker.memory.pool_bytes, limit(worker)) - worker.memory.device_bytes,
       "var(--reserved)"])],
    ["In use", "number", (worker) => bytes(worker.memory.device_bytes)],
    ["Limit", "number quiet", (worker) => bytes(limit(worker))],
    ["Host", "number", tier("host_bytes")],
    ["Disk", "number", tier("disk_bytes")],
  ], NO_WORKERS);
}

function transports(worker) {
  const peers = new Map();
  for (const { transport } of worker.routes) peers.set(transport, (peers.get(transport) ?? 0) + 1);
  return [...peers].map(([transport, number]) => `${transport} × ${number}`).join(", ") || null;
}

function showPlacement(status, earlier) {
  const busy = (worker) => Math.min(workerRate(status, earlier, worker, "busy_seconds"), 1);
  const gpuShare = ({ gpu_use: use }) => (use?.percent == null ? null : use.percent / 100);
  const gauge = (share) => (share === null ? null
    : element("div", "gauge", bar(1, [share, "var(--used)"]), percent(share)));
  const hasSeveralHosts = new Set(status.workers.map(({ host }) => host)).size > 1;
  const gpuColumns = [
    ["GPU use", "", (worker) => gauge(gpuShare(worker))],
    ["GPU memory", "",
     ({ gpu_use: use }) => use && `${bytes(use.used_bytes)} / ${bytes(use.total_bytes)}`],
  ];
  table("workers", status.workers, [
    NAME,
    ["State", "", ({ state }) => element("span", state === "running" ? "good" : "warning", state)],
    ...(hasSeveralHosts ? [["Host", "", (worker) => worker.host]] : []),
    ["Device", "", (worker) => (worker.device === "host" ? "host"
      : [worker.gpu, worker.device_name].filter((part) => part != null).join(": "))],
    ["Busy", "", (worker) => gauge(busy(worker))],
    ...(status.workers.some(({ device }) => device === "cuda") ? gpuColumns : []),
    ["Tasks done", "", (worker) => count(worker.tasks_done)],
    ["CPUs", "", (worker) => worker.cpus],
    ["RDMA", "", (worker) => worker.rdma_devices?.join(", ") || null],
    ["Transports to peers", "", transports],
  ], NO_WORKERS);
  byId("workers-note").textContent = status.workers.length < status.worker_count
    ? `the first ${status.workers.length} of ${count(status.worker_count)}` : "";
}

function showStartup(workers) {
  const started = workers.filter((worker) => worker.startup?.length);
  const names = [...new Set(started.flatMap(({ startup }) => startup.map(({ phase }) => phase)))];
  const colorOfPhase = (name) => colorOf(names.indexOf(name) + 1);
  const total = (worker) => sum(worker.startup, ({ seconds }) => seconds);
  const longest = Math.max(...started.map(total));
  const phases = ({ startup }) => Object.assign(
    bar(longest, ...startup.map(({ phase, seconds }) => [seconds, colorOfPhase(phase)])),
    { title: startup.map(({ phase, seconds }) => `${phase} ${duration(seconds)}`).join("\n") });
  update(byId("phases"), names.map((name) => swatch(colorOfPhase(name), name)));
  table("startup", started, [
    NAME,
    ["Phases, which can overlap", "fill", phases],
    ["Sum", "number", (worker) => duration(total(worker))],
  ], "No worker has reported its start.");
}

export function showWorkers(status, earlier) {
  showMemory(status.workers);
  showPlacement(status, earlier);
  showStartup(status.workers);
}
