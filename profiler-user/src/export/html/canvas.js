// What both charts use.

const FONT = "12px system-ui, sans-serif";

/** Sizes a canvas for this screen, and returns its cleared context. */
function paint(canvas, width, height) {
  // Browsers refuse a canvas of over 32,767 pixels.
  const scale = Math.min(devicePixelRatio, 30000 / height);
  Object.assign(canvas, { width: width * scale, height: height * scale });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const context = canvas.getContext("2d");
  context.scale(scale, scale);
  return Object.assign(context, { font: FONT, textBaseline: "middle" });
}

/** Looks up the style sheet's colours by name, as they are now. */
function palette() {
  const [style, known] = [getComputedStyle(document.documentElement), {}];
  return (name) => (known[name] ??= style.getPropertyValue(`--${name}`));
}

/** Calls `draw` when the element's width or the theme changes. Returns a way to ask for that too. */
function keepDrawn(element, draw) {
  let [isPending, width] = [false, 0];
  const request = () => {
    if (isPending) return;
    isPending = true;
    requestAnimationFrame(() => {
      isPending = false;
      width = element.clientWidth;
      if (width > 0) draw(width);
    });
  };
  // Also at once, for a page that is captured before its first frame.
  queueMicrotask(() => (width = element.clientWidth) > 0 && draw(width));
  new ResizeObserver(() => element.clientWidth === width || request()).observe(element);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", request);
  return request;
}

/** Scrolls a chart's box until the row at `top` is in it. */
function reveal(section, top, height) {
  const box = section.querySelector(".scroller");
  box.scrollTop = Math.max(top + height - box.clientHeight, Math.min(box.scrollTop, top));
}

/** Calls the function that `actions` has for a key, if any, in place of the browser's own. */
function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    const action = actions[`${event.shiftKey && event.key.length > 1 ? "Shift+" : ""}${event.key}`];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
}

/** Drops the start of a text that is too wide, since names differ at their ends. */
function fit(context, text, width) {
  const whole = context.measureText(text).width;
  const kept = Math.floor((text.length * width) / whole) - 2;
  return whole <= width ? text : kept > 2 ? `…${text.slice(-kept)}` : "";
}

/** Children that are strings stay text. */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function duration(microseconds) {
  if (microseconds < 1e6) return `${(microseconds / 1e3).toFixed(microseconds < 1e3 ? 3 : 1)} ms`;
  if (microseconds < 120e6) return `${(microseconds / 1e6).toFixed(2)} s`;
  return `${(microseconds / 60e6).toFixed(1)} min`;
}

/** The first index from `low` up to `high` for which `isPast` holds. */
function search(low, high, isPast) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isPast(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}
