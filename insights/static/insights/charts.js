// Draws the Charts page from the JSON in data-charts, and again whenever htmx has refreshed that.
import { UNITS, moment, tick } from "./units.js";

const HEIGHT = 165;
const COLOURS = 7;
const NEAR_PIXELS = 8;
const MOST_MARKS_NAMED = 3;
const FEWEST_STEPS = 30;

const grid = document.getElementById("charts");
// By the chart's key: { card, plot, shape }.
const drawn = new Map();
let report;
let marks;
let firstStep;

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const isZoomed = (plot) => plot.scales.x.min > plot.data[0][0] || plot.scales.x.max < plot.data[0].at(-1);
const newest = (plot) => plot.data[0].findLastIndex((_, n) => plot.data.slice(1).some((line) => line[n] != null));

// A value between two gaps has no line to it, and needs a dot.
const loneValues = (plot, line) =>
  plot.data[line].flatMap((value, n, all) => (value != null && all[n - 1] == null && all[n + 1] == null ? [n] : []));

// A mark in the newest step lies after that step's start, where the axis ends.
const placeOf = (plot, mark) => Math.min(mark.seconds, plot.data[0].at(-1));
const visibleMarks = (plot) =>
  marks.filter((mark) => placeOf(plot, mark) >= plot.scales.x.min && placeOf(plot, mark) <= plot.scales.x.max);

function drawMarks(plot) {
  const { ctx, bbox } = plot;
  ctx.save();
  for (const mark of visibleMarks(plot)) {
    const x = plot.valToPos(placeOf(plot, mark), "x", true);
    const isElection = mark.kind === "election";
    ctx.strokeStyle = colour(mark.kind);
    ctx.lineWidth = (isElection ? 1 : 2) * devicePixelRatio;
    ctx.setLineDash(isElection ? [2 * devicePixelRatio, 3 * devicePixelRatio] : []);
    ctx.beginPath();
    // An election's line is the taller, because that of its version change often covers it.
    ctx.moveTo(x, isElection ? 0 : bbox.top);
    ctx.lineTo(x, bbox.top + bbox.height);
    ctx.stroke();
  }
  ctx.restore();
}

function nameMarks(plot, caption) {
  const isNear = (mark) => Math.abs(plot.valToPos(placeOf(plot, mark), "x") - plot.cursor.left) <= NEAR_PIXELS;
  const near = plot.over.matches(":hover") ? visibleMarks(plot).filter(isNear) : [];
  caption.textContent = near.slice(0, MOST_MARKS_NAMED).map((mark) => mark.label).join("\n");
}

function lineOptions(line, number, unit) {
  // A member has the same colour in every chart.
  const place = line.member && line.label.startsWith(line.member) ? report.members.indexOf(line.member) : number;
  const stroke = () => colour(`line-${place % COLOURS}`);
  return {
    label: line.label,
    stroke,
    width: 1.5,
    points: { show: false, filter: loneValues, size: 5, fill: stroke },
    value(plot, value, index, pointedAt) {
      const shown = pointedAt == null ? plot.data[index][newest(plot)] : value;
      return shown == null ? "–" : unit.format(shown);
    },
  };
}

function options(chart, width, caption) {
  const unit = UNITS[chart.unit];
  const axis = {
    stroke: () => colour("pico-muted-color"),
    grid: { stroke: () => colour("line"), width: 1 },
    ticks: { show: false },
    font: "11px system-ui, sans-serif",
  };
  const time = {
    label: "Time",
    value: (plot, value, _, pointedAt) => moment(pointedAt == null ? plot.data[0].at(newest(plot)) : value, report.step),
  };
  return {
    width,
    height: HEIGHT,
    padding: [10, 16, 0, 0],
    cursor: { y: false, sync: { key: "charts" } },
    legend: { markers: { width: 0, fill: (plot, index) => plot.series[index].stroke?.() } },
    scales: { y: { range: (_, __, most) => [0, 1.08 * Math.max(most, unit.least)] } },
    axes: [
      { ...axis, size: 26, values: (_, ticks, __, ___, step) => ticks.map((at) => tick(at, step)) },
      { ...axis, size: 52, space: 28, incrs: unit.steps, values: (_, ticks) => ticks.map(unit.format) },
    ],
    series: [time, ...chart.lines.map((line, number) => lineOptions(line, number, unit))],
    hooks: { draw: [drawMarks], setCursor: [(plot) => nameMarks(plot, caption)] },
  };
}

const shapeOf = (chart) => JSON.stringify([chart.of, chart.lines.map((line) => line.label)]);
const dataOf = (chart) => [report.times, ...chart.lines.map((line) => line.values)].map((row) => row.slice(firstStep));

// In a whole hour, a new database's first minutes would be a sliver.
function firstStepShown({ range, times, charts }) {
  if (range !== "1h") return 0;
  const first = times.findIndex((_, n) => charts.some((chart) => chart.lines.some((line) => line.values[n] != null)));
  return Math.max(0, Math.min(first, times.length - FEWEST_STEPS));
}

function add(chart, before) {
  const card = document.getElementById("chart-card").content.firstElementChild.cloneNode(true);
  const [heading, holder, caption] = card.children;
  const whose = chart.of === "primary" ? "on the primary" : chart.of && `on ${chart.of}`;
  card.id = card.dataset.chart = chart.key;
  card.style.setProperty("--legend-columns", chart.lines.length > 3 && chart.of ? 2 : 1);
  heading.children[0].textContent = chart.title;
  heading.children[1].textContent = [UNITS[chart.unit].caption, whose].filter(Boolean).join(", ");
  grid.insertBefore(card, before);
  const plot = new uPlot(options(chart, holder.clientWidth, caption), dataOf(chart), holder);
  drawn.set(chart.key, { card, plot, shape: shapeOf(chart) });
}

function update(plot, chart) {
  // Whoever has zoomed in is looking at the past.
  if (!isZoomed(plot)) plot.setData(dataOf(chart));
}

function draw() {
  report = JSON.parse(document.getElementById("above-charts").dataset.charts);
  marks = report.marks.map((mark) => ({ ...mark, seconds: Date.parse(mark.at) / 1000 }));
  firstStep = firstStepShown(report);
  const shapes = new Map(report.charts.map((chart) => [chart.key, shapeOf(chart)]));
  for (const [key, { card, plot, shape }] of drawn) {
    if (shapes.get(key) === shape) continue;
    plot.destroy();
    card.remove();
    drawn.delete(key);
  }
  report.charts.forEach((chart, place) => {
    if (drawn.has(chart.key)) update(drawn.get(chart.key).plot, chart);
    else add(chart, grid.children[place] ?? null);
  });
}

function fit() {
  for (const { plot } of drawn.values()) {
    const width = plot.root.parentElement.clientWidth;
    if (width !== plot.width) plot.setSize({ width, height: HEIGHT });
  }
}

draw();
// An alert links to its chart, which did not exist yet when the browser looked for it.
drawn.get(location.hash.slice(1))?.card.scrollIntoView({ block: "center" });
document.addEventListener("htmx:afterSettle", (event) => event.target.id === "above-charts" && draw());
new ResizeObserver(fit).observe(grid);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const { plot } of drawn.values()) plot.redraw(false, true);
});
