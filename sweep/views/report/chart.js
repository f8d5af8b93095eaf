// The fronts as a plotly chart, and the caption that says how far to trust them.

const MOST_DRAWN_BEHIND = 2500;
const FEW_POINTS = 20; // a longer front gets smaller markers

// Plotly reads tags, entities, %{templates} and $TeX$ in any text.
const asText = (text) => text.replace(/[&<>%$]/g, (c) => `&#${c.charCodeAt(0)};`);

const onHover = columns.filter((column) => column.hover);

function hoverText(point, { x, y }) {
  const line = (column) => `${asText(column.name)}: ${asText(textWithUnit(column, point))}`;
  const others = onHover.filter((column) => column !== x && column !== y);
  return [`<b>${line(x)}</b>`, `<b>${line(y)}</b>`, ...others.map(line)].join("<br>");
}

function trace(points, series, view) {
  return {
    type: "scatter",
    name: asText(series.name),
    legendgroup: `${series.first},${series.second}`,
    x: points.map((point) => view.x.values[point]),
    y: points.map((point) => view.y.values[point]),
    customdata: points,
    hovertext: points.map((point) => hoverText(point, view)),
    hoverinfo: "text",
    hoverlabel: { bordercolor: series.colour },
  };
}

function frontTrace(series, view) {
  const { colour: color, dash, symbol, front } = series;
  return {
    ...trace(front, series, view),
    mode: "lines+markers",
    line: { color, dash, width: 2.25 },
    marker: { color, symbol, size: front.length <= FEW_POINTS ? 7 : 4.5 },
  };
}

function behindTrace(series, view, stride) {
  return {
    ...trace(series.behind.filter((_, at) => at % stride === 0), series, view),
    mode: "markers",
    showlegend: false,
    marker: { color: series.colour, symbol: series.symbol, size: 5, opacity: 0.22 },
  };
}

function axisLayout(column, values) {
  const axis = structuredClone(column.axis);
  const sorted = Float32Array.from(values).sort();
  if (column.share || !(sorted[0] > 0)) return { ...axis, type: "linear" };
  // Left alone, plotly labels every digit of a decade, and the labels collide.
  const decades = Math.log10(sorted.at(-1) / sorted[0]);
  return { ...axis, type: "log", ...(decades < 0.8 ? {} : { dtick: decades < 3.5 ? "D2" : 1 }) };
}

function drawChart(allSeries, view) {
  const behind = view.behind ? allSeries.flatMap((series) => series.behind).length : 0;
  const stride = Math.ceil(behind / MOST_DRAWN_BEHIND);
  const traces = [
    ...(behind ? allSeries.map((series) => behindTrace(series, view, stride)) : []),
    ...allSeries.map((series) => frontTrace(series, view)),
  ];
  const layout = {
    ...structuredClone(report.style.layout),
    xaxis: axisLayout(view.x, traces.flatMap((each) => each.x)),
    yaxis: axisLayout(view.y, traces.flatMap((each) => each.y)),
    showlegend: view.per.length > 0,
  };
  if (!traces.length) {
    layout.xaxis.visible = layout.yaxis.visible = false;
    layout.annotations = [{ ...report.style.notice, text: "No point passes the filters on these axes." }];
  }
  Plotly.react("chart", traces, layout, {
    responsive: true,
    displaylogo: false,
    modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
    toImageButtonOptions: { filename: "fronts", scale: 2 },
  });
  writeCaption(view, stride);
}

function isExact({ x, y, per, filtered }) {
  if (report.held.complete) return true;
  const { axes, settings } = report.held;
  const chosen = [...per, ...filtered].map((column) => column.name);
  return (
    x !== y &&
    [x, y].every((axis) => axes.includes(axis.name)) &&
    chosen.every((name) => settings.includes(name))
  );
}

function writeCaption(view, stride) {
  const way = (column) => `${column.better > 0 ? "higher" : "lower"} ${column.name}`;
  const exact = isExact(view);
  const free = columns.filter((column) => column.setting && ![view.x, view.y, ...view.per].includes(column));
  const sentences = [
    `Each line joins the points that no other in its group beats on both ${way(view.x)} and ${way(view.y)}.`,
    free.length ? `It takes the best over ${free.map((column) => column.name).join(", ")}.` : "",
    exact ? "" : "These are fronts of the points that the page holds: the whole result may have better ones.",
    exact && !report.held.complete ? "These fronts are exact." : "",
    stride > 1 ? `One in ${stride} of the points behind them is drawn.` : "",
    report.held.note,
  ];
  Object.assign(byId("caption"), { textContent: sentences.filter(Boolean).join(" "), className: exact ? "" : "partial" });
}
