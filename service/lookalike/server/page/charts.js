// Plotly charts in the reports' theme. They are drawn once they are in the document.

import { el, fill, whenShown } from "./dom.js";

const theme = await (await fetch("static/theme.json")).json();

export const colors = theme.colors;

/** Plotly reads tags in any label, links included, and templates in some. */
export const label = (text) =>
  String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;").replaceAll("%{", "%&#123;");

export const axis = (title, options = {}) => ({ title: { text: label(title), standoff: 8, font: { size: 12 } }, ...options });

export const line = (name, x, y, color, width, options = {}) => ({
  name: label(name), x, y, mode: "lines", showlegend: name !== "", line: { color, width }, ...options,
});

export const dots = (name, x, y, marker, texts, options = {}) => ({
  name: label(name), x, y, marker, mode: "markers", text: texts.map(label), hoverinfo: "text", ...options,
});

/** `onclick` is given the point that was clicked. */
export function chart(traces, { xaxis, yaxis, ...others }, onclick) {
  const holder = el("div", { className: "chart" });
  const layout = {
    ...theme.layout,
    font: { ...theme.layout.font, size: 12 },
    hovermode: "closest",
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a swipe must scroll the page
    xaxis: { ...theme.layout.xaxis, automargin: true, ...xaxis },
    yaxis: { ...theme.layout.yaxis, automargin: true, ...yaxis },
    ...others,
  };
  whenShown(holder, () => {
    Plotly.newPlot(holder, traces.filter(Boolean), layout, { responsive: true, displayModeBar: false, showTips: false });
    if (onclick) holder.on("plotly_click", ({ points }) => onclick(points[0]));
  });
  return holder;
}

/** A word-sized line of `values`, blue past `split`. Missing ones are skipped. */
export function sparkline(values, split) {
  const known = values.filter((value) => value !== null);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const points = values.map((value, at) => (value === null ? "" : `${at},${(20 * (high - value)) / (high - low || 1)}`));
  const parts = [[points.slice(0, split + 1), colors.ink], [points.slice(split), colors.blue]];
  const lines = parts.map(([some, stroke]) => svg("polyline", { points: some.join(" "), stroke }));
  return svg("svg", { class: "sparkline", viewBox: `0 0 ${values.length - 1} 20`, preserveAspectRatio: "none", "aria-hidden": true }, ...lines);
}

function svg(tag, attributes, ...children) {
  const element = fill(document.createElementNS("http://www.w3.org/2000/svg", tag), children);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

export function releaseCharts(parent) {
  for (const holder of parent.querySelectorAll(".chart")) Plotly.purge(holder);
}
