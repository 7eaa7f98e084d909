// Figures for people, and the colours of functions.

const PALETTE = ["#5f63d8", "#9b6be6", "#3f83f0", "#22a884", "#f0a04b", "#df62a6", "#1fb0d1",
                 "#82b22f", "#b5835a", "#0e7f86"];

export const colorOf = (index) => PALETTE[index % PALETTE.length];

const grouping = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
export const count = (value) => grouping.format(value);

export const percent = (share) => `${Math.round(share * 100)}%`;

const threeDigits = (value) => value.toFixed(value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2);

export function bytes(value) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), units.length - 1);
  return `${power === 0 ? Math.round(value) : threeDigits(value / 1024 ** power)} ${units[power]}`;
}

export function duration(seconds) {
  if (seconds < 1e-3) return `${threeDigits(seconds * 1e6)} µs`;
  if (seconds < 1) return `${threeDigits(seconds * 1e3)} ms`;
  if (seconds < 60) return `${threeDigits(seconds)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min ${Math.floor(seconds % 60)} s`
                      : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);
