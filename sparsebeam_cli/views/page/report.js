// Unpacks the data, and fills the page for the chosen band and time. Follows the others.

const MOST_ROWS = 200, MOST_SERIES = 32, RANGES_DB = [3, 6, 10, 15, 20, 30, 40, 60];

const element = (id) => document.getElementById(id);

function unpacked(id) {
  const text = atob(element(id).textContent), bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

const report = await unpacked("packed-description").json();
const stored = new Int16Array(await unpacked("packed-levels").arrayBuffer());
const entries = { time: report.times, band: report.bands };
const other = { time: "band", band: "time" };
const seriesPanel = { size: report.context.length + report.series.length };
[...report.views, ...report.profiles, seriesPanel].reduce((offset, panel) => (panel.offset = offset) + panel.size, 0);

const table = report.sources;
const allSources = table.time
  .map((time, row) => {
    const numbers = Object.fromEntries(table.columns.map((name, at) => [name, Number(table.cells[at][row])]));
    for (const [name, places] of Object.entries(table.places)) numbers[name] = places[row];
    const [band, place, extended] = [table.band[row], table.place[row], table.extended[row]];
    return { ...numbers, row, time, band, place, extended, colour: report.sourceColours[0] };
  })
  .sort((a, b) => b.level_db - a.level_db);

// `choice` is {time, band}: an entry of each selector, of which 0 is the whole.
function levelsOf(panel, { time, band }) {
  const start = (time * report.bands.length + band) * report.size + panel.offset;
  return Array.from(stored.subarray(start, start + panel.size), (steps) =>
    steps === report.silent ? null : steps * report.stepDb);
}

const sourcesOf = ({ time, band }) =>
  allSources.filter((source) => (!time || source.time === time) && (!band || source.band === band));
const textOf = ({ time, band }, ...more) =>
  [report.bands[band]?.text, report.times[time]?.text, ...more].filter(Boolean).join("  ·  ");
const rangeDb = (usual) => ({ usual, chosen: Number(element("range").value) || null });
const isOneMap = ({ time, band }) => report.times[time].count === 1 && report.bands[band].count === 1;
const floorOf = (choice) => (report.context.includes("floor") ? levelsOf(seriesPanel, choice)[report.context.indexOf("floor")] : null);
const floorText = (choice) =>
  floorOf(choice) !== null && `${report.bands[choice.band].count === 1 ? "floor" : "floors together"} ${floorOf(choice).toFixed(1)} dB`;
const about = (name, detail) => ({ title: document.title, detail, filename: `${report.stem}.${name}` });

function fillTable(id, headings, rows) {
  const target = element(id);
  target.replaceChildren();
  if (!rows.length) return target;
  const head = target.createTHead().insertRow(), body = target.createTBody();
  for (const heading of headings) head.appendChild(document.createElement("th")).append(heading);
  for (const cells of rows) {
    const row = body.insertRow();
    for (const cell of cells) row.insertCell().append(cell);
  }
  return target;
}

function showMaps(choice) {
  const rows = sourcesOf(choice), isPlane = report.views[0].names.length === 2;
  const maps = report.views.map((panel) =>
    panel.adds ? asSpots(report.spots, panel, levelsOf(panel, choice), rows) : [panel, levelsOf(panel, choice)]);
  const sources = gathered(rows, Object.keys(table.places), report.times[choice.time].count).slice(0, MOST_LABELS);
  const listed = sources.map((source) => source.level_db), usual = report.rangeDb[isPlane ? "plane" : "curve"];
  const levels = maps.flatMap(([, each]) => each).concat(isPlane ? [] : listed);
  const toQuietest = report.sparse && listed.length ? peak(levels) - least(listed) + 6 : 0;
  const limits = limitsOf(levels, rangeDb(Math.min(Math.max(usual, toQuietest), 2 * usual)));
  const marked = sources.filter((source) => source.level_db >= limits[0]), hidden = sources.length - marked.length;
  const note = peak(levels) === -Infinity ? "nothing found" : hidden && `${counted(hidden, "source")} below the range`;
  const detail = textOf(choice, report.where, report.circle && `radius in ${report.label}`, floorText(choice), note);
  element("map-detail").textContent = detail;
  const sizesPx = isPlane ? planeSizes(report, element("maps").clientWidth) : [];
  return maps.map(([panel, each], index) => {
    const floorDb = (isOneMap(choice) ? floorOf(choice) : null) ?? -Infinity;
    const setting = { floorDb, sizePx: sizesPx[index], isLast: index === maps.length - 1 };
    const figure = (isPlane ? planeFigure : curveFigure)(report, panel, each, limits, marked, setting);
    return plot(element("maps").children[index], figure, about("map", detail));
  });
}

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function showSources(choice) {
  const sources = sourcesOf(choice), shown = sources.slice(0, MOST_ROWS);
  const overTime = report.times[choice.time].count > 1, places = new Set(sources.map((source) => source.place)).size;
  let count = overTime ? `sources at ${counted(places, "place")}` : counted(places, "source");
  if (places < sources.length) count += `, in ${sources.length} rows: one for each ${overTime ? "map" : "band"} that holds it`;
  if (sources.length > 1) count += shown.length < sources.length ? `; the ${shown.length} loudest` : "; loudest first";
  if (!table.complete) count += "; the result file has more";
  else if (!sources.length) count = "no source stands above the floor";
  element("source-detail").textContent = textOf(choice, count);
  const headings = table.headings.map(([name, unit]) => `${name}\n${unit ? `(${unit})` : "\u00a0"}`);
  const filled = fillTable("sources", headings, shown.map(({ row }) => table.cells.map((column) => column[row])));
  for (const row of filled.rows) row.cells[table.columns.indexOf("level_db")].className = "level";
}

function rankedSeries(choice) {
  const levels = levelsOf(seriesPanel, choice).slice(report.context.length);
  const ranked = [...levels.keys()].sort((a, b) => (levels[b] ?? report.silent) - (levels[a] ?? report.silent));
  return [ranked, levels];
}

function showRanking(choice) {
  const [ranked, levels] = rankedSeries(choice);
  const rows = ranked.map((index) => {
    const bar = document.createElement("div"), level = levels[index];
    bar.className = "bar";
    bar.style.background = report.series[index].colour;
    bar.style.width = `${100 * powerOf(level - levels[ranked[0]])}%`;
    bar.hidden = level === null;
    return [report.series[index].name, level?.toFixed(1) ?? "below the floor", bar];
  });
  element("region-detail").textContent = textOf(choice, floorText(choice));
  const filled = fillTable("regions", ["", `level (${report.label})`, "power, against the loudest"], rows);
  for (const row of filled.rows) row.cells[1].className = "level";
}

const drawnFor = {};

// The charts that run along one selector, for the entry that the other has.
function showAlong(which, choice) {
  const steps = entries[which].slice(1), along = stepAxis(report, which, steps);
  const columns = (panel) => steps.map((_, step) => levelsOf(panel, { ...choice, [which]: step + 1 }));
  const detail = textOf({ [other[which]]: choice[other[which]] });
  const axisIndex = element(`${which}-axis`).selectedIndex, figures = {};
  if (report.profiles.length) {
    const hidden = report.profiles.length > 1 ? "maximum along the axes not shown" : "";
    element(`${which}-detail`).textContent = textOf({}, detail, hidden, "click to choose");
    figures[`${which}-sweep`] = () => {
      const panel = report.profiles[axisIndex], tracked = which === "time" && report.bands[choice.band].count === 1;
      const sources = sourcesOf({ ...choice, [which]: 0 }).map((source) => ({
        ...source, step: source[which] - 1,
        colour: report.sourceColours[tracked ? source.id % report.sourceColours.length : 0],
      }));
      return sweepFigure(report, panel, columns(panel), rangeDb(report.rangeDb.curve), along, sources);
    };
  }
  if (report.series.length) {
    const ranked = rankedSeries({ time: 0, band: 0 })[0].slice(0, MOST_SERIES);
    figures[`${which}-series`] = () => seriesFigure(report, ranked, columns(seriesPanel), along);
  }
  // Along its own selector a chart only moves its cursor, which keeps the slider quick.
  const state = [choice[other[which]], axisIndex, element("range").value, innerWidth].join();
  const isDrawn = drawnFor[which] === state, shapes = cursor(along.places[choice[which] - 1]);
  drawnFor[which] = state;
  return Object.entries(figures).map(async ([id, figure]) => {
    if (isDrawn) return moveCursor(element(id), shapes);
    const { data, layout } = figure();
    const onClick = (x) => {
      const distances = along.places.map((place) => Math.abs(place - x));
      choose(which, 1 + distances.indexOf(least(distances)));
      remember();
    };
    return plot(element(id), { data, layout: { ...layout, shapes } }, { ...about(id, detail), subject: axisIndex, onClick });
  });
}

async function show() {
  const choice = { time: element("time").selectedIndex, band: element("band").selectedIndex };
  document.body.setAttribute("aria-busy", "true");
  showSources(choice);
  if (report.series.length) showRanking(choice);
  const varying = ["time", "band"].filter((which) => entries[which].length > 1);
  const maps = report.views.length ? showMaps(choice) : [];
  await Promise.all([...maps, ...varying.flatMap((which) => showAlong(which, choice))]);
  document.body.setAttribute("aria-busy", "false");
}

function choose(which, index) {
  element(which).selectedIndex = element(`${which}-slider`).valueAsNumber = index;
  show();
}

// The browser would bring back some controls and not others, so the page keeps their state itself.
const CONTROLS = ["time", "band", "range"];

function remember() {
  history.replaceState(Object.fromEntries(CONTROLS.map((id) => [id, element(id).selectedIndex])), "");
}

function recall() {
  for (const id of CONTROLS) element(id).selectedIndex = Math.min(history.state?.[id] ?? 0, element(id).length - 1);
  for (const which in entries) element(`${which}-slider`).valueAsNumber = element(which).selectedIndex;
}

function marksText() {
  const level = report.spots
    ? "A spot's colour is the level of all sound from within it."
    : report.views[0].names.length === 2 ? "Colour is the level heard from each place." : "The curve is the level heard from each place.";
  const regions = report.series.length ? " Named outlines and shades are regions." : "";
  const bars = table.extended.includes(true) ? ", and bars its extent" : "";
  return `${level} A ring marks a source${bars}.${regions} Below the floor, a source cannot be told from noise.`;
}

function download(name) {
  const link = document.createElement("a"), text = report.downloads[name];
  // By the byte order mark a spreadsheet knows the encoding of the regions' names.
  const mark = /[^\0-\x7f]/.test(text) ? "\ufeff" : "";
  link.href = URL.createObjectURL(new Blob([mark, text], { type: "text/csv" }));
  link.download = `${report.stem}.${name}.csv`;
  link.click();
}

for (const which of ["time", "band"]) {
  const select = element(which), slider = element(`${which}-slider`), single = entries[which].length === 1;
  select.append(...entries[which].map((entry) => new Option(entry.text || "whole recording")));
  select.disabled = slider.hidden = element(`${which}-series`).hidden = single;
  slider.max = entries[which].length - 1;
  select.onchange = () => choose(which, select.selectedIndex);
  slider.oninput = () => choose(which, slider.valueAsNumber);
  element(`${which}-section`).hidden = single || !report.profiles.length;
  element(`${which}-axis`).append(...report.profiles.map((panel) => new Option(panel.labels[0])));
  element(`${which}-axis`).hidden = report.profiles.length < 2;
  element(`${which}-axis`).onchange = show;
}
element("range").append(new Option("automatic", ""), ...RANGES_DB.map((range) => new Option(`${range} dB`, range)));
element("range").onchange = show;
for (const button of document.querySelectorAll("button[data-table]")) {
  button.hidden = !(button.dataset.table in report.downloads);
  button.onclick = () => download(button.dataset.table);
}
element("maps").append(...report.views.map(() => document.createElement("div")));
element("key").append(...report.series.slice(0, MOST_SERIES).map(({ name, colour, dash }) => {
  const entry = document.createElement("span");
  entry.style.setProperty("--line", `${colour} ${{ dash: "dashed", dot: "dotted", dashdot: "double" }[dash] ?? dash}`);
  entry.append(name);
  return entry;
}));
element("map-section").hidden = !report.views.length;
element("region-section").hidden = !report.series.length;
if (!report.views.length) element("region-section").querySelector("h2").firstChild.data = "Level from one grid point";
document.body.classList.toggle("beside", report.views.length === 1);
if (report.views.length) element("marks").textContent = marksText();
document.querySelector("nav").onchange = remember;
window.onresize = show;
window.onbeforeprint = () => (document.querySelector("details").open = true);
recall();
await show();
