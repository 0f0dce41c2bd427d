// Levels in, plotly figures ({data, layout}) out. Nothing here touches the page.

const INK = "#1d2733", MUTED = "#5b6673", RULE = "#e6e9ed", CURVE = "#5f187f";
const MOST_LABELS = 12, MOST_MARKS = 1500, MOST_COLUMNS = 400, SERIES_RANGE_DB = 50, LEAST_RANGE_DB = 3;
const MARGIN = { l: 62, r: 16, t: 26, b: 46 }, COLOUR_BAR_PX = 80;
const PHONE_MARGIN = { l: 46, r: 6, t: 26, b: 112 }, PHONE_PX = 600;
const CONTEXT_LINES = { floor: { color: MUTED, width: 1.2, dash: "dash" }, "mean microphone": { color: "#aab2bd", width: 5 } };
const isPhone = () => innerWidth <= PHONE_PX;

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

const colourBar = (text) => ({ title: { text, side: "right" }, thickness: 12, outlinewidth: 0, ypad: 0 });

// On a phone the bar lies below, so that the picture has the whole width.
function colourAxis(report, [cmin, cmax], showscale = true) {
  const stops = report.colours.map((colour, at, all) => [Math.max(1e-6, at / (all.length - 1)), colour]);
  const below = { title: { text: report.label, side: "bottom" }, orientation: "h", yref: "container", y: 0, yanchor: "bottom" };
  const colorbar = { ...colourBar(report.label), ...(isPhone() && below) };
  return { cmin, cmax, showscale, colorbar, colorscale: [[0, "rgba(255,255,255,0)"], ...stops] };
}

// Two traces: a white halo, so that the marks show on any colour, and the marks.
// They take no hover, which would hide the map's own levels around them.
function sourceMarks(sources, x, y, ringPx = 10) {
  const crowded = sources.length > 60, size = crowded ? 4 : ringPx;
  const marks = (color, width) => ({
    mode: "markers", x, y, hoverinfo: "skip",
    marker: crowded ? { size: size + width - 1.5, color } : { size, color, symbol: "circle-open", line: { width } },
  });
  return [marks("white", 3), { ...marks(sources.map((source) => source.colour), 1.6), name: "sources" }];
}

function extentBars(sources, names, x, y) {
  const bars = names.flatMap((name, index) => sources.map((source, row) => {
    const half = (source[name.replace("_", "_extent_")] || 0) / 2, [right, up] = index ? [0, half] : [half, 0];
    return half ? [[x[row] - right, x[row] + right, null], [y[row] - up, y[row] + up, null]] : [[], []];
  }));
  const line = { color: sources[0]?.colour, width: 1 };
  return { mode: "lines", x: bars.flatMap(([each]) => each), y: bars.flatMap(([, each]) => each), line, hoverinfo: "skip" };
}

function levelLabels(sources, x, y, ringPx = 10) {
  return sources.map((source, row) => ({
    x: x[row], y: y[row], text: source.level_db.toFixed(1), showarrow: false, font: { size: 11 },
    xanchor: "left", yanchor: "bottom", xshift: 0.4 * ringPx, yshift: 0.4 * ringPx, bgcolor: "rgba(255,255,255,0.8)",
  }));
}

function regionTraces(report, panel, traces) {
  return panel.regions.flatMap((copies, index) =>
    copies
      .flatMap((outline) => traces(outline, report.series[index].colour, report.series[index].dash))
      .map((trace, at, all) => ({
        mode: "lines", hoverinfo: "skip", name: plain(report.series[index].name), showlegend: at === all.length - 1, ...trace,
      })));
}

// The sizes of planes side by side, on one scale of length; each on a line of its own if space is short.
function planeSizes(report, roomPx) {
  const extent = report.photo?.extent;
  const spans = extent ? [runs(extent, 2)] : report.views.map((panel) => panel.spans);
  const lengths = spans.map((pair) => pair.map(([from, to]) => Math.abs(to - from)));
  const widths = lengths.map(([width]) => width), { l, r } = isPhone() ? PHONE_MARGIN : MARGIN, frame = l + r + 2;
  const across = roomPx > 300 * widths.length && !isPhone()
    ? (roomPx - COLOUR_BAR_PX - frame * widths.length) / total(widths)
    : (roomPx - COLOUR_BAR_PX * !isPhone() - frame) / peak(widths);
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

function planeFigure(report, panel, levels, limits, sources, { sizePx, isLast }) {
  const [x, y] = panel.places, digits = Math.max(0, 2 - Math.floor(Math.log10((panel.spans[0][1] - panel.spans[0][0]) / 5)));
  const place = report.camera ? "" : `<br>${panel.labels[0]}: %{x:.${digits}~f}<br>${panel.labels[1]}: %{y:.${digits}~f}`;
  const hover = (level) => `<b>%{${level}:.1f} ${report.label}</b>${place}<extra></extra>`;
  let map = {
    type: "heatmap", x, y, z: runs(levels, y.length), transpose: true, hoverongaps: false,
    coloraxis: "coloraxis", hovertemplate: hover("z"), zsmooth: panel.adds || report.photo ? "fast" : false,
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
  const margin = { ...(isPhone() ? PHONE_MARGIN : { ...MARGIN, r: MARGIN.r + COLOUR_BAR_PX * isLast }), autoexpand: false };
  const both = { constrain: "domain", visible: !report.camera };
  const axes = { xaxis: placeAxis(panel, 0, both), yaxis: placeAxis(panel, 1, { ...both, scaleanchor: "x" }) };
  const [left, right] = report.photo?.extent ?? panel.spans[0];
  const ringPx = report.spots ? Math.min(60, (1.5 * report.spots.width * sizePx[0]) / Math.abs(right - left)) : 14;
  const marks = [extentBars(sources, report.camera ? [] : panel.names, across, upward), ...sourceMarks(sources, across, upward, ringPx)];
  return {
    data: [...ground, { name: "map", ...map }, ...outlines, ...marks],
    layout: layout(sizePx[1] + margin.t + margin.b, {
      width: sizePx[0] + margin.l + margin.r, margin, ...(report.photo ? overPhoto(report.photo, axes) : axes),
      coloraxis: colourAxis(report, limits, isLast || isPhone()),
      annotations: levelLabels(sources, across, upward, ringPx),
    }),
  };
}

function curveFigure(report, panel, levels, [floor, top], sources, { floorDb }) {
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
  const upward = sources.map((source) => Math.min(source.level_db, rim));
  const shades = regionTraces(report, panel, ([ends], colour) => {
    const [low, high] = ends.map((end) => Math.min(Math.max(end, panel.spans[0][0]), panel.spans[0][1]));
    const arc = Array.from({ length: 61 }, (_, step) => low + ((high - low) * step) / 60);
    const y = [floor, ...arc.map(() => range[1]), floor];
    return [{ x: [low, ...arc, high], y, fill: "toself", fillcolor: `${colour}26`, line: { width: 0 } }];
  });
  const along = floorDb > floor ? places : [];
  const floorLine = {
    name: "floor", mode: "lines", x: along, y: along.map(() => floorDb), line: CONTEXT_LINES.floor, hoverinfo: "skip", showlegend: true,
  };
  const data = [...shades, floorLine, stems, curve, extentBars(sources, report.circle ? [] : panel.names, across, upward), ...sourceMarks(sources, across, upward, 14)];
  if (!report.circle) {
    const annotations = levelLabels(sources, across, upward, 14);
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
    hovertemplate: hovertemplate?.replace("%{x}", "%{theta}"),
  }));
  return { data: turned, layout: layout(Math.min(480, innerWidth), { polar, margin: { l: 44, r: 44, t: 34, b: 30 } }) };
}
