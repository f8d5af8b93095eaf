// The choice of axes and groups, and the filters.

const MOST_TICK_BOXES = 12; // a number with more values than this gets a range
const MOST_GROUPS = 100;

function tickBox(text, properties) {
  const box = element("input", { type: "checkbox", defaultChecked: true, ...properties });
  return [box, element("label", { className: "tick" }, box, text)];
}

function tickFilter(column) {
  const text = (value) => (column.labels ? column.labels[value] : numberText(column, value));
  const ticks = new Map([...ranks(column).keys()].map((value) => [value, tickBox(text(value))]));
  const boxes = [...ticks.values()].map(([box]) => box);
  const toggle = element("button", { type: "button" }, "All or none");
  toggle.onclick = () => {
    const checked = !boxes.every((box) => box.checked);
    for (const box of boxes) box.checked = checked;
    toggle.dispatchEvent(new Event("input", { bubbles: true }));
  };
  const labels = [...ticks.values()].map(([, label]) => label);
  return {
    body: element("div", {}, ...(boxes.length > 4 ? [toggle] : []), ...labels),
    test() {
      if (boxes.every((box) => box.checked)) return null;
      return (value) => ticks.get(value)[0].checked;
    },
  };
}

function rangeFilter(column) {
  const [low, high] = ["min", "max"].map((end) =>
    element("input", { type: "number", step: "any", placeholder: end, ariaLabel: `${end} ${column.name}` }),
  );
  // Rounded as the points are, so that a limit equal to a value keeps it.
  const limit = (input, open) =>
    input.value === "" ? open : Math.fround(input.valueAsNumber / (column.share ? 100 : 1));
  return {
    body: element("div", { className: "range" }, low, "to", high),
    test() {
      if (low.value === "" && high.value === "") return null;
      const [least, most] = [limit(low, -Infinity), limit(high, Infinity)];
      return (value) => value >= least && value <= most;
    },
  };
}

function filterFor(column) {
  const few = column.labels || (column.setting && ranks(column).size <= MOST_TICK_BOXES);
  const { body, test } = few ? tickFilter(column) : rangeFilter(column);
  const unit = column.share ? "%" : column.unit;
  const summary = element("summary", { title: column.help }, column.name, unit ? ` (${unit})` : "");
  const node = element("details", { id: `filter-${column.name}` }, summary, body);
  node.open = column.name === report.view.per[0];
  return { column, node, test };
}

const filters = columns.filter((column) => ranks(column).size > 1).map(filterFor);
const [limitsBox, limitsLabel] = tickBox(`Only ${report.limits}`, { id: "within-limits" });

function groupings() {
  const single = columns
    .filter((column) => column.setting || column.labels)
    .filter((column) => ranks(column).size > 1 && ranks(column).size <= MOST_GROUPS)
    .map((column) => [column.name]);
  const pair = ["hardware", "model"].filter((name) => columnNamed.has(name));
  const named = [report.view.per, pair, ...single, []].map((names) => names.join());
  return [...new Set(named)];
}

function buildControls() {
  const numeric = columns.filter((column) => column.axis);
  for (const axis of ["x", "y"]) {
    byId(axis).append(...numeric.map((column) => new Option(column.name, column.name)));
    byId(axis).value = report.view[axis];
  }
  const wording = (names) => names.replaceAll(",", " and ") || "(one front)";
  byId("per").append(...groupings().map((names) => new Option(wording(names), names)));
  byId("behind").checked = report.view.behind;
  byId("filters").append(...(report.limits ? [limitsLabel] : []), ...filters.map(({ node }) => node));
}

function readControls() {
  const tests = filters.map((filter) => ({ ...filter, passes: filter.test() }));
  for (const { node, passes } of tests) node.classList.toggle("active", passes !== null);
  const active = tests.filter(({ passes }) => passes);
  const shown = (point) =>
    (withinLimits[point] || !limitsBox.checked) &&
    active.every(({ column, passes }) => passes(column.values[point]));
  return {
    x: columnNamed.get(byId("x").value),
    y: columnNamed.get(byId("y").value),
    per: byId("per").value.split(",").filter(Boolean).map((name) => columnNamed.get(name)),
    behind: byId("behind").checked,
    filtered: active.map(({ column }) => column),
    points: everyPoint.filter(shown),
  };
}
