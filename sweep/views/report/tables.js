// The table of points, one point's figures, the bars of bottlenecks, and the tables of notes.

const PAGE_ROWS = 100;
const listing = { rows: [], length: PAGE_ROWS, by: columnNamed.get(report.view.x), descending: true };
const bottleneck = columnNamed.get("bottleneck");
const alignment = (column) => (column.labels ? "" : "number");

function listPoints(allSeries, view) {
  const rows = (points, colour) => points.map((point) => ({ point, colour }));
  listing.rows = allSeries.flatMap((series) => [
    ...rows(series.front, series.colour),
    ...(view.behind ? rows(series.behind, null) : []),
  ]);
  listing.length = PAGE_ROWS;
  drawTable();
}

function compareRows(a, b) {
  const { by, descending } = listing;
  const [first, second] = [by.values[a.point], by.values[b.point]];
  const unknownLast = Number.isNaN(first) - Number.isNaN(second);
  const order = by.labels
    ? by.labels[first].localeCompare(by.labels[second], "en", { numeric: true })
    : first - second;
  return unknownLast || (descending ? -order : order);
}

function heading(column) {
  const button = element("button", { type: "button", title: column.help }, column.name);
  const cell = element("th", { className: alignment(column) }, button, element("small", {}, column.unit));
  if (column === listing.by) cell.ariaSort = listing.descending ? "descending" : "ascending";
  cell.onclick = () => {
    listing.descending = column === listing.by ? !listing.descending : column.better > 0;
    listing.by = column;
    drawTable();
    byId("points").querySelector("[aria-sort] button").focus();
  };
  return cell;
}

function pointRow({ point, colour }) {
  const cells = columns.map((column) =>
    element("td", { className: alignment(column) }, cellText(column, point)),
  );
  cells[0]?.prepend(dot(colour ?? "transparent"));
  return element("tr", { className: colour ? "" : "behind", onclick: () => showPoint(point) }, ...cells);
}

function drawTable() {
  const { rows, length, by } = listing;
  if (by) rows.sort(compareRows);
  byId("points").replaceChildren(
    element("thead", {}, element("tr", {}, ...columns.map(heading))),
    element("tbody", {}, ...rows.slice(0, length).map(pointRow)),
  );
  const listed = Math.min(length, rows.length).toLocaleString("en-US");
  byId("listed").textContent = `${listed} of ${counted(rows.length, "point")}. A dot marks those on a front.`;
  byId("more").hidden = length >= rows.length;
}

function showPoint(point) {
  const entry = (column) =>
    element("div", {}, element("dt", {}, column.name), element("dd", {}, textWithUnit(column, point)));
  const limit = bottleneck && cellText(bottleneck, point);
  const advice = limit ? [element("b", {}, `Limited by ${limit}. `), report.bottlenecks[limit].meaning] : [];
  const detail = byId("detail");
  detail.replaceChildren(element("p", {}, ...advice), element("dl", {}, ...columns.map(entry)));
  detail.hidden = false;
  detail.scrollIntoView({ block: "nearest" });
}

function drawLimits(allSeries) {
  byId("limits-section").hidden = !bottleneck || !allSeries.length;
  if (!bottleneck) return;
  const seen = new Set();
  const bar = ({ front }) => {
    const byLimit = grouped(front, (point) => cellText(bottleneck, point));
    const parts = Object.keys(report.bottlenecks).filter((name) => byLimit.has(name)).map((name) => {
      seen.add(name);
      const share = byLimit.get(name).length / front.length;
      const title = `${name} ${Math.round(100 * share)}%`;
      const style = `width: ${100 * share}%; background: ${report.bottlenecks[name].colour}`;
      return element("span", { title, style }, share > 0.12 ? title : "");
    });
    return element("div", { className: "bar" }, ...parts);
  };
  byId("limits").replaceChildren(
    ...allSeries.flatMap((series) => [element("div", {}, series.name), bar(series)]),
  );
  byId("limit-key").replaceChildren(
    ...Object.entries(report.bottlenecks)
      .filter(([name]) => seen.has(name))
      .flatMap(([name, { colour, meaning }]) => [
        element("dt", {}, dot(colour), name),
        element("dd", {}, meaning),
      ]),
  );
}

// A number is set to the right, and a list folds away.
function noteCell(value) {
  if (typeof value === "number") return element("td", { className: "number" }, value.toLocaleString("en-US"));
  if (!Array.isArray(value)) return element("td", {}, value);
  const list = element("ul", {}, ...value.map((line) => element("li", {}, line)));
  const summary = element("summary", {}, counted(value.length, "source"));
  return element("td", {}, element("details", {}, summary, list));
}

function noteSection({ title, text, headings, rows }) {
  const section = element("section", {}, element("h2", {}, title), element("p", {}, text));
  if (!rows.length) return section;
  const head = headings.map((name, at) =>
    element("th", { className: typeof rows[0][at] === "number" ? "number" : "" }, name),
  );
  const table = element(
    "table",
    {},
    element("thead", {}, element("tr", {}, ...head)),
    element("tbody", {}, ...rows.map((row) => element("tr", {}, ...row.map(noteCell)))),
  );
  section.append(element("div", { className: "scroll" }, table));
  return section;
}
