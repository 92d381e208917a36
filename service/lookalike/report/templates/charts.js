for (const holder of document.querySelectorAll("script.chart")) {
  const { data, layout } = JSON.parse(holder.textContent);
  const options = { responsive: true, displayModeBar: false };
  Plotly.newPlot(holder.previousElementSibling, data, layout, options);
}
