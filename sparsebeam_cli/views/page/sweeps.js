// The figures that run along time or frequency. Follows charts.js.

// `steps` are a selector's single entries. Uneven frequencies stand side by side.
function stepAxis(report, which, steps) {
  const centres = steps.map((step) => step.centre);
  const gaps = centres.slice(1, -1).map((centre, at) => centre - centres[at]);
  const even = steps.length > 9 && peak(gaps) - least(gaps) < 0.01 * gaps[0] && !report.banded;
  if (which === "time" || even) {
    return { places: centres, axis: axis(which === "time" ? "time (s)" : "frequency (Hz)") };
  }
  const tickvals = runs([...steps.keys()], Math.ceil(steps.length / Math.min(20, innerWidth / 80))).map(([first]) => first);
  // An alias names a step in the hover too, whether or not it has a tick.
  const labelalias = Object.fromEntries(centres.map((centre, at) => [at, `${+centre.toPrecision(5)} Hz`]));
  const named = { tickvals, labelalias, tickformat: "d", hoverformat: "d" };
  return { places: [...steps.keys()], axis: axis(report.banded ? "band" : "frequency", named) };
}

const spanOf = (x) => [1.5 * x[0] - x[1] / 2, 1.5 * x.at(-1) - x.at(-2) / 2];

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
  const limits = limitsOf(z.flat(), rangeDb), range = spanOf(x);
  const isCrowded = sources.length > MOST_MARKS || (report.sparse && run > 1);
  const shown = isCrowded ? [] : sources.filter((source) => source.level_db >= limits[0]);
  const marks = sourceMarks(shown, shown.map((source) => along.places[source.step]), shown.map((source) => source[panel.names[0]]));
  const map = {
    type: "heatmap", x, y: panel.places[0], z, transpose: true, coloraxis: "coloraxis", hoverongaps: false,
    hovertemplate: `<b>%{z:.1f} ${report.label}</b><br>${along.axis.title.text}: %{x}<br>${panel.labels[0]}: %{y}<extra></extra>`,
  };
  return {
    data: [map, ...marks],
    layout: layout(360, {
      xaxis: { ...along.axis, range, showgrid: false }, yaxis: placeAxis(panel, 0),
      coloraxis: colourAxis(report, limits, peak(z.flat()) > -Infinity),
      ...(isPhone() && { margin: { ...PHONE_MARGIN, autoexpand: false } }),
    }),
  };
}

// `columns` hold the levels of `report.context`, and then those of `report.series`.
function seriesFigure(report, ranked, columns, along) {
  const all = columns.flat(), top = peak(all), isEmpty = top === -Infinity, first = report.context.length;
  const range = isEmpty ? [0, 1] : [Math.max(least(all), top - SERIES_RANGE_DB) - 3, top + 3];
  const trace = (index, name, line) => {
    const y = columns.map((column) => column[index]), alone = (at) => !Number.isFinite(y[at - 1]) && !Number.isFinite(y[at + 1]);
    const size = y.map((_, at) => (alone(at) || (index >= first && y.length <= 60) ? 6 : 0));
    return {
      x: along.places, y, name: plain(name), line, mode: "lines+markers", marker: { size, opacity: 1, line: { width: 0 } },
      hovertemplate: `%{y:.1f} ${report.label}`, showlegend: true,
    };
  };
  const context = report.context.map((name, index) => trace(index, name, CONTEXT_LINES[name]));
  const series = ranked.map((index) => {
    const { name, colour, dash } = report.series[index];
    return trace(first + index, name, { color: colour, dash, width: 1.8 });
  });
  // A gap takes no hover, so an unseen trace speaks for it.
  const gaps = series.map(({ x, y, name }) => ({
    x, y: y.map((level) => (level === null ? range[0] : null)), name, mode: "markers", marker: { opacity: 0 },
    hovertemplate: "below the floor", showlegend: false,
  }));
  const isSilent = series.every(({ y }) => peak(y) === -Infinity);
  return {
    data: [...context, ...series, ...gaps],
    layout: layout(320, {
      xaxis: { ...along.axis, range: spanOf(along.places) },
      yaxis: axis(report.label, { range, ...(isEmpty && { tickvals: [] }) }),
      annotations: isSilent ? [{ text: "below the floor", xref: "paper", yref: "paper", x: 0.5, y: 0.5, showarrow: false }] : [],
      showlegend: true, legend: isPhone() ? { orientation: "h", y: -0.3, yanchor: "top" } : {},
      hovermode: "x unified", hoverlabel: { namelength: 40 },
    }),
  };
}
