for (const holder of document.querySelectorAll("script.chart")) {
  const { data, layout } = JSON.parse(holder.textContent);
  const options = { responsive: true, displayModeBar: false };
  if (matchMedia("(pointer: coarse)").matches) layout.dragmode = false; // a swipe scrolls
  Plotly.newPlot(holder.previousElementSibling, data, layout, options);
}
