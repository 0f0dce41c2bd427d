// What a reader can do with any chart: zoom, reset, click, download and print. Knows no acoustics.

const PRINT_WIDTH_PX = 670, SLIDE = { width: 960, height: 540, scale: 2 }, DOUBLE_CLICK_MS = 300;
const viewers = new Map();

// `title` and `detail` head the downloaded picture. `onClick` gets a place on the x axis.
async function plot(chart, { data, layout }, about) {
  const isNew = !viewers.has(chart), viewer = viewers.get(chart) ?? { resets: 0 };
  viewers.set(chart, Object.assign(viewer, { data, layout, about }));
  const width = layout.width ?? chart.parentNode.clientWidth;
  chart.style.setProperty("--print-scale", Math.min(1, PRINT_WIDTH_PX / width));
  // plotly keeps a zoom until `uirevision` changes. It writes the zoom into the layout that it gets.
  const own = { ...structuredClone(layout), width, uirevision: `${viewer.resets} ${about.subject}` };
  if (matchMedia("(pointer: coarse)").matches) own.dragmode = false; // a swipe scrolls the page
  const buttons = [
    { name: "Download the picture", icon: Plotly.Icons.camera, click: downloadPicture },
    "zoom2d", "pan2d",
    { name: "Reset the view", icon: Plotly.Icons.home, click: reset },
  ];
  // plotly's own reset would go back to the scale of the first figure that the chart showed.
  const config = { displaylogo: false, typesetMath: false, doubleClick: false, showTips: false, modeBarButtons: [buttons] };
  await Plotly.react(chart, data, own, config);
  if (isNew) listen(chart, viewer);
}

function moveCursor(chart, shapes) {
  viewers.get(chart).layout.shapes = shapes;
  return Plotly.relayout(chart, { shapes });
}

function reset(chart) {
  const viewer = viewers.get(chart);
  viewer.resets++;
  return plot(chart, viewer, viewer.about);
}

// plotly reports only the clicks that hit data, and a pause has none.
function listen(chart, viewer) {
  let pending, doubleClicked = false;
  chart.on("plotly_doubleclick", () => {
    clearTimeout(pending);
    doubleClicked = true;
    setTimeout(() => {
      doubleClicked = false;
      reset(chart);
    }, 50);
  });
  chart.addEventListener("click", ({ target, clientX }) => {
    if (doubleClicked || !viewer.about.onClick || !target.matches(".nsewdrag")) return;
    const { left, width } = target.getBoundingClientRect(), [from, to] = chart.layout.xaxis.range;
    clearTimeout(pending);
    pending = setTimeout(viewer.about.onClick, DOUBLE_CLICK_MS, from + ((to - from) * (clientX - left)) / width);
  });
}

function downloadPicture(chart) {
  const { title, detail, filename } = viewers.get(chart).about, { data } = chart, layout = structuredClone(chart.layout);
  const subtitle = { text: plain(detail).replace(/^(?=.{110})(.{1,100})  ·  /, "$1<br>"), font: { size: 13, color: MUTED } };
  Object.assign(layout, {
    title: { text: plain(title), subtitle, x: 0.03, y: 0.95, yanchor: "top", font: { size: 20 } },
    margin: { l: 80, r: 40, t: 110, b: 60 }, font: { ...layout.font, size: 14 }, shapes: [],
    showlegend: true, legend: { orientation: "h", y: -0.16, yanchor: "top" },
  });
  if (layout.coloraxis) Object.assign(layout.coloraxis, { showscale: true, colorbar: colourBar(layout.coloraxis.colorbar.title.text) });
  const keyed = data.map((trace) => ({ showlegend: false, ...trace }));
  return Plotly.downloadImage({ data: keyed, layout }, { format: "png", filename, ...SLIDE });
}
