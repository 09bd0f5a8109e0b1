// Time by stack, with the outermost frame on top and the cause or the thread's state at the bottom.

const ROW_HEIGHT = 19;
/** Deeper rows show once a frame is zoomed into. */
const MAX_ROWS = 600;

class Flame {
  /** Each total is a leaf, a stack, a count of episodes and a time. `subject` says which time that is. */
  constructor(section, data, subject, totals) {
    this.section = section;
    this.subject = subject;
    this.root = this.focus = { name: "all", time: 0, count: 0, children: new Map() };
    for (const [leaf, stack, count, time] of totals) {
      const [frames, gap] = data.stacks[stack];
      const path = frames.map((frame) => data.frames[frame]).concat(gap ? [{ name: "[unknown]", isJdk: true }] : []);
      let node = this.root;
      for (const step of [null, ...path.reverse(), leaf]) {
        // A frame that holds a monitor stands apart from the same method while it waits for one.
        const key = step && step.name + (step.marks ?? "");
        if (step && !node.children.has(key)) node.children.set(key, { ...step, parent: node, time: 0, count: 0, children: new Map() });
        node = step ? node.children.get(key) : node;
        Object.assign(node, { time: node.time + time, count: node.count + count });
      }
    }
    this.canvas = section.querySelector("canvas");
    this.redraw = keepDrawn(section.querySelector(".scroller"), (width) => this.draw(width));
    this.canvas.onclick = (event) => this.zoom(this.at(event) ?? this.focus);
    this.canvas.onmousemove = (event) => this.describe(this.at(event));
    this.canvas.onfocus = this.canvas.onblur = this.redraw;
    section.querySelector(".reset").onclick = () => this.zoom(this.root);
    section.querySelector("input").oninput = (event) => this.find(event.target.value);
    this.cursor = this.root;
    onKeys(this.canvas, {
      ArrowLeft: () => this.step(-1, 0), ArrowRight: () => this.step(1, 0),
      ArrowUp: () => this.step(0, -1), ArrowDown: () => this.step(0, 1),
      Enter: () => this.zoom(this.cursor), Escape: () => this.zoom(this.root),
    });
  }

  /** Zooming into the top row goes back to the whole graph. */
  zoom(node) {
    this.focus = this.cursor = node === this.focus ? this.root : node;
    this.section.querySelector(".scroller").scrollTop = 0;
    this.draw(this.width);
  }

  /** Moves the keyboard's cursor `along` its row, or `down` to the largest child or the parent. */
  step(along, down) {
    const depth = Math.max(0, this.rows.findIndex((row) => row.some(({ node }) => node === this.cursor)));
    const row = this.rows[depth + down]?.map(({ node }) => node) ?? [];
    const next = down ? row.find((node) => node.parent === this.cursor || node === this.cursor.parent) : row[row.indexOf(this.cursor) + along];
    if (!next) return;
    this.describe((this.cursor = next));
    reveal(this.section, (depth + down) * ROW_HEIGHT, ROW_HEIGHT);
    this.redraw();
  }

  share(time) { return `${((100 * time) / (this.root.time || 1)).toFixed(1)}%`; }
  isMatch(node) { return this.sought && node !== this.root && node.name.toLowerCase().includes(this.sought); }

  at({ offsetX, offsetY }) {
    return this.rows?.[Math.floor(offsetY / ROW_HEIGHT)]?.find(({ left, width }) => offsetX >= left && offsetX < left + width)?.node;
  }

  describe(node) {
    const episodes = node && this.root.count ? `, ${node.count.toLocaleString("en")} episodes` : "";
    const figures = node && `${duration(node.time)}, ${this.share(node.time)} of ${this.subject}${episodes}`;
    this.section.querySelector(".pointed").value = node ? `${node.name}${node.marks ?? ""}: ${figures}` : "";
  }

  /** A pasted line of a stack trace stands for its method. A match under another adds nothing to the time. */
  find(text) {
    const sought = (this.sought = text.toLowerCase().replace(/^\s*at\s+(\S*\/(?!0x))?|\s*(\(|<==).*/g, "").trim());
    let time = 0;
    for (const pending = [this.root]; pending.length; ) {
      const node = pending.pop();
      if (this.isMatch(node)) time += node.time;
      else node.children.forEach((child) => pending.push(child));
    }
    this.section.querySelector(".matches").value = !sought ? "" : time ? `${this.share(time)} of ${this.subject}` : "No frame matches";
    if (sought) this.focus = this.cursor = this.root;
    this.draw(this.width);
    const depth = this.rows.findIndex((row) => row.some(({ node }) => this.isMatch(node)));
    if (depth >= 0) reveal(this.section, depth * ROW_HEIGHT, 3 * ROW_HEIGHT);
  }

  layOut(whole) {
    const rows = [];
    for (let row = [{ node: this.focus, left: 0, width: whole }]; row.length && rows.length < MAX_ROWS; ) {
      rows.push(row);
      row = row.flatMap(({ node, left }) =>
        [...node.children.values()].sort((one, other) => other.time - one.time).map((child) => {
          const width = (whole * child.time) / this.focus.time;
          return { node: child, width, left: (left += width) - width };
        })).filter(({ width }) => width >= 1);
    }
    return rows;
  }

  draw(whole) {
    this.rows = this.layOut((this.width = whole));
    const [context, colour] = [paint(this.canvas, whole, this.rows.length * ROW_HEIGHT), palette()];
    this.rows.forEach((row, depth) => {
      for (const { node, left, width } of row) {
        const kind = node.isState ? "queue" : node.marks ? "guilty-frame" : node.isJdk || node === this.root ? "jdk-frame" : "own-frame";
        context.fillStyle = colour(this.isMatch(node) ? "match" : node.cause ?? kind);
        context.fillRect(left, depth * ROW_HEIGHT, Math.max(1, width - 1), ROW_HEIGHT - 1);
        if (node === this.cursor && this.canvas.matches(":focus-visible")) {
          Object.assign(context, { strokeStyle: colour("ink"), lineWidth: 2 });
          context.strokeRect(left + 1, depth * ROW_HEIGHT + 1, Math.max(1, width - 3), ROW_HEIGHT - 3);
        }
        if (width < 30) continue;
        context.fillStyle = node.cause && !this.isMatch(node) ? "#fff" : colour("ink");
        context.fillText(fit(context, node.name + (width > 600 ? node.marks ?? "" : ""), width - 10), left + 5, (depth + 0.5) * ROW_HEIGHT);
      }
    });
  }
}
