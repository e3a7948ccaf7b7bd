// The data of timeline.py. Times are picoseconds. Users' names reach the page only as text, never as markup.
const SENDING = -2; // the track under a lane; -1 is the whole lane, and the others are its workgroups
const UNITS = [[1e12, "s"], [1e9, "ms"], [1e6, "µs"], [1e3, "ns"]];

const unitFor = (time) => UNITS.find(([size]) => time >= size) ?? UNITS.at(-1);
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const bare = (text) => text.toLowerCase().replace(/[\s_-]/g, ""); // so that "all-reduce" finds AllReduce
const figures = (value) => String(Number(value.toPrecision(4)));

function duration(time) {
  const [size, unit] = unitFor(time);
  return `${figures(time / size)} ${unit}`;
}

/** A moment, with enough digits to tell it from one that is `step` away. */
function moment(time, step, [size, unit] = unitFor(time)) {
  const digits = clamp(Math.ceil(-Math.log10(step / size) - 1e-9), 0, Math.log10(size));
  return `${Number((time / size).toFixed(digits))} ${unit}`;
}

function amount(value, unit) {
  const power = clamp(Math.floor(Math.log10(value) / 3), 0, 6);
  return `${figures(value / 1000 ** power)} ${" kMGTPE"[power].trim()}${unit}`;
}

async function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/** The bars as columns, in the order of lane, track and start. */
class Bars {
  constructor(columns, lanes, { texts, ops }) {
    Object.assign(this, columns, { texts, ops, lanes, count: columns.gap.length });
    this.start = new Float64Array(this.count);
    this.end = new Float64Array(this.count);
    this.tracks = lanes.map(() => []);
    for (let bar = 0, time = 0; bar < this.count; bar++) {
      this.start[bar] = time += this.gap[bar];
      this.end[bar] = time += this.length[bar];
      const tracks = this.tracks[this.lane[bar]];
      if (tracks.at(-1)?.number !== this.track[bar]) tracks.push({ number: this.track[bar], first: bar });
      tracks.at(-1).last = bar;
    }
  }

  title(bar) {
    const flag = this.texts[this.flag[bar]];
    const op = this.ops[this.op[bar]];
    return this.texts[this.name[bar]] || (flag && op.key === "wait" ? `wait for ${flag}` : op.name);
  }

  /** What a bar is, when it ran and what it waited for, a line each. */
  describe(bar) {
    const [start, end, lane] = [this.start[bar], this.end[bar], this.lanes[this.lane[bar]]];
    const op = this.ops[this.op[bar]];
    const [within, flag] = [this.texts[this.within[bar]], this.texts[this.flag[bar]]];
    const place = [`${this.texts[this.kind[bar]] || op.name} on ${lane.label}`];
    if (this.track[bar] >= 0) place.push(`workgroup ${this.track[bar]}${within ? ` of ${within}` : ""}`);
    const step = Math.max((end - start) / 1000, 1);
    const lines = [this.title(bar), place.join(", ")];
    lines.push(`${duration(end - start)}, from ${moment(start, step, unitFor(end))} to ${moment(end, step)}`);
    const work = [[this.flops[bar], "FLOP"], [this.bytes[bar], "B"]].filter(([value]) => value > 0);
    if (work.length) lines.push(work.map((each) => amount(...each)).join(", "));
    const peer = this.waited_for[bar] >= 0 ? `GPU ${this.waited_for[bar]}` : "a peer";
    const [late, heldUp] = [this.peer_late[bar], this.held_up[bar]];
    if (late > heldUp) {
      lines.push(flag ? `stuck for good on flag ${flag}` : "stuck for good");
    } else if (op.key === "collective") {
      lines.push(late ? `waited ${duration(late)} for ${peer}, the latest rank` : "waited for no rank: none came later");
    } else if (op.key === "wait" && late) {
      lines.push(`waited ${duration(late)} for ${peer} to send flag ${flag}, which landed ${duration(heldUp - late)} later`);
    } else if (op.key === "wait") {
      lines.push(heldUp ? `flag ${flag} was on its way from ${peer} for ${duration(heldUp)}` : `flag ${flag} had already landed`);
    }
    return lines.join("\n");
  }

  /** Split a search into the lanes that it asks for, as in "GPU 13" or "stage 2", and the words that are left. */
  parse(query) {
    const tests = [];
    const words = query.replace(/(?<!\S)(gpu|rank|stage) *(\d+)(?: of \d+)?,?(?!\S)/gi, (_, noun, number) => {
      const isStage = noun.toLowerCase() === "stage";
      tests.push((lane) => (isStage ? lane.title.startsWith(`stage ${+number} `) : lane.gpus.includes(+number)));
      return "";
    });
    const asked = this.lanes.map((lane) => tests.every((test) => test(lane)));
    if (!tests.length) return { words: query };
    return asked.includes(true) ? { words, asked } : { words: query, isUnknownRow: true }; // it may be a bar's name
  }

  /** The bars that hold `words` in their name, kernel, flag, kind or stream, in the order of time. */
  matching({ words, asked }) {
    const wanted = bare(words);
    const holds = (text) => bare(text).includes(wanted);
    const [inText, inOp] = [this.texts.map(holds), this.ops.map((op) => holds(op.name))];
    const inLane = this.lanes.map((lane) => holds(lane.stream));
    const texts = [this.name, this.within, this.flag, this.kind];
    const isNamed = (bar) => texts.some((column) => inText[column[bar]]) || inOp[this.op[bar]] || inLane[this.lane[bar]];
    return this.all((bar) => (!asked || asked[this.lane[bar]]) && isNamed(bar));
  }

  /** The bars that have just this name, or whose kernel has. */
  named(name) {
    const text = this.texts.indexOf(name);
    return this.all((bar) => this.name[bar] === text || this.within[bar] === text);
  }

  /** The one bar that a table's row is about. */
  at({ name, gpu, time, workgroup }) {
    const isThere = this.lanes.map((lane) => lane.gpus.includes(gpu));
    const candidates = this.named(name).filter((bar) => isThere[this.lane[bar]]);
    const distance = (bar) => this.distance(bar, time) + (this.track[bar] === workgroup ? 0 : 1);
    return candidates.reduce((best, bar) => (best < 0 || distance(bar) < distance(best) ? bar : best), -1);
  }

  all(test) {
    const found = [];
    for (let bar = 0; bar < this.count; bar++) if (test(bar)) found.push(bar);
    return found.sort((a, b) => this.start[a] - this.start[b]);
  }

  distance(bar, time) {
    return Math.max(this.start[bar] - time, time - this.end[bar], 0);
  }

  /** The bar of a track that is nearest to a time, and how far it is. */
  nearest(track, time) {
    let best = { bar: -1, distance: Infinity };
    for (let bar = track.first; bar <= track.last; bar++) {
      const distance = this.distance(bar, time);
      if (distance < best.distance) best = { bar, distance };
    }
    return best;
  }
}
