// How each unit is written, and the round steps of its axis.

const DAY = 86400;
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const plain = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;
const decimalSteps = Array.from({ length: 14 }, (_, n) => [1, 2, 5].map((m) => Number(`${m}e${n - 2}`))).flat();

// `sizes` is [[size, name], ...], from the largest down.
const scaled = (sizes) => (value) => {
  const [size, name] = sizes.find(([size]) => value >= size) ?? sizes.at(-1);
  return `${plain(value / size)} ${name}`;
};

// `least` is the smallest top of the axis, so that noise on an idle database does not fill the chart.
export const UNITS = {
  count: { format: short, steps: decimalSteps.filter((step) => step >= 1), least: 1 },
  per_second: { format: short, steps: decimalSteps, least: 1, caption: "per second" },
  share: { format: (value) => `${plain(100 * value)}%`, steps: decimalSteps, least: 0.1 },
  bytes: {
    format: scaled(["TB", "GB", "MB", "KB", "B"].map((name, n) => [1024 ** (4 - n), name])),
    steps: Array.from({ length: 54 }, (_, n) => 2 ** n),
    least: 1024,
  },
  seconds: {
    format: scaled([[DAY, "d"], [3600, "h"], [60, "min"], [1, "s"]]),
    steps: [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200].concat(
      decimalSteps.filter((step) => step >= 1).map((days) => days * DAY),
    ),
    least: 2,
  },
};

// The clock's reading in the browser's zone, as 2026-03-01 14:05:09.
const wall = (date) => new Date(date - date.getTimezoneOffset() * 60000).toISOString().slice(0, 19).replace("T", " ");

// To the precision that values `step` seconds apart have. Daily values begin at midnight UTC, so they need the hour too.
export const moment = (seconds, step) => wall(new Date(seconds * 1000)).slice(0, step >= 60 ? 16 : 19);

const month = new Intl.DateTimeFormat("en", { month: "short" }).format;

export function tick(seconds, step) {
  const date = new Date(seconds * 1000);
  const clock = wall(date).slice(11);
  if (step >= 28 * DAY) return date.getMonth() ? month(date) : String(date.getFullYear());
  if (step >= DAY || clock === "00:00:00") return `${date.getDate()} ${month(date)}`;
  return clock.slice(0, step >= 60 ? 5 : 8);
}
