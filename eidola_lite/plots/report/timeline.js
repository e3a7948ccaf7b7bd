// What the mouse, fingers, keys and the search box do to the timeline.
const ZOOM_STEP = 1.6;

function followPointers(picture, tip) {
  const { scroller } = picture;
  const pressed = new Map();
  let travelled = 0;
  const timeAt = (event) => picture.time(event.clientX - scroller.getBoundingClientRect().left);

  function point(event) {
    const bar = picture.barAt(event);
    tip.hidden = bar < 0 || event.pointerType === "touch";
    if (tip.hidden) return;
    const frame = scroller.getBoundingClientRect();
    tip.textContent = picture.bars.describe(bar);
    const isLow = event.clientY + 18 + tip.offsetHeight > innerHeight;
    tip.style.left = `${clamp(event.clientX - frame.left + 10, 0, frame.width - tip.offsetWidth)}px`;
    tip.style.top = `${event.clientY - frame.top + (isLow ? -10 - tip.offsetHeight : 18)}px`;
  }

  function drag(event) {
    const before = pressed.get(event.pointerId);
    const other = [...pressed.values()].find((each) => each !== before);
    const [across, down] = [event.clientX - before.clientX, event.clientY - before.clientY];
    pressed.set(event.pointerId, event);
    travelled += Math.abs(across) + Math.abs(down);
    if (other) {
      const apart = (finger) => Math.max(Math.abs(finger.clientX - other.clientX), 10);
      picture.zoom(apart(event) / apart(before), timeAt(other));
    } else {
      picture.show(picture.first - (across / picture.width) * picture.span, picture.span);
      if (event.pointerType === "mouse") scroller.scrollTop -= down;
    }
  }

  scroller.addEventListener("pointerdown", (event) => {
    if (!event.target.matches(".bars") || event.button) return;
    pressed.set(event.pointerId, event);
    scroller.setPointerCapture(event.pointerId);
    [travelled, tip.hidden] = [0, true];
  });
  scroller.addEventListener("pointermove", (event) => (pressed.has(event.pointerId) ? drag : point)(event));
  scroller.addEventListener("pointerup", (event) => {
    if (pressed.delete(event.pointerId) && travelled < 5) picture.choose(picture.barAt(event));
  });
  scroller.addEventListener("pointercancel", (event) => pressed.delete(event.pointerId));
  for (const kind of ["pointerleave", "scroll"]) scroller.addEventListener(kind, () => (tip.hidden = true));
  scroller.addEventListener("dblclick", () => picture.choose(picture.chosen, true));
  // The wheel alone scrolls, as it does everywhere else. A pinch on a touchpad arrives as the wheel with Ctrl.
  const turn = (event) => {
    const [across, down] = event.shiftKey ? [event.deltaX + event.deltaY, 0] : [event.deltaX, event.deltaY];
    const pixels = event.deltaMode ? 33 : 1;
    if (event.ctrlKey || event.metaKey) picture.zoom(ZOOM_STEP ** ((-down * pixels) / 100), timeAt(event));
    else if (Math.abs(across) <= Math.abs(down)) return;
    else picture.show(picture.first + ((across * pixels) / picture.width) * picture.span, picture.span);
    event.preventDefault();
    tip.hidden = true;
  };
  scroller.addEventListener("wheel", turn, { passive: false });
}

function followKeys(picture, search) {
  const { bars } = picture;
  const fromTheTop = (a, b) => (a.number === SENDING) - (b.number === SENDING);
  const tracks = bars.tracks.flatMap((ofLane) => [...ofLane].sort(fromTheTop));
  const trackOf = (bar) => tracks.findIndex((track) => track.first <= bar && bar <= track.last);
  const focus = () => (picture.chosen < 0 ? undefined : (bars.start[picture.chosen] + bars.end[picture.chosen]) / 2);
  const pan = (share) => picture.show(picture.first + share * picture.span, picture.span);
  const zoom = (factor) => picture.zoom(factor, focus() > picture.first && focus() < picture.last ? focus() : undefined);

  function step(along, down) {
    if (!tracks.length) return;
    if (picture.chosen < 0) return picture.choose(bars.nearest(tracks[0], picture.first).bar);
    const track = tracks[clamp(trackOf(picture.chosen) + down, 0, tracks.length - 1)];
    picture.choose(down ? bars.nearest(track, focus()).bar : clamp(picture.chosen + along, track.first, track.last));
  }

  const actions = {
    "+": () => zoom(ZOOM_STEP),
    "=": () => zoom(ZOOM_STEP),
    "-": () => zoom(1 / ZOOM_STEP),
    0: () => picture.show(0, picture.makespan),
    ArrowLeft: () => pan(-0.2),
    ArrowRight: () => pan(0.2),
    ArrowUp: () => step(0, -1),
    ArrowDown: () => step(0, 1),
    n: () => step(1, 0),
    p: () => step(-1, 0),
    Enter: () => picture.choose(picture.chosen, true),
    Escape: () => picture.choose(-1),
    PageUp: () => picture.scroller.scrollBy(0, -0.8 * picture.scroller.clientHeight),
    PageDown: () => picture.scroller.scrollBy(0, 0.8 * picture.scroller.clientHeight),
    "/": () => search.focus(),
  };
  picture.scroller.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  });
  for (const button of picture.root.querySelectorAll("[data-key]")) {
    button.addEventListener("click", actions[button.dataset.key]);
  }
}

function followSearch(picture, search, status) {
  let [found, current] = [[], -1];
  const { bars } = picture;
  const lanes = [...picture.root.querySelectorAll(".lane")];

  /** Fade all but these bars, and mark the lanes that were asked for. With null, nothing fades. */
  function highlight(matches, asked = []) {
    [found, current] = [matches ?? [], -1];
    picture.isMatch = matches && new Uint8Array(bars.count);
    for (const bar of found) picture.isMatch[bar] = 1;
    lanes.forEach((lane, number) => lane.classList.toggle("asked", Boolean(asked[number])));
    status.textContent = matches ? `${found.length.toLocaleString("en")} found` : "";
    picture.choose(-1);
  }

  function find() {
    const query = bars.parse(search.value.trim());
    highlight(search.value.trim() ? bars.matching(query) : null, query.asked);
    if (query.isUnknownRow && !found.length) status.textContent = "0 found: no row here has it";
    if (!query.asked) return;
    const rows = new Set(bars.lanes.filter((_, number) => query.asked[number]).map((lane) => lane.row));
    status.textContent += rows.size > 1 ? ` in ${rows.size} rows` : ` in the row of ${[...rows]}`;
    picture.scroller.scrollTop = lanes[query.asked.indexOf(true)].offsetTop;
  }

  /** A table's button leads to one phase's bar, to the bars of a GPU, or else to all the bars of its name. */
  function follow({ textContent: name, dataset }) {
    search.value = dataset.at ? "" : name;
    if (dataset.at || "search" in dataset) find();
    else highlight(bars.named(name));
    if (dataset.at) {
      const [gpu, time, workgroup] = dataset.at.split(" ").map(Number);
      picture.choose(bars.at({ name, gpu, time, workgroup }), true);
      picture.scroller.focus({ preventScroll: picture.chosen >= 0 });
    } else {
      picture.show(0, picture.makespan);
      picture.root.scrollIntoView();
      search.focus({ preventScroll: true });
    }
  }

  function visit(direction) {
    if (!found.length) return;
    if (current < 0 && direction < 0) current = 0;
    current = (current + direction + found.length) % found.length;
    status.textContent = `${(current + 1).toLocaleString("en")} of ${found.length.toLocaleString("en")} found`;
    picture.choose(found[current], true);
  }

  search.addEventListener("input", find);
  search.addEventListener("keydown", (event) => event.key === "Enter" && visit(event.shiftKey ? -1 : 1));
  picture.root.querySelector(".next").addEventListener("click", () => visit(1));
  for (const name of document.querySelectorAll("td button")) name.addEventListener("click", () => follow(name));
}

const root = document.querySelector(".timeline");
const data = JSON.parse(root.querySelector("script").textContent);
const { bars, lanes, path } = await unpack(data.packed);
root.hidden = false;
const picture = new Picture(root, new Bars(bars, lanes, data), path, data);
followPointers(picture, root.querySelector(".tip"));
followKeys(picture, root.querySelector("input"));
followSearch(picture, root.querySelector("input"), root.querySelector(".found"));
