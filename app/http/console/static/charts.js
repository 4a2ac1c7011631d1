// Charts, made with Chart.js.

import { h, whenShown } from "./dom.js";
import { number } from "./format.js";
import { screenSignal } from "./place.js";

const COLOURS = ["#0f5c6e", "#d9822b", "#b3261e", "#5b4b9a", "#3d7d44", "#6b7780"];
const MOST_POINTS = 150;

/** A chart of some named series over time. */
export class LiveChart {
  /**
   * @param {string} title
   * @param {(value: number) => string} write
   */
  constructor(title, write = number) {
    const canvas = h("canvas", { role: "img", "aria-label": title });
    this.latest = h("p", { class: "note" }, "Waiting for a second reading…");
    this.write = write;
    this.element = h(
      "section",
      { class: "card", "aria-label": title },
      h("h2", {}, title),
      this.latest,
      h("div", { class: "chart" }, canvas),
    );
    this.chart = draw(canvas, "line", {
      x: {
        type: "time",
        time: { minUnit: "second", displayFormats: { second: "HH:mm:ss" } },
        ticks: { maxTicksLimit: 4, maxRotation: 0 },
      },
      y: { beginAtZero: true, suggestedMax: 1, ticks: { maxTicksLimit: 5, callback: write } },
    });
  }

  /** @param {Record<string, number>} values are by series. NaN leaves a gap. */
  add(values) {
    const series = this.chart.data.datasets;
    for (const [label, y] of Object.entries(values)) {
      const named = (/** @type {any} */ it) => it.label === label;
      if (!series.some(named)) series.push({ label, data: [], ...styleOf(series.length) });
      const { data } = series.find(named);
      if (data.push({ x: Date.now(), y }) > MOST_POINTS) data.shift();
    }
    const written = Object.entries(values).map(
      ([label, y]) => `${label}: ${Number.isNaN(y) ? "none" : this.write(y)}`,
    );
    this.latest.textContent = written.join(" · ");
    this.chart.update();
  }
}

/**
 * @param {string[]} labels
 * @param {{label: string, data: number[]}[]} series
 * @param {boolean} isLine
 */
export function chartOfRows(labels, series, isLine) {
  const canvas = h("canvas", { role: "img", "aria-label": "The rows as a chart" });
  const element = h("div", { class: "chart" }, canvas);
  whenShown(element, () => {
    const chart = draw(canvas, isLine ? "line" : "bar", { y: { beginAtZero: true } });
    chart.data = { labels, datasets: series.map((it, place) => ({ ...it, ...styleOf(place) })) };
    chart.update();
  });
  return element;
}

/** @param {number} place */
function styleOf(place) {
  const colour = COLOURS[place % COLOURS.length];
  return { borderColor: colour, backgroundColor: colour, borderWidth: 2, pointRadius: 1 };
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {string} type
 * @param {object} scales
 */
function draw(canvas, type, scales) {
  const plugins = { legend: { position: "bottom", labels: { boxWidth: 10, boxHeight: 10 } } };
  const options = { animation: false, maintainAspectRatio: false, plugins, scales };
  const chart = new Chart(canvas, { type, data: { datasets: [] }, options });
  screenSignal().addEventListener("abort", () => chart.destroy());
  return chart;
}
