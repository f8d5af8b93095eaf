// The panel of one point: all its figures, their error range, and its launch command.

// The figures that follow the time of a token, which is what `uncertainty` is the error of.
const RANGED = ["speed", "tpot", "cost"];

function figureEntry(column, point) {
  const error = columnNamed.get("uncertainty")?.values[point];
  const value = column.values?.[point];
  const ends = RANGED.includes(column.name) && Number.isFinite(error * value) ? [value / (1 + error), value * (1 + error)] : [];
  const range = element("small", {}, ends.map((end) => numberText(column, end)).join(" to "));
  return element("div", {}, element("dt", { title: column.help }, column.name), element("dd", {}, textWithUnit(column, point), range));
}

function launchPart(point) {
  const [commands, exporting] = [launchCommands(point), exportCommand(point)];
  if (!commands && !exporting) return [];
  const intro = commands ? [] : [element("p", {}, "This prints the commands that serve and measure it:")];
  return [element("h3", {}, "Launch"), ...intro, commandBox(commands ?? exporting)];
}

// The panel closes when a filter takes its point out of the table.
function drawDetail(rows) {
  const point = Number.parseInt(address.get("point"));
  const panel = byId("detail");
  panel.hidden = !rows.some((row) => row.point === point);
  if (panel.hidden) return;
  const close = element("button", { type: "button", onclick: () => closeDetail(point) }, "Close");
  const limit = bottleneck && cellText(bottleneck, point);
  const advice = limit ? [element("b", {}, `Limited by ${limit}. `), report.bottlenecks[limit]?.meaning ?? ""] : [];
  const ranges = columnNamed.has("uncertainty") ? " Four of five like measurements fall in the small ranges." : "";
  panel.onkeydown = ({ key }) => {
    if (key === "Escape") closeDetail(point);
  };
  panel.replaceChildren(
    element("h3", {}, "This point", close),
    element("p", {}, ...advice, ranges),
    element("dl", {}, ...columns.map((column) => figureEntry(column, point))),
    ...launchPart(point),
  );
}

function choosePoint(point) {
  changeAddress({ point });
  redraw();
  byId("detail").focus();
}

function closeDetail(point) {
  changeAddress({ point: null });
  redraw();
  byId("points").querySelector(`[data-point="${point}"]`)?.focus({ preventScroll: true });
}
