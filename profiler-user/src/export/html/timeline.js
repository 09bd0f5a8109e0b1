// A lane for each carrier, and the queue beneath. Drawing takes time by the pixel, not by the episode.

const [LANE, START, DURATION, CAUSE, IS_OPEN, STACK, THREAD, TARGET, OWNER, FIELDS] = Array(10).keys();
const GUTTER = 96;
const QUEUE_HEIGHT = 64;
const AXIS_HEIGHT = 22;
/** In microseconds, as all times are. */
const SHORTEST_VIEW = 200;
const TICKS = [1e2, 1e3, 1e4, 1e5, 1e6].flatMap((unit) => [unit, 2 * unit, 5 * unit])
  .concat([10, 30, 60, 300, 900, 3600, 6 * 3600, 86400, 7 * 86400].map((seconds) => seconds * 1e6));

class Timeline {
  constructor(section, data, [originMs, lanes, columns, spans], onPick) {
    Object.assign(this, { section, data, originMs, lanes, columns, spans, onPick });
    const count = spans.length / FIELDS;
    this.firstOfLane = Array.from({ length: lanes.length + 1 }, (_, lane) =>
      search(0, count, (span) => this.field(span, LANE) >= lane));
    this.heldBefore = new Float64Array(count + 1);
    this.end = Math.max(SHORTEST_VIEW, columns.at(-1)?.[1] ?? 0);
    const causes = new Set();
    for (let span = 0; span < count; span++) {
      this.heldBefore[span + 1] = this.heldBefore[span] + this.field(span, DURATION);
      this.end = Math.max(this.end, this.endOf(span));
      causes.add(data.causes[this.field(span, CAUSE)]);
    }
    [this.from, this.to] = [0, this.end];
    this.laneHeight = Math.max(lanes.length > 600 ? 2 : 12, Math.min(48, Math.floor(400 / lanes.length)));
    this.redraw = keepDrawn(section.querySelector(".scroller"), (width) => this.draw(width));
    this.listen();

    const key = (name, colour) => Object.assign(element("span", "", name), { style: `--cause: var(--${colour})` });
    section.querySelector(".legend").append(
      ...[...causes].map((cause) => key(cause, cause)),
      ...data.states.map((state, index) => key(index ? state : `Share of time: ${state}`, `state-${index}`)));
  }

  field(span, field) { return this.spans[span * FIELDS + field]; }
  endOf(span) { return this.field(span, START) + this.field(span, DURATION); }
  x(time) { return GUTTER + Math.max(0, Math.min(1, (time - this.from) / (this.to - this.from))) * this.width; }
  time(x) { return this.from + ((x - GUTTER) / this.width) * (this.to - this.from); }
  clock(time) { return new Date(this.originMs + time / 1e3).toISOString(); }

  show(from, length) {
    length = Math.max(SHORTEST_VIEW, Math.min(this.end, length));
    this.from = Math.max(0, Math.min(this.end - length, from));
    this.to = this.from + length;
    this.redraw();
  }

  zoom(factor, centre) {
    const length = this.to - this.from;
    factor = Math.max(SHORTEST_VIEW / length, Math.min(this.end / length, factor));
    this.show(centre - (centre - this.from) * factor, length * factor);
  }

  listen() {
    for (const button of this.section.querySelectorAll("[data-zoom]")) {
      button.onclick = () => this.zoom(Number(button.dataset.zoom), (this.from + this.to) / 2);
    }
    const move = (part) => () => this.show(this.from + part * (this.to - this.from), this.to - this.from);
    const zoom = (factor) => () => this.zoom(factor, this.isPickedInView() ? this.field(this.picked, START) : (this.from + this.to) / 2);
    onKeys(this.section.querySelector(".lanes"), {
      ArrowLeft: () => this.step(-1, 0), ArrowRight: () => this.step(1, 0), Enter: () => this.step(0, 0),
      ArrowUp: () => this.step(0, -1), ArrowDown: () => this.step(0, 1),
      "Shift+ArrowLeft": move(-0.25), "Shift+ArrowRight": move(0.25),
      "+": zoom(0.5), "=": zoom(0.5), "-": zoom(2), Home: zoom(Infinity),
    });
    document.addEventListener("keydown", (event) => event.key === "Escape" && this.select(undefined));
    for (const canvas of this.section.querySelectorAll("canvas")) {
      canvas.addEventListener("wheel", (event) => {
        const [length, sideways] = [this.to - this.from, event.shiftKey ? event.deltaX + event.deltaY : event.deltaX];
        if (event.ctrlKey || event.metaKey) this.zoom(1.004 ** event.deltaY, this.time(event.offsetX));
        else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) this.show(this.from + (sideways * length) / this.width, length);
        else return;
        event.preventDefault();
      }, { passive: false });
      canvas.onpointerdown = (event) => {
        this.drag = [event.offsetX, event.offsetX];
        canvas.setPointerCapture(event.pointerId);
      };
      canvas.onpointermove = (event) => {
        if (!this.drag) return;
        this.drag[1] = event.offsetX;
        this.redraw();
      };
      canvas.onpointercancel = () => (this.drag = null);
      canvas.onpointerup = (event) => {
        if (!this.drag) return;
        const [left, right] = [this.drag[0], event.offsetX].sort((one, other) => one - other);
        this.drag = null;
        if (right - left > 4) this.show(this.time(left), this.time(right) - this.time(left));
        else if (canvas.className === "lanes" && event.offsetX >= GUTTER) this.pick(Math.floor(event.offsetY / this.laneHeight), event.offsetX);
        this.redraw();
      };
    }
  }

  /** The episode under the pointer, or else the nearest within a few pixels. */
  pick(lane, x) {
    const [time, first, last] = [this.time(x), this.firstOfLane[lane], this.firstOfLane[lane + 1]];
    const next = search(first, last, (span) => this.field(span, START) > time);
    const distance = (span) => Math.max(0, this.field(span, START) - time, time - this.endOf(span));
    const near = [next - 1, next].filter((span) => span >= first && span < last && distance(span) <= this.time(x + 4) - time);
    this.select(near.sort((one, other) => distance(one) - distance(other))[0]);
  }

  select(span) {
    this.picked = span;
    this.onPick(this, span);
    this.redraw();
  }

  isPickedInView() {
    return this.picked !== undefined && this.endOf(this.picked) >= this.from && this.field(this.picked, START) <= this.to;
  }

  /** Goes to the next episode `along` its lane, or to the nearest in the next lane `across` that has any. */
  step(along, across) {
    const isNew = !this.isPickedInView();
    const [time, direction] = isNew ? [this.from, 1] : [this.field(this.picked, START), across];
    let lane = isNew ? 0 : this.field(this.picked, LANE) + across;
    while (direction && lane in this.lanes && this.firstOfLane[lane] === this.firstOfLane[lane + 1]) lane += direction;
    if (!(lane in this.lanes)) return;
    const [first, last] = [this.firstOfLane[lane], this.firstOfLane[lane + 1] - 1];
    const span = direction ? search(first, last, (other) => this.endOf(other) >= time) : Math.max(first, Math.min(last, this.picked + along));
    this.select(span);
    if (!this.isPickedInView()) this.show(this.field(span, START) - (this.to - this.from) / 2, this.to - this.from);
    reveal(this.section, lane * this.laneHeight, this.laneHeight);
  }

  draw(width) {
    this.width = width - GUTTER;
    const colour = palette();
    const columns = this.columns.filter(([start, end]) => end > this.from && start < this.to);
    const lanes = paint(this.section.querySelector(".lanes"), width, Math.max(1, this.lanes.length) * this.laneHeight);
    const barHeight = Math.round(this.laneHeight * 0.6);
    const stripHeight = Math.max(1, this.laneHeight - barHeight - (this.laneHeight > 20 ? 6 : 2));
    this.lanes.forEach((name, lane) => {
      const top = lane * this.laneHeight;
      lanes.fillStyle = colour("well");
      lanes.fillRect(GUTTER, top, this.width, barHeight + stripHeight + 1);
      lanes.fillStyle = colour("faint");
      const label = fit(lanes, name.replace(/^ForkJoinPool-\d+-/, ""), GUTTER - 8);
      if (this.laneHeight >= 12) lanes.fillText(label, 0, top + (barHeight + stripHeight) / 2 + 1);
      this.drawEpisodes(lanes, colour, lane, top, barHeight);
    });
    for (const [start, end, , cells] of columns) {
      const [left, right] = [Math.round(this.x(start)), Math.round(this.x(end))];
      for (const [lane, states] of cells) {
        let bottom = lane * this.laneHeight + barHeight + 1 + stripHeight;
        states.forEach((time, state) => {
          const height = stripHeight * Math.min(1, time / (end - start || 1));
          lanes.fillStyle = colour(`state-${state}`);
          lanes.fillRect(left, (bottom -= height), Math.max(1, right - left), height);
        });
      }
    }
    if (this.isPickedInView()) {
      const left = this.x(this.field(this.picked, START));
      Object.assign(lanes, { strokeStyle: colour("ink"), lineWidth: 2 });
      lanes.strokeRect(left, this.field(this.picked, LANE) * this.laneHeight + 1, this.x(this.endOf(this.picked)) - left, barHeight - 2);
    }
    const queue = paint(this.section.querySelector(".queue"), width, QUEUE_HEIGHT + AXIS_HEIGHT);
    this.drawQueue(queue, colour, columns);
    this.drawAxis(queue, colour);
    for (const context of this.drag ? [lanes, queue] : []) {
      Object.assign(context, { fillStyle: colour("accent"), globalAlpha: 0.25 });
      context.fillRect(this.drag[0], 0, this.drag[1] - this.drag[0], context.canvas.height);
    }
    this.section.querySelector(".range").value = `${duration(this.to - this.from)} from ${this.clock(this.from)}`;
  }

  /** Episodes that share a pixel become one line, as strong as the time that they fill. */
  drawEpisodes(context, colour, lane, top, height) {
    const [last, pixel] = [this.firstOfLane[lane + 1], (this.to - this.from) / this.width];
    let span = search(this.firstOfLane[lane], last, (other) => this.endOf(other) >= this.from);
    while (span < last && this.field(span, START) <= this.to) {
      const left = this.x(this.field(span, START));
      let [next, width] = [span + 1, this.x(this.endOf(span)) - left];
      context.fillStyle = colour(this.data.causes[this.field(span, CAUSE)]);
      if (width >= 1) {
        context.globalAlpha = 1;
        context.fillRect(left, top, width > 3 ? width - 1 : width, height);
      } else {
        const limit = this.time(Math.floor(left) + 1);
        next = search(next, last, (other) => this.field(other, START) >= limit);
        if (next > span + 1 && this.field(next - 1, DURATION) >= pixel) next--;
        context.globalAlpha = Math.min(1, 0.35 + (this.heldBefore[next] - this.heldBefore[span]) / pixel);
        context.fillRect(Math.floor(left), top, 1, height);
      }
      span = next;
    }
    context.globalAlpha = 1;
  }

  drawQueue(context, colour, columns) {
    const longest = Math.ceil(Math.max(0, ...columns.map((column) => column[2])));
    context.fillStyle = colour("well");
    context.fillRect(GUTTER, 4, this.width, QUEUE_HEIGHT - 4);
    context.fillStyle = colour("queue");
    for (const [start, end, queued] of columns) {
      const [left, height] = [Math.round(this.x(start)), ((QUEUE_HEIGHT - 10) * queued) / (longest || 1)];
      context.fillRect(left, QUEUE_HEIGHT - height, Math.max(1, Math.round(this.x(end)) - left), height);
    }
    context.fillStyle = colour("faint");
    context.fillText("queue", 0, QUEUE_HEIGHT / 2 - 6);
    context.fillText(longest ? `up to ${longest.toLocaleString("en")}` : "empty", 0, QUEUE_HEIGHT / 2 + 10);
  }

  drawAxis(context, colour) {
    const step = TICKS.find((tick) => tick >= ((this.to - this.from) * 110) / this.width) ?? this.end;
    const phase = (this.originMs * 1e3) % step;
    context.fillStyle = colour("faint");
    for (let time = Math.ceil((this.from + phase) / step) * step - phase; time <= this.to; time += step) {
      const [x, clock] = [Math.round(this.x(time)), this.clock(time)];
      const fraction = step < 1e3 ? Math.floor((time % 1e3) / 100) : "";
      const label = step >= 3600e6 ? clock.slice(5, 16).replace("T", " ") : clock.slice(11, step >= 1e6 ? 19 : 23) + fraction;
      context.fillRect(x, QUEUE_HEIGHT, 1, 14);
      if (x + context.measureText(label).width + 4 < GUTTER + this.width) context.fillText(label, x + 4, QUEUE_HEIGHT + 11);
    }
  }
}
