// Fill the page of a result, and draw it again whenever its address changes.

const canDraw = report.view.x !== null;

// The page draws nothing that might be wrong: it gives the command that has the answer.
function drawCommand(view, held, passing) {
  const panel = byId("by-command");
  const nothingTicked = view.filters.some(({ column, dropped }) => dropped?.size === column.levels?.length && dropped);
  panel.hidden = (held && passing) || !view.objectives.length || nothingTicked;
  const intro = held ? "This gives the nearest miss:" : "The page has no room for the points of this view. This command answers it:";
  if (!panel.hidden) panel.replaceChildren(element("p", {}, intro), commandBox(paretoCommand(view)));
}

function currentView() {
  const view = readView();
  const held = isHeld(view);
  const allSeries = held ? seriesOf(view) : [];
  return { view, held, allSeries, shown: allSeries.filter((series) => !view.hidden.has(series.key)) };
}

function redraw() {
  const { view, held, allSeries, shown } = currentView();
  const rows = rowsOf(shown, view);
  const drawn = canDraw && held;
  byId("drawing").hidden = byId("caption").hidden = byId("save").hidden = !drawn;
  drawCommand(view, held, allSeries.length > 0);
  drawDetail(rows);
  drawLegend(allSeries, view);
  drawTable(rows, view);
  drawBottlenecks(shown);
  if (drawn) drawChart(shown, view);
}

function listenToChart() {
  Plotly.newPlot("chart", [], {}, CHART_OPTIONS);
  byId("chart").on("plotly_click", ({ points }) => choosePoint(points[0].customdata));
  // The panel of a point takes some of the chart's width.
  new ResizeObserver(() => byId("chart").offsetParent && Plotly.Plots.resize("chart")).observe(byId("drawing"));
}

function startExplorer() {
  const thenRedraw = (change) => (event) => {
    change(event);
    redraw();
  };
  buildControls();
  byId("x").parentNode.hidden = byId("y").parentNode.hidden = !canDraw;
  byId("controls").onsubmit = (event) => event.preventDefault();
  byId("controls").oninput = thenRedraw(noteInput);
  byId("legend").oninput = thenRedraw(() =>
    changeAddress({ hide: [...byId("legend").querySelectorAll("input:not(:checked)")].map((box) => box.value) }),
  );
  byId("reset").onclick = thenRedraw(() => changeAddress(Object.fromEntries([...address.keys()].map((key) => [key, null]))));
  byId("more").onclick = thenRedraw(() => (listedRows += PAGE_ROWS));
  byId("save").onclick = () => {
    const { view, shown } = currentView();
    savePicture(pictureOf(shown, view));
  };
  onhashchange = thenRedraw(() => (address = new URLSearchParams(location.hash.slice(1))));
  onclick = ({ target }) => filters.forEach(({ node }) => node.contains(target) || (node.open = false));
  darkTheme.onchange = narrowScreen.onchange = redraw;
  if (canDraw) listenToChart();
  redraw();
}

byId("explorer").hidden = report.held.complete && !everyPoint.length;
if (!byId("explorer").hidden) startExplorer();
