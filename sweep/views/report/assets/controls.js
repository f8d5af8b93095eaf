// The controls. They show the page's address, which is the only record of the view:
// x, y, per, own, limits, behind, hide, point, sort, and min.NAME, max.NAME and not.NAME.

const MOST_TICK_BOXES = 12; // a number with more values than this gets a range
const MOST_GROUPS = 100;
const MAIN_FILTERS = ["speed", "cost", "quality", "ttft", "chips"];

let address = new URLSearchParams(location.hash.slice(1));

function changeAddress(changes) {
  for (const [key, value] of Object.entries(changes)) {
    address.delete(key);
    for (const each of [value ?? []].flat()) address.append(key, each);
  }
  history.replaceState(null, "", `#${address}`);
}

const isOn = (key, usual) => (address.has(key) ? address.get(key) === "1" : usual);
const namedColumns = (names) => names.map((name) => columnNamed.get(name)).filter(Boolean);
const numericColumns = columns.filter((column) => column.axis);

function tickFilter(column) {
  const key = `not.${column.name}`;
  const boxes = column.levels.map(() => element("input", { type: "checkbox" }));
  const labels = boxes.map((box, code) => element("label", { className: "tick" }, box, levelText(column, code)));
  const toggle = element("button", { type: "button" }, "All or none");
  toggle.onclick = () => {
    const checked = !boxes.every((box) => box.checked);
    for (const box of boxes) box.checked = checked;
    toggle.dispatchEvent(new Event("input", { bubbles: true }));
  };
  return {
    body: [...(boxes.length > 4 ? [toggle] : []), ...labels],
    entered: () => ({ [key]: column.levels.filter((_, code) => !boxes[code].checked) }),
    read() {
      const dropped = new Set(address.getAll(key).map((level) => column.levels.indexOf(level)).filter((code) => code >= 0));
      boxes.forEach((box, code) => (box.checked = !dropped.has(code)));
      if (!dropped.size) return null;
      const kept = column.levels.map((_, code) => levelText(column, code)).filter((_, code) => !dropped.has(code));
      const text = kept.length <= dropped.size ? kept.join(", ") || "none" : `not ${[...dropped].map((code) => levelText(column, code)).join(", ")}`;
      return { column, dropped, text: `${column.name}: ${text}`, passes: (point) => !dropped.has(column.codes[point]) };
    },
  };
}

function rangeFilter(column) {
  const scale = column.share ? 100 : 1;
  const keys = [`min.${column.name}`, `max.${column.name}`];
  const inputs = ["min", "max"].map((end) =>
    element("input", { type: "number", step: "any", placeholder: end, ariaLabel: `${end} ${column.name}` }),
  );
  const tidy = (number) => Number(number.toPrecision(15));
  // Rounded as the points are, so that a limit equal to a value keeps it.
  const rounded = column.values instanceof Float32Array ? Math.fround : Number;
  return {
    body: [element("div", { className: "range" }, inputs[0], "to", inputs[1])],
    entered: () => Object.fromEntries(inputs.map((input, at) => [keys[at], input.value === "" ? null : tidy(input.valueAsNumber / scale)])),
    read() {
      const [low, high] = keys.map((key) => Number.parseFloat(address.get(key))).map((end) => (Number.isFinite(end) ? end : null));
      [low, high].forEach((end, at) => {
        if (inputs[at] !== document.activeElement) inputs[at].value = end === null ? "" : tidy(end * scale);
      });
      if (low === null && high === null) return null;
      const [least, most] = [rounded(low ?? -Infinity), rounded(high ?? Infinity)];
      const passes = (point) => column.values[point] >= least && column.values[point] <= most;
      return { column, low, high, text: rangeLimits({ column, low, high }).join(", "), passes };
    },
  };
}

function filterFor(column) {
  const ticks = column.levels && (!column.axis || column.levels.length <= MOST_TICK_BOXES);
  const filter = ticks ? tickFilter(column) : rangeFilter(column);
  const unit = column.share ? "%" : column.unit;
  const summary = element("summary", { title: column.help }, column.name, unit ? ` (${unit})` : "");
  const node = element("details", { id: `filter-${column.name}`, className: "filter", name: "filter" }, summary, element("div", {}, ...filter.body));
  node.onkeydown = ({ key }) => {
    if (key !== "Escape") return;
    node.open = false;
    summary.focus();
  };
  return { ...filter, column, node };
}

const varies = (column) => (column.levels ? column.levels.length > 1 : column.values.some((value) => !Object.is(value, column.values[0])));
const filters = columns.filter((column) => !report.held.complete || varies(column)).map(filterFor);

// On a page that holds part of its result, these are the names that its fronts can answer for.
const heldObjectives = new Set(report.held.fronts.flatMap((front) => front.objectives));
const heldKeys = new Set(report.held.fronts.flatMap((front) => front.keys));

function addOptions(select, options, isOnPage) {
  const onPage = options.filter((option) => report.held.complete || isOnPage(option.value));
  const others = options.filter((option) => !onPage.includes(option));
  select.append(...onPage, ...(others.length ? [element("optgroup", { label: "By command" }, ...others)] : []));
}

function groupings() {
  const single = columns.filter(({ levels }) => levels?.length > 1 && levels.length <= MOST_GROUPS).map(({ name }) => [name]);
  const pair = ["hardware", "model"].filter((name) => columnNamed.has(name));
  return [...new Set([report.view.per, pair, ...single, []].map((names) => names.join()))];
}

function buildControls() {
  const axisOptions = (choices) => choices.map(({ name }) => new Option(name, name));
  const onPage = (name) => heldObjectives.has(name) || (heldKeys.has(name) && !columnNamed.get(name).optimised && heldObjectives.size === 1);
  addOptions(byId("x"), axisOptions(numericColumns), (name) => name === report.view.x || onPage(name));
  addOptions(byId("y"), axisOptions(numericColumns.filter(({ name, optimised }) => optimised || name === report.view.y)), onPage);
  const wording = (names) => names.replaceAll(",", " and ") || "(one front)";
  const groups = groupings().map((names) => new Option(wording(names), names));
  addOptions(byId("per"), groups, (names) => !names || names.split(",").every((name) => heldKeys.has(name)));

  const label = (id, text) => {
    byId(id).parentNode.hidden = !text;
    byId(id).nextSibling.textContent = text;
  };
  label("own", report.own_front && `The grid's own front: ${report.own_front.goals}`);
  label("limits", report.limits.length ? `Only ${report.limits.join(" and ")}` : "");
  byId("behind").parentNode.hidden = !report.held.complete;

  const inSight = ({ column: { name, setting } }) =>
    report.held.complete ? setting || MAIN_FILTERS.includes(name) : heldKeys.has(name) || [report.view.x, report.view.y].includes(name);
  const more = byId("more-filters");
  byId("filters").append(...filters.filter(inSight).map(({ node }) => node));
  more.lastChild.append(...filters.filter((filter) => !inSight(filter)).map(({ node }) => node));
  more.firstChild.textContent = report.held.complete ? "More filters" : "More filters, answered by a command";
  more.hidden = filters.every(inSight);
}

// Record a control's new value. Any other choice leaves the grid's own front, which has none.
function noteInput({ target }) {
  const filter = filters.find(({ node }) => node.contains(target));
  if (target.id === "own" && target.checked) {
    address = new URLSearchParams();
    return changeAddress({});
  }
  const value = target.type === "checkbox" ? Number(target.checked) : target.value;
  changeAddress({ ...(report.own_front && { own: 0 }), ...(filter ? filter.entered() : { [target.id]: value }) });
  if (target.id === "per") changeAddress({ hide: null });
}

// The view in the address, with every control set to match it.
function readView() {
  const axis = (key) => numericColumns.find(({ name }) => name === address.get(key)) ?? columnNamed.get(report.view[key]);
  const [x, y] = [axis("x"), axis("y")];
  const per = namedColumns(address.get("per")?.split(",") ?? report.view.per);
  const active = filters.map((filter) => filter.read());
  filters.forEach(({ node }, at) => node.classList.toggle("active", active[at] !== null));
  const chosen = active.filter(Boolean);
  const limits = report.limits.length > 0 && isOn("limits", !report.no_answer);
  const own = Boolean(report.own_front) && isOn("own", true) && !chosen.length && (limits || !report.limits.length);
  const behind = own || (report.held.complete && isOn("behind", report.view.behind));
  const axes = [...new Set([x, y].filter(Boolean))];

  [byId("x").value, byId("y").value, byId("per").value] = [x?.name, y?.name, per.map(({ name }) => name).join()];
  [byId("own").checked, byId("limits").checked, byId("behind").checked] = [own, limits, behind && !own];
  const shown = (point) => (own ? onOwnFront[point] : (!limits || withinLimits[point]) && chosen.every(({ passes }) => passes(point)));
  return {
    ...{ x, y, per, own, limits, behind, filters: chosen },
    objectives: axes.filter((column) => column.optimised),
    along: axes.filter((column) => !column.optimised),
    hidden: new Set(address.getAll("hide")),
    points: everyPoint.filter(shown),
  };
}
