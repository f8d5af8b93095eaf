// The embedded points, their wording, and their fronts.

const ARRAYS = { uint8: Uint8Array, uint16: Uint16Array, int32: Int32Array, float32: Float32Array, float64: Float64Array };

function unpacked({ type, data }) {
  return new ARRAYS[type](Uint8Array.from(atob(data), (c) => c.charCodeAt(0)).buffer);
}

// A column with `levels` has `codes`, which are positions in them. One with an `axis` has `values`.
const columns = report.columns.map((column) => {
  if (!column.levels) return { ...column, values: unpacked(column.values) };
  const codes = unpacked(column.codes);
  const numbers = column.levels.map(Number);
  return { ...column, codes, values: column.axis && Float64Array.from(codes, (code) => numbers[code]) };
});
const columnNamed = new Map(columns.map((column) => [column.name, column]));
const withinLimits = unpacked(report.within_limits);
const onOwnFront = report.own_front && unpacked(report.own_front.members);
const everyPoint = Array.from(withinLimits.keys());

const inFull = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 7 });
const inBrief = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });

function numberText(column, value) {
  if (Number.isNaN(value)) return column.setting ? "none" : "unknown";
  if (column.share) return `${inBrief.format(100 * value)}%`;
  const thousands = Math.min(Math.floor(Math.log10(Math.abs(value)) / 3), 6);
  if (thousands >= 3) return `${inBrief.format(value / 1000 ** thousands)}${"GTPE"[thousands - 3]}`;
  return (column.setting ? inFull : inBrief).format(value);
}

const levelText = (column, code) => (column.axis ? numberText(column, Number(column.levels[code])) : column.levels[code]);
const cellText = (column, point) => (column.axis ? numberText(column, column.values[point]) : column.levels[column.codes[point]]);

function textWithUnit(column, point) {
  const bare = !column.unit || Number.isNaN(column.values?.[point]);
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

// A result that fronts are grouped by gets levels too.
function withLevels(column) {
  if (!column.levels) {
    const distinct = [...new Set(column.values.toSorted())];
    const codeOf = new Map(distinct.map((value, code) => [value, code]));
    column.groups = { levels: distinct, codes: Uint32Array.from(column.values, (value) => codeOf.get(value)) };
  }
  return column.groups ?? column;
}

// The points that no other beats in one or two objectives, ties included, best in the first first.
function frontOf(points, [first, second = first]) {
  const across = (point) => first.better * first.values[point];
  const up = (point) => second.better * second.values[point];
  const front = [];
  for (const point of points.toSorted((a, b) => across(b) - across(a) || up(b) - up(a))) {
    const last = front.at(-1);
    const tied = up(point) === up(last) && across(point) === across(last);
    if (last === undefined || up(point) > up(last) || tied) front.push(point);
  }
  return front;
}

// A setting on an axis is not optimised: each of its values gets its own best points.
function bestOf(points, { objectives, along }) {
  if (!objectives.length) return points;
  if (!along.length) return frontOf(points, objectives);
  const [{ values, codes }] = along;
  const best = [...grouped(points, (point) => codes[point]).values()].flatMap((own) => frontOf(own, objectives));
  return best.sort((a, b) => values[a] - values[b]);
}

// The first grouping that varies sets the colour, and the rest together set dash and symbol.
function lookOf(groupings, point) {
  const { colours, dashes, symbols } = report.style;
  const [leading, ...rest] = groupings.filter(({ levels }) => levels.length > 1);
  const first = leading?.codes[point] ?? 0;
  const second = rest.reduce((number, { levels, codes }) => number * levels.length + codes[point], 0);
  return {
    order: [first, second],
    colour: visible(colours[first % colours.length]),
    dash: dashes[second % dashes.length],
    symbol: symbols[(second + Math.floor(first / colours.length)) % symbols.length],
  };
}

// One series for each combination of the `per` columns.
function seriesOf(view) {
  const groupings = view.per.map(withLevels);
  const comparable = (point) => view.objectives.every((column) => Number.isFinite(column.values[point]));
  const word = (column, point) => (column.axis ? `${column.name} ` : "") + cellText(column, point);
  const groups = grouped(view.points.filter(comparable), (point) => groupings.map(({ codes }) => codes[point]).join());
  const series = [...groups].map(([key, members]) => {
    const front = bestOf(members, view);
    const onFront = new Set(front);
    return {
      key,
      front,
      behind: members.filter((point) => !onFront.has(point)),
      name: view.per.map((column) => word(column, members[0])).join(" · ") || "all points",
      ...lookOf(groupings, members[0]),
    };
  });
  return series.sort((a, b) => a.order[0] - b.order[0] || a.order[1] - b.order[1]);
}

// Whether the held points give the same fronts as the whole result. A held front does so for any
// choice among its keys, and for a limit that asks one of its objectives to be better.
function isHeld({ own, objectives, along, per, limits, filters }) {
  if (report.held.complete || own) return true;
  const names = objectives.map((column) => column.name);
  const keys = [...along, ...per].map((column) => column.name);
  if (limits) keys.push(report.held.limits_key);
  for (const { column, low, high } of filters) {
    const onlyBetter = names.includes(column.name) && (column.better > 0 ? high : low) === null;
    if (!onlyBetter) keys.push(column.name);
  }
  return report.held.fronts.some(
    (front) =>
      front.objectives.length === names.length &&
      names.every((name) => front.objectives.includes(name)) &&
      keys.every((name) => front.keys.includes(name)),
  );
}
