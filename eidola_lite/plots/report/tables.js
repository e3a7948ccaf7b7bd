// A click on a column's heading sorts by it: numbers from the largest, text from A, and empty cells always last.
for (const heading of document.querySelectorAll(".scrolls th")) {
  const button = document.createElement("button"); // so that a keyboard reaches it
  button.append(...heading.childNodes);
  heading.append(button);
  heading.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const before = heading.getAttribute("aria-sort");
    const ascending = before ? before === "descending" : heading.classList.contains("text");
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");

    const compare = (a, b) => {
      if (!a.textContent || !b.textContent) return b.textContent.length - a.textContent.length;
      const order =
        a.dataset.value && b.dataset.value
          ? a.dataset.value - b.dataset.value
          : a.textContent.localeCompare(b.textContent, "en", { numeric: true });
      return ascending ? order : -order;
    };
    const column = heading.cellIndex;
    body.append(...[...body.rows].sort((a, b) => compare(a.cells[column], b.cells[column])));
  });
}

/** Make a group of buttons one stop for Tab. The arrow keys move among them, in their order on the page. */
function shareOneStop(group, back, forward) {
  const buttons = () => [...group.querySelectorAll("button")];
  const stopAt = (chosen) => buttons().forEach((button) => (button.tabIndex = button === chosen ? 0 : -1));
  stopAt(buttons()[0]);
  group.addEventListener("focusin", (event) => stopAt(event.target));
  group.addEventListener("keydown", (event) => {
    const all = buttons();
    const place = all.indexOf(event.target);
    const next = all[{ [back]: place - 1, [forward]: place + 1, Home: 0, End: all.length - 1 }[event.key]];
    if (!next || event.altKey) return;
    event.preventDefault();
    next.focus();
  });
}

for (const table of document.querySelectorAll(".scrolls table")) {
  table.parentElement.removeAttribute("tabindex"); // its headings now take the focus, and the keys scroll it from there
  shareOneStop(table.tHead, "ArrowLeft", "ArrowRight");
  shareOneStop(table.tBodies[0], "ArrowUp", "ArrowDown");
}
