// The fronts as a plotly chart, with its legend, its caption and its saved picture.

const MOST_DRAWN_BEHIND = 2500;
const FEW_POINTS = 20; // a longer front gets smaller markers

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
    marker: { color: series.colour, symbol: series.symbol, size: 5, opacity: view.own ? 0.7 : 0.25 },
  };
}

function axisLayout(column, values) {
  const axis = structuredClone(column.axis);
  const sorted = Float32Array.from(values).sort();
  if (column.share || !(sorted[0] > 0)) return { ...axis, type: "linear" };
  // Left alone, plotly labels every digit of a decade, and the labels collide. It gives a lone value two decades.
  const decades = Math.log10(sorted.at(-1) / sorted[0]);
  return { ...axis, type: "log", ...(decades > 0 && decades < 0.8 ? {} : { dtick: decades < 3.5 ? "D2" : 1 }) };
}

function figureOf(allSeries, view) {
  const behind = view.behind ? allSeries.flatMap((series) => series.behind).length : 0;
  const stride = Math.ceil(behind / MOST_DRAWN_BEHIND);
  const data = [
    ...(behind ? allSeries.map((series) => behindTrace(series, view, stride)) : []),
    ...allSeries.map((series) => frontTrace(series, view)),
  ];
  const layout = {
    ...report.style.layout,
    xaxis: axisLayout(view.x, data.flatMap((each) => each.x)),
    yaxis: axisLayout(view.y, data.flatMap((each) => each.y)),
    showlegend: false,
  };
  if (!data.length) {
    layout.xaxis.visible = layout.yaxis.visible = false;
    layout.annotations = [{ ...report.style.notice, text: "No point passes." }];
  }
  return { data, layout: themed(layout), stride };
}

function drawChart(allSeries, view) {
  const { data, layout, stride } = figureOf(allSeries, view);
  Plotly.react("chart", data, layout, CHART_OPTIONS);
  byId("caption").textContent = caption(view, stride);
}

function caption({ own, objectives, along, per }, stride) {
  const way = (column) => `${column.better > 0 ? "higher" : "lower"} ${column.name}`;
  const free = columns.filter((column) => column.setting && ![...objectives, ...along, ...per].includes(column));
  const each = along.length ? `, for each ${along[0].name}` : "";
  const sentences = own
    ? [`Every point is on the front of ${report.own_front.goals}.`, "Lines join the best of them on these axes."]
    : [
        objectives.length ? `Each line joins the points that no other in its group beats on ${objectives.map(way).join(" and ")}${each}.` : "",
        free.length ? `It takes the best over ${free.map((column) => column.name).join(", ")}.` : "",
      ];
  return [...sentences, stride > 1 ? `One in ${stride} of the other points is drawn.` : ""].filter(Boolean).join(" ");
}

const DASH_PATTERNS = { solid: "", dash: "6 4", dot: "2 3", dashdot: "7 3 2 3", longdash: "11 4" };
const SYMBOL_GLYPHS = { circle: "●", square: "■", diamond: "◆", "triangle-up": "▲", x: "✖", "triangle-down": "▼", star: "★" };

function swatch({ colour, dash, symbol }) {
  const shape = (tag, attributes, ...children) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.append(...children);
    return node;
  };
  const line = shape("path", { d: "M0 7H40", stroke: colour, "stroke-width": 2, "stroke-dasharray": DASH_PATTERNS[dash] });
  const marker = shape("text", { x: 20, y: 11, fill: colour, "text-anchor": "middle", "font-size": 11 }, SYMBOL_GLYPHS[symbol]);
  return shape("svg", { width: 40, height: 14, "aria-hidden": true }, line, marker);
}

// Plotly's own legend cannot be reached by keyboard, and crowds out the chart on a phone.
function drawLegend(allSeries, view) {
  const focused = byId("legend").contains(document.activeElement) && document.activeElement.value;
  const entry = (series) => {
    const box = element("input", { type: "checkbox", value: series.key, checked: !view.hidden.has(series.key) });
    return element("label", { className: "tick" }, box, swatch(series), element("span", {}, series.name));
  };
  byId("legend").replaceChildren(...(view.per.length ? allSeries.map(entry) : []));
  [...byId("legend").querySelectorAll("input")].find((box) => box.value === focused)?.focus();
}

// A picture travels without the page, so it gets the title, the filters and a legend.
function pictureOf(allSeries, view) {
  const { data, layout } = figureOf(allSeries, view);
  const conditions = [
    ...(view.own ? [`front of ${report.own_front.goals}`] : []),
    ...report.fixed.map((pair) => pair.join(" ")),
    ...(view.limits ? report.limits : []),
    ...view.filters.map((filter) => filter.text),
  ];
  const lines = conditions.join(" · ").match(/.{1,140}(?= |$)|.{140}/g) ?? [];
  const subtitle = { text: lines.map((line) => asText(line.trim())).join("<br>"), font: { size: 13, color: themeColour("soft") } };
  const title = { text: asText(document.title), subtitle, font: { size: 20 }, x: 0.02, yref: "container", y: 0.95 };
  const margin = { ...report.style.layout.margin, t: 80 + 17 * lines.length };
  return { data, layout: { ...layout, title, margin, showlegend: view.per.length > 0 } };
}

const savePicture = (figure) => Plotly.downloadImage(figure, { filename: "fronts", width: 1100, height: 680, scale: 2 });
