// Drawing the timeline on a canvas.
const STRIP = 5; // the height of the track for sending, in pixels

/** Paints one track from left to right. Where bars are narrower than a pixel, it takes the colour that fills most. */
class Brush {
  /** The second half of `colours` are the first half faded, for what a search did not find. */
  constructor(pen, colours, y, height) {
    Object.assign(this, { pen, colours, y, height, pixel: -1, filled: new Float64Array(colours.length) });
    this.run = { colour: -1, start: 0, end: 0 }; // pixels of one colour, which are filled together
  }

  paint(colour, start, end) {
    if (end - start >= 1) {
      this.finish();
      this.fill(colour, start, end - start > 5 ? end - 0.7 : end);
      return;
    }
    if (Math.floor(start) !== this.pixel) this.endPixel();
    this.pixel = Math.floor(start);
    const isFaded = colour >= this.colours.length / 2; // what was found shows, however small it is
    this.filled[colour] += (end - start + 1e-9) * (isFaded ? 1e-15 : 1);
  }

  endPixel() {
    const { filled, pixel, run } = this;
    if (pixel < 0) return;
    let colour = 0;
    for (let other = 1; other < filled.length; other++) if (filled[other] > filled[colour]) colour = other;
    filled.fill(0);
    if (colour !== run.colour || pixel !== run.end) {
      this.endRun();
      run.colour = colour;
      run.start = pixel;
    }
    run.end = pixel + 1;
    this.pixel = -1;
  }

  endRun() {
    if (this.run.colour >= 0) this.fill(this.run.colour, this.run.start, this.run.end);
    this.run.colour = -1;
  }

  finish() {
    this.endPixel();
    this.endRun();
  }

  fill(colour, start, end) {
    this.pen.fillStyle = this.colours[colour];
    this.pen.fillRect(start, this.y, end - start, this.height);
  }
}

/** Draws the part of the run from `first` to `last`, over the page's own lanes. */
class Picture {
  constructor(root, bars, path, { makespan, changes }) {
    Object.assign(this, { root, bars, path, makespan, changes, first: 0, last: makespan, chosen: -1, isMatch: null });
    this.canvas = root.querySelector("canvas");
    this.pen = this.canvas.getContext("2d");
    this.scroller = root.querySelector(".lanes");
    const numberOf = (key) => bars.ops.findIndex((op) => op.key === key);
    [this.launchOp, this.waitOp, this.receiveOp] = ["launch", "wait", "receive"].map(numberOf);
    this.colours = ["ff", "38"].flatMap((opacity) => bars.ops.map((op) => op.colour + opacity));
    this.measure();
    new ResizeObserver(() => this.measure()).observe(this.scroller);
    this.scroller.addEventListener("scroll", () => this.redraw());
    for (const query of ["(prefers-color-scheme: dark)", "(forced-colors: active)", "print"]) {
      matchMedia(query).addEventListener("change", () => this.draw());
    }
  }

  measure() {
    const areas = [...this.scroller.querySelectorAll(".bars")];
    this.boxes = areas.map((area) => ({ top: area.offsetTop, height: area.offsetHeight }));
    [this.left, this.width] = [areas[0].offsetLeft, Math.max(areas[0].offsetWidth, 1)];
    this.draw();
  }

  get span() { return this.last - this.first; }
  x(time) { return this.left + ((time - this.first) / this.span) * this.width; }
  time(x) { return this.first + ((x - this.left) / this.width) * this.span; }

  /** The top and the height of a track, in the scrolled content. */
  place(lane, track) {
    const { top, height } = this.boxes[lane];
    if (track === SENDING) return [top + height - STRIP + 1, STRIP - 1];
    const share = (height - STRIP) / (track < 0 ? 1 : this.bars.lanes[lane].workgroups);
    return [top + share * Math.max(track, 0), share];
  }

  show(first, span) {
    span = clamp(span, Math.min(100, this.makespan), this.makespan);
    this.first = clamp(first, 0, this.makespan - span);
    this.last = this.first + span;
    this.redraw();
  }

  zoom(factor, around = this.first + this.span / 2) {
    const span = clamp(this.span / factor, Math.min(100, this.makespan), this.makespan);
    this.show(around - ((around - this.first) / this.span) * span, span);
  }

  redraw() {
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      this.draw();
    });
  }

  draw() {
    const { canvas, pen, scroller } = this;
    const [width, height, top] = [scroller.clientWidth, scroller.clientHeight, scroller.scrollTop];
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.translate(0, -top);
    pen.rect(this.left, top, this.width, height);
    pen.clip();
    Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle" });
    ({ color: this.ink, backgroundColor: this.paper } = getComputedStyle(document.body));
    this.drawAxis();
    this.countRowsBeyond(top, top + height);
    this.boxes.forEach((box, lane) => {
      if (box.top + box.height < top || box.top > top + height) return;
      let drawnRow = -1;
      for (const track of this.bars.tracks[lane]) {
        const [y, thickness] = this.place(lane, track.number);
        if (thickness < 1 && Math.floor(y) === drawnRow) continue; // many workgroups in one row of pixels
        if (thickness < 1) drawnRow = Math.floor(y);
        this.drawTrack(track, thickness < 1 ? drawnRow : y, thickness > 5 ? thickness - 1 : Math.max(thickness, 1));
      }
    });
    this.drawPath(top, top + height);
    this.drawChanges(top, height);
    if (this.chosen >= 0) this.outline(this.chosen);
  }

  /** Many browsers hide their scroll bars, so say how many rows are out of view. */
  countRowsBeyond(top, bottom) {
    const middles = this.boxes.map((box) => box.top + box.height / 2);
    const counts = { above: middles.filter((y) => y < top).length, below: middles.filter((y) => y > bottom).length };
    for (const [side, count] of Object.entries(counts)) {
      const textContent = `${side === "above" ? "▲" : "▼"} ${count} more ${count === 1 ? "row" : "rows"} ${side}`;
      Object.assign(this.root.querySelector(`.${side}`), { textContent, hidden: !count });
    }
  }

  drawAxis() {
    const least = (this.span * (this.span < this.last / 100 ? 110 : 70)) / this.width;
    const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(least))).find((each) => each >= least);
    const ticks = [];
    for (let n = Math.ceil(this.first / step); this.x(n * step) < this.left + this.width - 50; n++) {
      const tick = document.createElement("span");
      tick.textContent = moment(n * step, step, unitFor(this.last));
      tick.style.left = `${this.x(n * step)}px`;
      ticks.push(tick);
    }
    this.root.querySelector(".axis").replaceChildren(...ticks);
    const fine = this.span / 1000;
    const range = `${moment(this.first, fine, unitFor(this.last))} to ${moment(this.last, fine)}`;
    this.root.querySelector(".range").textContent = range;
  }

  drawTrack(track, y, height) {
    const { bars, first, last } = this;
    const [scale, left] = [this.width / this.span, this.left];
    const x = (time) => left + (clamp(time, first, last) - first) * scale;
    const brush = new Brush(this.pen, this.colours, y, height);
    for (let bar = track.first; bar <= track.last && bars.start[bar] <= last; bar++) {
      const start = bars.start[bar];
      const end = bars.end[bar];
      if (end < first) continue;
      const dim = this.isMatch && !this.isMatch[bar] ? bars.ops.length : 0;
      const paint = (op, from, to) => to > Math.max(from, first) && from <= last && brush.paint(op + dim, x(from), x(to));
      const launched = start + bars.launch[bar];
      const peerCame = launched + bars.peer_late[bar];
      paint(this.launchOp, start, launched);
      paint(this.waitOp, launched, peerCame);
      paint(bars.op[bar] === this.waitOp ? this.receiveOp : bars.op[bar], peerCame, end);
      if (height >= 15 && (end - start) * scale > 48) this.label(bar, y + 0.42 * height, dim);
    }
    brush.finish();
  }

  label(bar, y, dim) {
    const { bars, pen } = this;
    const x = Math.max(this.x(bars.start[bar]), this.left) + 4;
    const room = Math.min(this.x(bars.end[bar]), this.left + this.width) - x - 3;
    // A C++ kernel's name would otherwise show only its return type and its namespaces.
    let text = bars.title(bar).replace(/^void ((\w+|\(anonymous namespace\))::)*/, "").slice(0, 200);
    const width = pen.measureText(text).width;
    if (width > room) text = `${text.slice(0, Math.max((text.length * room) / width - 2, 0))}…`;
    pen.fillStyle = dim ? this.ink : bars.ops[bars.op[bar]].ink;
    if (room > 24) pen.fillText(text, x, y, room);
  }

  drawPath(top, bottom) {
    const { path, pen } = this;
    const shown = [];
    path.lane.forEach((lane, stay) => {
      if (lane >= 0 && path.end[stay] >= this.first && path.start[stay] <= this.last) shown.push(stay);
    });
    const drawnTo = new Map(); // by height, so that no pixel is drawn many times over
    pen.beginPath();
    shown.forEach((stay, number) => {
      const [y, height] = this.place(path.lane[stay], path.workgroup[stay]);
      const level = y + (height > 15 ? height - 4 : height / 2);
      const [x0, x1] = [path.start[stay], path.end[stay]].map((time) => this.x(clamp(time, this.first, this.last)));
      if (shown.length <= 40 && shown[number - 1] === stay - 1) pen.lineTo(x0, level);
      else if (shown.length > 40 && (level < top || level > bottom || x1 < drawnTo.get(level) + 1)) return;
      else pen.moveTo(x0, level);
      pen.lineTo(Math.max(x1, x0 + 1), level);
      drawnTo.set(level, x1);
    });
    for (const [strokeStyle, lineWidth] of [[this.paper, 3.5], [this.ink, 1.6]]) {
      Object.assign(pen, { strokeStyle, lineWidth }).stroke();
    }
  }

  /** A line at each time when links changed, with what happened if there is room before the next. */
  drawChanges(top, height) {
    const { changes, pen } = this;
    changes.forEach(([time, what], number) => {
      const [x, width] = [this.x(time), pen.measureText(what).width + 8];
      Object.assign(pen, { fillStyle: this.ink }).fillRect(x - 1, top, 2, height);
      if (this.x(changes[number + 1]?.[0] ?? Infinity) - x < width) return;
      Object.assign(pen, { fillStyle: this.paper }).fillRect(x + 1, top, width, 16);
      Object.assign(pen, { fillStyle: this.ink }).fillText(what, x + 5, top + 8);
    });
  }

  outline(bar) {
    const [y, height] = this.place(this.bars.lane[bar], this.bars.track[bar]);
    const [x0, x1] = [this.bars.start[bar], this.bars.end[bar]].map((time) => clamp(this.x(time), -9, 1e5));
    Object.assign(this.pen, { strokeStyle: this.ink, lineWidth: 2 }).strokeRect(x0 - 1, y - 1, x1 - x0 + 2, height + 1);
  }

  /** The bar under a pointer, or within a few pixels of it; -1 if there is none. */
  barAt(event) {
    const frame = this.scroller.getBoundingClientRect();
    const [x, y] = [event.clientX - frame.left, event.clientY - frame.top + this.scroller.scrollTop];
    const lane = this.boxes.findIndex((box) => y >= box.top && y <= box.top + box.height);
    let best = { bar: -1, distance: ((event.pointerType === "touch" ? 10 : 3) * this.span) / this.width };
    if (lane < 0 || x < this.left) return -1;
    for (const track of this.bars.tracks[lane]) {
      const [top, height] = this.place(lane, track.number);
      if (y < top - 0.5 || y > top + height + 0.5) continue;
      const found = this.bars.nearest(track, this.time(x));
      if (found.distance <= best.distance) best = found;
    }
    return best.bar;
  }

  /** Outline a bar, say what it is, and bring it into view: filling a third of it, if `closely`. */
  choose(bar, closely = false) {
    this.chosen = bar;
    this.root.querySelector(".chosen").textContent = bar < 0 ? "" : this.bars.describe(bar);
    this.redraw();
    if (bar < 0) return;
    const [start, end] = [this.bars.start[bar], this.bars.end[bar]];
    if (closely) this.show(start - (end - start), 3 * (end - start));
    else if (end <= this.first || start >= this.last) this.show(start - this.span / 3, this.span);
    this.reveal(...this.place(this.bars.lane[bar], this.bars.track[bar]));
  }

  /** Scroll the rows and the page until this part of the rows shows, with the chosen bar's details clear of it. */
  reveal(top, height) {
    const { scroller } = this;
    const [marker, foot] = [".marker", ".foot"].map((query) => this.root.querySelector(query));
    scroller.scrollTop = clamp(scroller.scrollTop, top + height + 8 - scroller.clientHeight, top - 24);
    const place = { top: `${top - scroller.scrollTop}px`, height: `${height}px` };
    Object.assign(marker.style, place, { scrollMarginBottom: `${foot.offsetHeight + 6}px` });
    foot.scrollIntoView({ block: "nearest" }); // a notebook's frame may reach beyond the window
    marker.scrollIntoView({ block: "nearest" });
  }
}
