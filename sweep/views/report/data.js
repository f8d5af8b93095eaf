// The embedded points, their wording, and their fronts.

const report = JSON.parse(document.getElementById("data").textContent);

function floats(base64) {
  return new Float32Array(Uint8Array.from(atob(base64), (c) => c.charCodeAt(0)).buffer);
}

// A column with `labels` holds positions in that list.
const columns = report.columns.map((column) => ({ ...column, values: floats(column.values) }));
const columnNamed = new Map(columns.map((column) => [column.name, column]));
const withinLimits = floats(report.within_limits);
const everyPoint = Array.from(withinLimits.keys());

const byId = (id) => document.getElementById(id);

// Strings become text nodes, so no label is ever read as HTML.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function dot(colour) {
  return element("span", { className: "dot", style: `background: ${colour}` });
}

const inFull = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 7 });
const inBrief = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const counted = (count, noun) => `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;

function numberText(column, value) {
  if (Number.isNaN(value)) return column.setting ? "none" : "unknown";
  if (column.share) return `${inBrief.format(100 * value)}%`;
  const thousands = Math.min(Math.floor(Math.log10(Math.abs(value)) / 3), 6);
  if (thousands >= 3) return `${inBrief.format(value / 1000 ** thousands)}${"GTPE"[thousands - 3]}`;
  return (column.setting ? inFull : inBrief).format(value);
}

function cellText(column, point) {
  const value = column.values[point];
  return column.labels ? column.labels[value] : numberText(column, value);
}

function textWithUnit(column, point) {
  const bare = !column.unit || Number.isNaN(column.values[point]);
  return bare ? cellText(column, point) : `${cellText(column, point)} ${column.unit}`;
}

function grouped(points, keyOf) {
  const groups = new Map();
  for (const point of points) {
    const key = keyOf(point);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(point);
  }
  return groups;
}

// Each distinct value's position among all the points, so that colours outlast a filter.
function ranks(column) {
  column.ranks ??= new Map([...new Set(column.values.toSorted())].map((value, at) => [value, at]));
  return column.ranks;
}

// The points that no other beats on both axes, ties included, from the best `x` to the worst.
function frontOf(points, x, y) {
  const across = (point) => x.better * x.values[point];
  const up = (point) => y.better * y.values[point];
  const front = [];
  for (const point of points.toSorted((a, b) => across(b) - across(a) || up(b) - up(a))) {
    const last = front.at(-1);
    const tied = up(point) === up(last) && across(point) === across(last);
    if (last === undefined || up(point) > up(last) || tied) front.push(point);
  }
  return front;
}

// One series for each combination of the `per` columns: the first sets colour, the second shape.
function seriesOf(points, { x, y, per }) {
  const { colours, dashes, symbols } = report.style;
  const drawable = (point) => [x, y].every((axis) => !axis || Number.isFinite(axis.values[point]));
  const position = (point) => per.map((column) => ranks(column).get(column.values[point]));
  const groups = grouped(points.filter(drawable), (point) => position(point).join());
  const series = [...groups.values()].map((members) => {
    const [first = 0, second = 0] = position(members[0]);
    const front = x && y ? frontOf(members, x, y) : members;
    const onFront = new Set(front);
    return {
      first,
      second,
      front,
      behind: members.filter((point) => !onFront.has(point)),
      name: per.map((column) => seriesWord(column, members[0])).join(" · ") || "all points",
      colour: colours[first % colours.length],
      dash: dashes[second % dashes.length],
      symbol: symbols[(second + Math.floor(first / colours.length)) % symbols.length],
    };
  });
  return series.sort((a, b) => a.second - b.second || a.first - b.first);
}

function seriesWord(column, point) {
  return column.labels ? cellText(column, point) : `${column.name} ${cellText(column, point)}`;
}
