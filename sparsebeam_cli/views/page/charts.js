// Levels in, plotly figures ({data, layout}) out. Nothing here touches the page.

const INK = "#1d2733", MUTED = "#5b6673", RULE = "#e6e9ed", CURVE = "#5f187f";
const MOST_LABELS = 12, MOST_MARKS = 1500, MOST_COLUMNS = 400, SERIES_RANGE_DB = 50, LEAST_RANGE_DB = 3;
const MARGIN = { l: 62, r: 16, t: 26, b: 46 }, COLOUR_BAR_PX = 80;

// plotly reads tags in its labels.
const plain = (text) => text.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const peak = (levels) => levels.reduce((most, level) => Math.max(most, level ?? -Infinity), -Infinity);
const least = (levels) => -peak(levels.map((level) => (level === null ? null : -level)));
const runs = (values, length) =>
  Array.from({ length: Math.ceil(values.length / length) }, (_, run) =>
    values.slice(run * length, (run + 1) * length));

function limitsOf(levels, rangeDb) {
  const top = peak(levels) > -Infinity ? peak(levels) : 0;
  const span = levels.includes(null) ? Infinity : top - least(levels) + 0.1;
  return [top - (rangeDb.chosen ?? Math.min(rangeDb.usual, Math.max(span, LEAST_RANGE_DB))), top];
}

function axis(title, more = {}) {
  const frame = { showline: true, mirror: true, linecolor: MUTED, ticks: "outside", tickcolor: MUTED };
  return { title: { text: title, standoff: 8 }, zeroline: false, automargin: true, gridcolor: RULE, ...frame, ...more };
}

function placeAxis(panel, index, more = {}) {
  const range = [...panel.spans[index]], span = range[1] - range[0];
  const protractor = panel.names[index].endsWith("_deg") && span > 100 && { dtick: span > 200 ? 45 : 30 };
  return axis(panel.labels[index], { range, ...protractor, ...more });
}

function layout(height, more) {
  const font = { family: getComputedStyle(document.body).fontFamily, size: 12, color: INK };
  return { height, font, margin: { ...MARGIN }, showlegend: false, hovermode: "closest", ...more };
}

function colourAxis(report, [cmin, cmax], showscale = true) {
  const stops = report.colours.map((colour, at, all) => [Math.max(1e-6, at / (all.length - 1)), colour]);
  const colorbar = { title: { text: report.label, side: "right" }, thickness: 12, outlinewidth: 0, ypad: 0 };
  return { cmin, cmax, showscale, colorbar, colorscale: [[0, "rgba(255,255,255,0)"], ...stops] };
}

// Two traces: a white halo, so that the marks show on any colour, and the marks.
function sourceMarks(report, sources, x, y, large) {
  const crowded = sources.length > 60, size = crowded ? 4 : large && sources.length <= MOST_LABELS ? 20 : 10;
  const marks = (color, width) => ({
    mode: "markers", x, y,
    marker: crowded ? { size: size + width - 1.5, color } : { size, color, symbol: "circle-open", line: { width } },
  });
  return [
    { ...marks("white", 3), hoverinfo: "skip" },
    {
      ...marks(sources.map((source) => source.colour), 1.6), name: "sources",
      hovertext: sources.map((source) => `source, ${source.level_db.toFixed(1)} ${report.label}`),
      hovertemplate: "<b>%{hovertext}</b><br>%{x}, %{y}<extra></extra>",
    },
  ];
}

function levelLabels(sources, x, y) {
  return sources.slice(0, MOST_LABELS).map((source, row) => ({
    x: x[row], y: y[row], text: source.level_db.toFixed(1), showarrow: false, font: { size: 11 },
    xanchor: "left", yanchor: "bottom", xshift: 6, yshift: 6, bgcolor: "rgba(255,255,255,0.8)",
  }));
}

function regionTraces(report, panel, traces) {
  return panel.regions.flatMap((copies, index) =>
    copies
      .flatMap((outline) => traces(outline, report.series[index].colour, report.series[index].dash))
      .map((trace) => ({ mode: "lines", hoverinfo: "skip", name: plain(report.series[index].name), ...trace })));
}

// The sizes of planes side by side, on one scale of length; each on a line of its own if space is short.
function planeSizes(report, roomPx) {
  const extent = report.photo?.extent;
  const spans = extent ? [runs(extent, 2)] : report.views.map((panel) => panel.spans);
  const lengths = spans.map((pair) => pair.map(([from, to]) => Math.abs(to - from)));
  const widths = lengths.map(([width]) => width), frame = MARGIN.l + MARGIN.r + 2;
  const across = roomPx > 300 * widths.length
    ? (roomPx - COLOUR_BAR_PX - frame * widths.length) / widths.reduce((sum, width) => sum + width)
    : (roomPx - COLOUR_BAR_PX - frame) / peak(widths);
  const scale = Math.min(across, 480 / peak(lengths.map(([, height]) => height)));
  return lengths.map(([width, height]) => [Math.max(width * scale, 30), Math.max(height * scale, 120)]);
}

function overPhoto({ source, extent: [left, right, bottom, top] }, { xaxis, yaxis }) {
  const place = { x: left, y: top, sizex: Math.abs(right - left), sizey: Math.abs(top - bottom) };
  return {
    images: [{ source, ...place, xref: "x", yref: "y", sizing: "stretch", layer: "below" }],
    xaxis: { ...xaxis, range: [left, right], showgrid: false },
    yaxis: { ...yaxis, range: [bottom, top], showgrid: false },
  };
}

function planeFigure(report, panel, levels, limits, sources, { labelled, sizePx, isLast }) {
  const [x, y] = panel.places;
  const hover = (level) =>
    `<b>%{${level}:.1f} ${report.label}</b><br>${panel.labels[0]}: %{x}<br>${panel.labels[1]}: %{y}<extra></extra>`;
  let map = {
    type: "heatmap", x, y, z: runs(levels, y.length), transpose: true, hoverongaps: false,
    coloraxis: "coloraxis", hovertemplate: hover("z"),
  };
  const ground = [];
  if (panel.points) {
    const size = Math.min(14, Math.max(4, 320 / Math.sqrt(x.length)));
    const order = [...levels.keys()].filter((at) => levels[at] !== null).sort((a, b) => levels[a] - levels[b]);
    const sorted = (values) => order.map((at) => values[at]);
    if (!report.photo) ground.push({ mode: "markers", x, y, marker: { size, color: "#e4e7eb" }, hoverinfo: "skip" });
    map = {
      mode: "markers", x: sorted(x), y: sorted(y), hovertemplate: hover("marker.color"),
      marker: { size, color: sorted(levels), coloraxis: "coloraxis" },
    };
  }
  const [across, upward] = panel.names.map((name) => sources.map((source) => source[name]));
  const outlines = regionTraces(report, panel, ([x, y], color, dash) => [
    { x, y, line: { color: "white", width: 3 }, name: "halo" },
    { x, y, line: { color, dash, width: 1.8 } },
  ]);
  const margin = { ...MARGIN, r: MARGIN.r + COLOUR_BAR_PX * isLast, autoexpand: false };
  const axes = {
    xaxis: placeAxis(panel, 0, { constrain: "domain" }),
    yaxis: placeAxis(panel, 1, { constrain: "domain", scaleanchor: "x" }),
  };
  return {
    data: [...ground, { name: "map", ...map }, ...outlines, ...sourceMarks(report, sources, across, upward, labelled)],
    layout: layout(sizePx[1] + margin.t + margin.b, {
      width: sizePx[0] + margin.l + margin.r, margin, ...(report.photo ? overPhoto(report.photo, axes) : axes),
      coloraxis: colourAxis(report, limits, isLast),
      annotations: labelled ? levelLabels(sources, across, upward) : [],
    }),
  };
}

function curveFigure(report, panel, levels, [floor, top], sources, { labelled }) {
  const order = [...levels.keys()].sort((a, b) => panel.places[0][a] - panel.places[0][b]);
  if (report.circle) order.push(order[0]);
  const places = order.map((at) => panel.places[0][at]), values = order.map((at) => levels[at]);
  const range = [floor, top + 0.12 * (top - floor)], rim = (top + range[1]) / 2;
  const above = (level) => Math.max(level ?? floor, floor);
  const lit = [...values.keys()].filter((at) => values[at] !== null && values[at] > floor);
  const curve = {
    name: "map", mode: report.sparse ? "markers" : "lines", line: { color: CURVE, width: 2 },
    marker: { color: CURVE, size: 5 },
    ...(report.sparse
      ? { x: lit.map((at) => places[at]), y: lit.map((at) => values[at]), customdata: lit.map((at) => values[at]) }
      : { x: places, y: values.map(above), customdata: values }),
    hovertemplate: `<b>%{customdata:.1f} ${report.label}</b><br>${panel.labels[0]}: %{x}<extra></extra>`,
  };
  const stems = {
    mode: "lines", line: { color: CURVE, width: 2 }, hoverinfo: "skip", visible: report.sparse,
    x: lit.flatMap((at) => [places[at], places[at], null]), y: lit.flatMap((at) => [floor, values[at], null]),
  };
  const across = sources.map((source) => source[panel.names[0]]);
  const upward = sources.map((source) => (labelled ? above(source.level_db) : rim));
  const shades = regionTraces(report, panel, ([ends], colour) => {
    const [low, high] = ends.map((end) => Math.min(Math.max(end, panel.spans[0][0]), panel.spans[0][1]));
    const arc = Array.from({ length: 61 }, (_, step) => low + ((high - low) * step) / 60);
    const y = [floor, ...arc.map(() => range[1]), floor];
    return [{ x: [low, ...arc, high], y, fill: "toself", fillcolor: `${colour}26`, line: { width: 0 } }];
  });
  const data = [...shades, stems, curve, ...sourceMarks(report, sources, across, upward, labelled)];
  if (!report.circle) {
    const annotations = labelled ? levelLabels(sources, across, upward) : [];
    const axes = { xaxis: placeAxis(panel, 0), yaxis: axis(report.label, { range }) };
    return { data, layout: layout(420, { ...axes, annotations }) };
  }
  const ticks = [...Array(12).keys()].map((at) => 30 * at);
  const named = ticks.map((tick) => `${tick > 180 && places[0] < 0 ? tick - 360 : tick}°`);
  const polar = {
    angularaxis: { gridcolor: RULE, linecolor: MUTED, tickvals: ticks, ticktext: named },
    radialaxis: { range, gridcolor: RULE, nticks: 5, showline: false, ticks: "", tickangle: 0, tickfont: { size: 10, color: MUTED } },
  };
  const turned = data.map(({ x, y, hovertemplate, ...trace }) => ({
    ...trace, type: "scatterpolar", theta: x, r: y,
    hovertemplate: hovertemplate?.replace("%{x}", "%{theta}").replace(", %{y}", ""),
  }));
  return { data: turned, layout: layout(480, { polar, margin: { l: 44, r: 44, t: 34, b: 30 } }) };
}

// `steps` are a selector's single entries. Uneven frequencies stand side by side.
function stepAxis(report, which, steps) {
  const centres = steps.map((step) => step.centre);
  const gaps = centres.slice(1, -1).map((centre, at) => centre - centres[at]);
  const even = steps.length > 9 && peak(gaps) - least(gaps) < 0.01 * gaps[0] && !report.banded;
  if (which === "time" || even) {
    return { places: centres, axis: axis(which === "time" ? "time (s)" : "frequency (Hz)") };
  }
  const tickvals = runs([...steps.keys()], Math.ceil(steps.length / Math.min(20, innerWidth / 80))).map(([first]) => first);
  const ticktext = tickvals.map((at) => `${+centres[at].toPrecision(5)}`);
  return { places: [...steps.keys()], axis: axis(report.banded ? "band (Hz)" : "frequency (Hz)", { tickvals, ticktext }) };
}

function cursor(place) {
  if (place === undefined) return [];
  return [{ type: "line", x0: place, x1: place, yref: "paper", y0: 0, y1: 1, line: { width: 1, dash: "dot", color: INK } }];
}

function sweepFigure(report, panel, columns, rangeDb, along, sources) {
  // Columns narrower than a pixel would be dropped, and a tone with them.
  const run = Math.ceil(columns.length / MOST_COLUMNS);
  const loudest = (group) => group[0].map((_, cell) => peak(group.map((column) => column[cell])));
  const z = runs(columns, run).map((group) => loudest(group).map((level) => (level > -Infinity ? level : null)));
  const x = runs(along.places, run).map((places) => (places[0] + places.at(-1)) / 2);
  const shown = sources.length <= MOST_MARKS && !(report.sparse && run > 1) ? sources : [];
  const marks = sourceMarks(
    report, shown, shown.map((source) => along.places[source.step]), shown.map((source) => source[panel.names[0]]));
  const range = [1.5 * x[0] - x[1] / 2, 1.5 * x.at(-1) - x.at(-2) / 2];
  const map = {
    type: "heatmap", x, y: panel.places[0], z, transpose: true, coloraxis: "coloraxis", hoverongaps: false,
    hovertemplate: `<b>%{z:.1f} ${report.label}</b><br>${along.axis.title.text}: %{x}<br>${panel.labels[0]}: %{y}<extra></extra>`,
  };
  return {
    data: [map, ...marks],
    layout: layout(360, {
      xaxis: { ...along.axis, range, showgrid: false }, yaxis: placeAxis(panel, 0),
      coloraxis: colourAxis(report, limitsOf(z.flat(), rangeDb)),
    }),
  };
}

function seriesFigure(report, ranked, columns, along) {
  const all = columns.flat(), top = Math.max(peak(all), -1000);
  const range = [Math.max(Math.min(least(all), top), top - SERIES_RANGE_DB) - 3, top + 3];
  const data = ranked.map((index) => ({
    // Silence is drawn as a fall out of the picture, so a lone peak keeps its line.
    x: along.places, y: columns.map((column) => column[index] ?? range[0] - 3), name: plain(report.series[index].name),
    customdata: columns.map((column) => (column[index] === null ? "below the floor" : `${column[index].toFixed(1)} ${report.label}`)),
    mode: columns.length > 60 ? "lines" : "lines+markers",
    line: { color: report.series[index].colour, dash: report.series[index].dash, width: 1.8 },
    hovertemplate: "%{customdata}",
  }));
  return {
    data,
    layout: layout(300, {
      xaxis: along.axis, yaxis: axis(report.label, { range }), showlegend: true,
      hovermode: "x unified", hoverlabel: { namelength: 40 },
    }),
  };
}
