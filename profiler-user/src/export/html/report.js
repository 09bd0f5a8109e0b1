// Unpacks what `data.rs` packed, and starts the charts.

async function unpack() {
  const packed = atob(document.getElementById("data").textContent);
  const bytes = new Uint8Array(packed.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = packed.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const [causes, states, frames, stacks, texts, reports] = await new Response(stream).json();
  const frame = ([[name, position, marks], isJdk, isApp]) => ({ name, position, marks, isJdk, isApp });
  return { causes, states, frames: frames.map(frame), stacks, texts, reports };
}

/** Hides long runs of frames behind a button, so that those which matter are in view. */
function fold(list) {
  const [items, SHORTEST_RUN] = [[...list.children], 3];
  const site = items.findIndex((item) => !item.matches(".jdk"));
  const matters = (item, index) => site < 0 || index === site || index === site - 1 || item.matches(".guilty, .app, .gap");
  for (let start = 0, end; start < items.length; start = end + 1) {
    for (end = start; end < items.length && !matters(items[end], end); ) end++;
    const run = items.slice(start, end);
    if (run.length < SHORTEST_RUN) continue;
    const button = element("button", "", `${run.length} more frames`);
    const row = element("li", "more", button);
    run[0].before(row);
    run.forEach((item) => (item.hidden = true));
    button.onclick = () => {
      run.forEach((item) => (item.hidden = false));
      list.focus();
      row.remove();
    };
  }
  return Object.assign(list, { tabIndex: 0 });
}

function stackList(data, stack) {
  const [frames, gap] = data.stacks[stack];
  const item = ({ position, marks, isJdk, isApp }) =>
    element("li", [marks && "guilty", isJdk && "jdk", isApp && "app"].filter(Boolean).join(" "), position, element("b", "", marks));
  const items = frames.map((frame) => item(data.frames[frame]));
  return fold(element("ol", "stack", ...items, ...(gap ? [element("li", "gap", `Incomplete: ${gap}`)] : [])));
}

function showEpisode(timeline, span) {
  const [data, panel] = [timeline.data, timeline.section.querySelector(".episode")];
  panel.hidden = span === undefined;
  if (panel.hidden) return;
  const field = (name) => timeline.field(span, name);
  const [thread, target, owner] = [THREAD, TARGET, OWNER].map((name) => data.texts[field(name)]);
  const length = `${field(IS_OPEN) ? "at least " : ""}${duration(field(DURATION))}`;
  panel.replaceChildren(
    element("p", "", element("b", "", `${data.causes[field(CAUSE)]} for ${length}`),
      ` from ${timeline.clock(field(START))}: virtual thread ${thread || "unknown"} on ${timeline.lanes[field(LANE)]}`,
      target && `, waiting for ${target}`, owner && `, held by ${owner}`),
    stackList(data, field(STACK)));
}

document.querySelectorAll(".stack").forEach(fold);

// Screenshots and PDFs are taken at the load event, which a frame with an open document delays.
const delay = document.body.appendChild(Object.assign(document.createElement("iframe"), { hidden: true }));
delay.contentDocument?.open();
const data = await unpack();
for (const article of document.querySelectorAll("[data-report]")) {
  const [held, timeline, wall] = data.reports[article.dataset.report];
  article.querySelectorAll(".timeline").forEach((section) => new Timeline(section, data, timeline, showEpisode));
  const byCause = held.map(([cause, ...rest]) => [{ name: data.causes[cause], cause: data.causes[cause] }, ...rest]);
  article.querySelectorAll(".flame").forEach((section) => new Flame(section, data, "held time", byCause));
  const byState = wall.map(([name, stack, time]) => [{ name, isState: true }, stack, 0, time]);
  article.querySelectorAll(".wall").forEach((section) => new Flame(section, data, "wall time", byState));
}
delay.contentDocument?.close();
