// The table of points, and the bars of bottlenecks.

const PAGE_ROWS = 100;
const tableColumns = columns.filter((column) => column.in_table);
const bottleneck = columnNamed.get("bottleneck");
const alignment = (column) => (column.axis ? "number" : "");
const dot = (colour) => element("span", { className: "dot", style: `background: ${colour}` });

let listedRows = PAGE_ROWS;

// The address has the column's name, after a minus if the order is descending.
function sortOrder(view) {
  const text = address.get("sort") ?? "";
  const by = columnNamed.get(text.replace(/^-/, ""));
  return by ? { by, descending: text.startsWith("-") } : { by: view.x, descending: view.x?.optimised && view.x.better > 0 };
}

function compareRows({ by, descending }, a, b) {
  const sign = descending ? -1 : 1;
  if (!by.axis) return sign * cellText(by, a.point).localeCompare(cellText(by, b.point), "en", { numeric: true });
  const [first, second] = [by.values[a.point], by.values[b.point]];
  return Number.isNaN(first) - Number.isNaN(second) || sign * (first - second);
}

function heading(column, order) {
  const button = element("button", { type: "button", title: column.help }, column.name);
  const cell = element("th", { className: alignment(column) }, button, element("small", {}, column.unit));
  if (column === order.by) cell.ariaSort = order.descending ? "descending" : "ascending";
  cell.onclick = () => {
    const descending = column === order.by ? !order.descending : column.better > 0;
    changeAddress({ sort: `${descending ? "-" : ""}${column.name}` });
    redraw();
    byId("points").querySelector("[aria-sort] button").focus();
  };
  return cell;
}

// Tab reaches the first row, and the arrow keys move among them.
function pointRow({ point, colour }, at) {
  const cells = tableColumns.map((column) => element("td", { className: alignment(column) }, cellText(column, point)));
  cells[0]?.prepend(dot(colour ?? "transparent"));
  const row = element("tr", { className: colour ? "" : "behind", tabIndex: at ? -1 : 0 }, ...cells);
  row.dataset.point = point;
  row.onclick = () => choosePoint(point);
  row.onkeydown = (event) => {
    const next = { ArrowDown: row.nextSibling, ArrowUp: row.previousSibling }[event.key];
    if (next) next.focus();
    else if (["Enter", " "].includes(event.key)) choosePoint(point);
    else return;
    event.preventDefault();
  };
  return row;
}

function rowsOf(allSeries, view) {
  return allSeries.flatMap(({ front, behind, colour }) => [
    ...front.map((point) => ({ point, colour })),
    ...(view.behind ? behind : []).map((point) => ({ point, colour: view.own ? colour : null })),
  ]);
}

function drawTable(rows, view) {
  const order = sortOrder(view);
  if (order.by) rows.sort((a, b) => compareRows(order, a, b));
  byId("points").replaceChildren(
    element("thead", {}, element("tr", {}, ...tableColumns.map((column) => heading(column, order)))),
    element("tbody", {}, ...rows.slice(0, listedRows).map(pointRow)),
  );
  const listed = Math.min(listedRows, rows.length).toLocaleString("en-US");
  byId("listed").textContent = `${listed} of ${counted(rows.length, "point")}. A dot marks those on a front.`;
  byId("more").hidden = listedRows >= rows.length;
  byId("points-section").hidden = !rows.length;
}

function drawBottlenecks(allSeries) {
  byId("bottlenecks-section").hidden = !bottleneck || !allSeries.length;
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
  byId("bottlenecks").replaceChildren(
    ...allSeries.flatMap((series) => [element("div", {}, series.name), bar(series)]),
  );
  byId("bottleneck-key").replaceChildren(
    ...Object.entries(report.bottlenecks)
      .filter(([name]) => seen.has(name))
      .flatMap(([name, { colour, meaning }]) => [
        element("dt", {}, dot(colour), name),
        element("dd", {}, meaning),
      ]),
  );
}
