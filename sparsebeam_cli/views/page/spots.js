// A sparse map as spots, and the rows of one place as one source: see spots.py and gathering.py.

const PIXELS_PER_SPOT = 14;
const powerOf = (level) => 10 ** (level / 10);
const decibels = (power) => (power > 0 ? 10 * Math.log10(power) : null);
const total = (values) => values.reduce((sum, value) => sum + value, 0);

function groupsOf(items, keyOf) {
  const groups = new Map();
  for (const item of items) groups.get(keyOf(item))?.push(item) ?? groups.set(keyOf(item), [item]);
  return groups;
}

// Azimuths are taken the short way round.
function centreOf(rows, name) {
  const first = rows[0][name], powers = rows.map((row) => powerOf(row.level_db));
  const offset = (row) => (name === "azimuth_deg" ? ((row[name] - first + 540) % 360) - 180 : row[name] - first);
  return first + total(rows.map((row, at) => powers[at] * offset(row))) / total(powers);
}

// Summed over bands and averaged over frames, as the map is; the loudest first.
function gathered(rows, names, frameCount) {
  return [...groupsOf(rows, (row) => row.place).values()]
    .map((group) => ({
      ...group[0], ...Object.fromEntries(names.map((name) => [name, centreOf(group, name)])),
      level_db: decibels(total(group.map((row) => powerOf(row.level_db))) / frameCount),
    }))
    .sort((a, b) => b.level_db - a.level_db);
}

// A finer panel and its levels. A cell with a point source stands at that source's place.
function asSpots({ width, steepness }, panel, levels, rows) {
  const axes = panel.ends.map(([from, to], index) => {
    const count = Math.max(2, Math.round(((to - from) / width) * PIXELS_PER_SPOT)), cells = panel.places[index];
    return { from, count, cells, step: (to - from) / count, wraps: panel.wraps && index === 0, name: panel.names[index] };
  });
  const [across, upward] = axes, cellOn = ({ from, cells, name }, row) => Math.floor((row[name] - from) / (2 * (cells[0] - from)));
  const listed = groupsOf(rows.filter((row) => !row.extended), (row) => cellOn(across, row) * upward.cells.length + cellOn(upward, row));
  const power = new Float64Array(across.count * upward.count);
  levels.forEach((level, cell) => {
    if (level === null) return;
    const indices = [Math.floor(cell / upward.cells.length), cell % upward.cells.length], peakPower = powerOf(level);
    const [columns, lines] = axes.map(({ from, count, cells, step, wraps, name }, index) => {
      const place = listed.has(cell) ? centreOf(listed.get(cell), name) : cells[indices[index]];
      const first = Math.floor((place - from) / step) - PIXELS_PER_SPOT;
      return Array.from({ length: 2 * PIXELS_PER_SPOT + 1 }, (_, at) => first + at)
        .map((pixel) => [wraps ? (pixel + count) % count : pixel, ((2 * (from + (pixel + 0.5) * step - place)) / width) ** 2])
        .filter(([pixel]) => pixel >= 0 && pixel < count);
    });
    for (const [column, right] of columns) {
      for (const [line, up] of lines) {
        const halvings = (right + up) ** (steepness / 2);
        if (halvings < 20) power[column * upward.count + line] += peakPower * 0.5 ** halvings;
      }
    }
  });
  const places = axes.map(({ from, count, step }) => Array.from({ length: count }, (_, at) => from + (at + 0.5) * step));
  return [{ ...panel, places }, Array.from(power, decibels)];
}
