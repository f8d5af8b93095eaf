// The commands that answer a view, or launch a point, from the result's file.

const shellWord = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);
const shellLine = (words) => words.map(shellWord).join(" ");

// A name that starts with a dash would be read as an option.
const resultFile = report.source.file.replace(/^-/, "./-");

function assignment(name, labels) {
  const plain = labels.every((label) => /^\w[\w.+-]*$/.test(label));
  return `${name}=${plain ? labels.join(",") : JSON.stringify(labels)}`;
}

function rangeLimits({ column, low, high }) {
  return [low !== null && `${column.name} >= ${low}`, high !== null && `${column.name} <= ${high}`].filter(Boolean);
}

function paretoCommand({ objectives, along, per, limits, filters }) {
  const selection = new Map(Object.entries(report.source.selection));
  const constraints = limits ? [...report.limits] : [];
  for (const filter of filters) {
    const { column, dropped } = filter;
    if (!dropped) constraints.push(...rangeLimits(filter));
    else if (column.setting) selection.set(column.name, column.levels.filter((_, code) => !dropped.has(code)));
    else constraints.push(...[...dropped].map((code) => `${column.name} != ${column.levels[code]}`));
  }
  return shellLine([
    ...["sweep", "pareto", resultFile],
    ...[...selection].map(([name, labels]) => assignment(name, labels)),
    ...objectives.flatMap((column) => [column.better > 0 ? "--maximize" : "--minimize", column.name]),
    ...["--per", [...along, ...per].map((column) => column.name).join()],
    ...(constraints.length ? constraints : [""]).flatMap((text) => ["--subject-to", text]),
  ]);
}

// Null where the page cannot name the point in any file.
function exportCommand(point) {
  const { is_grid, places, selection } = report.source;
  if (!is_grid) return places && shellLine(["sweep", "export", resultFile, "--point", `${places[point]}`]);
  const own = columns.filter((column) => column.setting).map(({ name, levels, codes }) => [name, [levels[codes[point]]]]);
  const settings = new Map([...Object.entries(selection), ...own]);
  return shellLine(["sweep", "export", resultFile, ...[...settings].map(([name, labels]) => assignment(name, labels))]);
}

function launchCommands(point) {
  const { lines, points } = report.launches;
  return points[point]?.map((line) => lines[line]).join("\n");
}
