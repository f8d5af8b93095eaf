// Fill the page of a sizing. Its address holds the chosen deployment, as "#point=N".

function drawFigure(id, { data, layout }) {
  const dark = [report.style.darkest, report.style.layout.font.color];
  const recoloured = JSON.parse(JSON.stringify(data), (_, value) => (dark.includes(value) ? themeColour("ink") : value));
  const legend = { orientation: "h", x: 0, y: 1, yanchor: "bottom" };
  Plotly.react(id, recoloured, themed({ ...layout, legend }), { ...CHART_OPTIONS, displayModeBar: false });
}

function drawSizing() {
  const named = (point) => report.deployments.find((one) => `${one.point}` === `${point}`);
  const chosen = named(new URLSearchParams(location.hash.slice(1)).get("point")) ?? named(report.recommended);
  byId("deployment").value = chosen.point;
  byId("choice").textContent = chosen.text;
  const unavailable = element("p", {}, "No engine has commands for this deployment.");
  byId("launch").replaceChildren(chosen.launch ? commandBox(chosen.launch) : unavailable);
  for (const [id, figure] of Object.entries({ ...chosen.charts, bills: report.bills })) drawFigure(id, figure);
}

byId("sizing").hidden = !report.deployments.length;
if (report.deployments.length) {
  byId("deployment").append(...report.deployments.map(({ label, point }) => new Option(label, point)));
  byId("deployment").oninput = ({ target }) => location.replace(`#point=${target.value}`);
  byId("bills").style.height = `${130 + 46 * report.deployments.length}px`;
  onhashchange = darkTheme.onchange = narrowScreen.onchange = drawSizing;
  drawSizing();
}
