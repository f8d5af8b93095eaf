// What every page shares: its data, its heading, its tables of notes, and its theme.

const report = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

// Strings become text nodes, so no label is ever read as HTML.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Plotly reads tags, entities, %{templates} and $TeX$ in any text.
const asText = (text) => text.replace(/[&<>%$]/g, (c) => `&#${c.charCodeAt(0)};`);

const counted = (count, noun) => `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;

function commandBox(text) {
  const box = element("pre", { tabIndex: 0 }, text);
  const copy = element("button", { type: "button" }, "Copy");
  copy.onclick = () => {
    getSelection().selectAllChildren(box);
    navigator.clipboard?.writeText(text).then(() => (copy.textContent = "Copied"), () => {});
  };
  return element("div", { className: "command" }, box, copy);
}

// Sources are written without a scheme, and a repository at one commit as "owner/name@commit".
const WEB_ADDRESS = /((?:https?:\/\/)?\b(?:[a-z0-9-]+\.)+(?:com|org|io|co|ai|net|dev)\/[^\s<>"]*[^\s<>".,;:)])/;

function linked(text) {
  const href = (address) => `https://${address.replace(/^https?:\/\//, "").replace(/@(?=[0-9a-f]{7})/, "/tree/")}`;
  return text.split(WEB_ADDRESS).map((part, at) =>
    at % 2 ? element("a", { href: href(part), rel: "noreferrer", target: "_blank" }, part) : part,
  );
}

// A number is set to the right, and a list folds away.
function noteCell(value) {
  if (typeof value === "number") return element("td", { className: "number" }, value.toLocaleString("en-US"));
  if (!Array.isArray(value)) return element("td", {}, ...linked(value));
  const list = element("ul", {}, ...value.map((line) => element("li", {}, ...linked(line))));
  return element("td", {}, element("details", {}, element("summary", {}, counted(value.length, "source")), list));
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
  section.append(element("div", { className: "scroll", tabIndex: 0, role: "region", ariaLabel: title }, table));
  return section;
}

const darkTheme = matchMedia("(prefers-color-scheme: dark)");
const narrowScreen = matchMedia("(max-width: 600px)");
const themeColour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

// The palette's near-black would vanish on a dark page.
const visible = (colour) => (darkTheme.matches && colour === report.style.darkest ? themeColour("ink") : colour);

// A plotly layout in the colours of the page's theme.
function themed(layout) {
  const [ink, soft, rule, card] = ["ink", "soft", "rule", "card"].map(themeColour);
  const result = { ...structuredClone(layout), paper_bgcolor: card, plot_bgcolor: card };
  result.font = { ...layout.font, color: ink, ...(narrowScreen.matches && { size: 12 }) };
  result.hoverlabel = { ...layout.hoverlabel, bgcolor: card, font: { size: 12, color: ink } };
  for (const name of Object.keys(layout).filter((key) => /^[xy]axis/.test(key))) {
    result[name] = { ...result[name], gridcolor: rule, tickfont: { size: 12, color: soft } };
  }
  if (narrowScreen.matches) result.margin = { l: 10, r: 10, t: 10, b: 10 };
  return result;
}

const CHART_OPTIONS = { responsive: true, displaylogo: false, modeBarButtons: [["zoom2d", "pan2d", "resetScale2d"]] };

byId("counts").textContent = report.summary;
byId("fixed").append(
  ...report.fixed.map(([name, value]) => element("span", {}, `${name} `, element("b", {}, value))),
);
Object.assign(byId("no-answer"), { textContent: report.no_answer, hidden: !report.no_answer });
byId("notes").append(...report.notes.map(noteSection));
