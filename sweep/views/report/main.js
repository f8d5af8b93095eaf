// Fill the page, and redraw it when a control changes.

const canDraw = report.view.x !== null;

function redraw() {
  const view = readControls();
  const allSeries = seriesOf(view.points, view);
  if (canDraw) drawChart(allSeries, view);
  listPoints(allSeries, view);
  drawLimits(allSeries);
}

function startExplorer() {
  buildControls();
  byId("picture").hidden = byId("x").parentNode.hidden = byId("y").parentNode.hidden = !canDraw;
  document.querySelector("aside").oninput = redraw;
  byId("filters").onsubmit = (event) => event.preventDefault();
  byId("reset").onclick = () => {
    byId("filters").reset();
    redraw();
  };
  byId("more").onclick = () => {
    listing.length += PAGE_ROWS;
    drawTable();
  };
  redraw();
  if (canDraw) byId("chart").on("plotly_click", ({ points }) => showPoint(points[0].customdata));
}

byId("counts").textContent = report.summary;
byId("fixed").append(
  ...report.fixed.map(([name, value]) => element("span", {}, `${name} `, element("b", {}, value))),
);
byId("notes").append(...report.notes.map(noteSection));
byId("footer").textContent = report.footer;
byId("explorer").hidden = !everyPoint.length;
if (everyPoint.length) startExplorer();
