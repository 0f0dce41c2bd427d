// Appended to a report by test_firefox.py, which reads what this prints.

const say = (what) => dump(`RESULT ${JSON.stringify(what)}\n`);
const find = (selector) => document.querySelector(selector);
const pause = () => new Promise((resume) => setTimeout(resume, 50));
const until = async (test) => { while (!test()) await pause(); };
const settled = () => until(() => document.body.ariaBusy === "false");
const rightAfterBack = () => ({ slider: find("#band-slider").value, selector: find("#band").selectedIndex });

function mouse(type, chart, right, up) {
  const frame = find(`${chart} .nsewdrag`), box = frame.getBoundingClientRect();
  const place = { clientX: box.x + right * box.width, clientY: box.bottom - up * box.height };
  frame.dispatchEvent(new MouseEvent(type, { ...place, bubbles: true, buttons: +(type !== "mouseup") }));
}

async function hover(right, up) {
  const frame = find("#maps .nsewdrag"), box = frame.getBoundingClientRect();
  frame.dispatchEvent(new MouseEvent("mousemove", { clientX: box.x + right * box.width, clientY: box.bottom - up * box.height }));
  await until(() => find("#maps .hovertext"));
  return find("#maps .hovertext").textContent;
}

async function steps() {
  await settled();
  if (window.name) return say({ ...JSON.parse(window.name), ...rightAfterBack() });
  const seen = { hover: await hover(0.25, 0.25) }, span = () => find("#maps > div").layout.xaxis.range;
  mouse("mousedown", "#maps", 0.1, 0.1);
  mouse("mousemove", "#maps", 0.5, 0.5);
  mouse("mouseup", "#maps", 0.5, 0.5);
  await until(() => span()[1] < 0.5);
  mouse("click", "#band-sweep", 0.9, 0.9);
  await until(() => find("#band").selectedIndex);
  await settled();
  const picture = await Plotly.toImage(find("#maps > div"), { format: "png" });
  window.name = JSON.stringify({ ...seen, span: span(), picture: picture.slice(0, 14) });
  location.href = "back.html";
}

window.onerror = (error) => say({ error });
window.onunhandledrejection = ({ reason }) => say({ error: `${reason}` });
window.onpageshow = steps;
