// Search and zoom for the SVG flame graph. The image must also work without scripts, so the script adds the controls.
(() => {
  // Sizes in pixels, which must match those in flame.c.
  const WIDTH = 1200;
  const MARGIN = 12;
  const COLUMN_WIDTH = 7.3;
  const TEXT_INSET = 4;

  const MATCH_COLOUR = "#d59bf6";
  // The tolerance for comparing positions, which flame.c rounds to ten digits.
  const ROUNDING = 1e-9;

  /** @param {Element} group */
  function readBox(group) {
    const [title, rectangle, label] = group.children;
    const [name, description] = String(title.textContent).split("\n");
    return {
      group,
      rectangle,
      label,
      name,
      description,
      start: Number(group.getAttribute("data-start")),
      share: Number(group.getAttribute("data-share")),
      y: Number(rectangle.getAttribute("y")),
      colour: String(rectangle.getAttribute("fill")),
    };
  }

  /** @typedef {ReturnType<typeof readBox>} Box */

  const container = /** @type {HTMLElement} */ (document.getElementById("boxes"));
  const caption = /** @type {Element} */ (document.getElementById("caption"));
  const boxes = Array.from(container.children, readBox);
  const boxOfGroup = new Map(boxes.map((box) => [box.group, box]));
  const summary = `${caption.textContent} · click to zoom, Esc to go back`;
  let status = summary;

  /** @param {Box} outer @param {Box} inner */
  function encloses(outer, inner) {
    const end = outer.start + outer.share + ROUNDING;
    return outer.y <= inner.y && outer.start - ROUNDING <= inner.start && inner.start + inner.share <= end;
  }

  /** @param {Box} box @param {number} start @param {number} share */
  function setExtent(box, start, share) {
    const x = MARGIN + start * (WIDTH - 2 * MARGIN);
    const width = share * (WIDTH - 2 * MARGIN);
    const columns = Math.floor((width - 2 * TEXT_INSET) / COLUMN_WIDTH);
    const characters = columns < 3 ? [] : Array.from(box.name);
    box.rectangle.setAttribute("x", String(x));
    box.rectangle.setAttribute("width", String(width > 3 ? width - 1 : width));
    box.label.setAttribute("x", String(x + TEXT_INSET));
    if (characters.length > Math.max(columns, 0)) characters.splice(columns - 1, Infinity, "…");
    box.label.textContent = characters.join("");
  }

  /** @param {Box} focus */
  function zoom(focus) {
    for (const box of boxes) {
      const inside = encloses(focus, box);
      const above = !inside && encloses(box, focus);
      box.group.setAttribute("display", inside || above ? "inline" : "none");
      box.group.setAttribute("opacity", above ? "0.5" : "1");
      if (inside) setExtent(box, (box.start - focus.start) / focus.share, box.share / focus.share);
      if (above) setExtent(box, 0, 1);
    }
  }

  /** @param {string} text */
  function search(text) {
    const wanted = text.trim().toLowerCase();
    let share = 0;
    /** @type {Box | undefined} */
    let outermost;
    for (const box of boxes) {
      const matches = wanted !== "" && box !== boxes[0] && box.name.toLowerCase().includes(wanted);
      box.rectangle.setAttribute("fill", matches ? MATCH_COLOUR : box.colour);
      if (matches && !(outermost && encloses(outermost, box))) {
        outermost = box;
        share += box.share;
      }
    }
    status = wanted ? `${(100 * share).toFixed(1)}% matches` : summary;
    caption.textContent = status;
  }

  function addSearchField() {
    const holder = document.createElementNS("http://www.w3.org/2000/svg", "foreignObject");
    for (const [name, value] of Object.entries({ x: WIDTH - MARGIN - 260, y: 8, width: 260, height: 28 })) {
      holder.setAttribute(name, String(value));
    }
    const input = /** @type {HTMLInputElement} */ (document.createElementNS("http://www.w3.org/1999/xhtml", "input"));
    input.placeholder = "Search ( / )";
    input.style.cssText = "box-sizing: border-box; width: 100%; height: 26px; padding: 0 6px; font: inherit";
    input.addEventListener("input", () => search(input.value));
    holder.append(input);
    container.before(holder);
    return input;
  }

  /** @param {Event} event */
  function boxAt(event) {
    return boxOfGroup.get(/** @type {Element} */ (/** @type {Element} */ (event.target).parentElement));
  }

  if (boxes.length === 0) return;
  const field = addSearchField();
  caption.textContent = status;
  container.style.cursor = "pointer";
  container.addEventListener("click", (event) => zoom(boxAt(event) ?? boxes[0]));
  container.addEventListener("mouseover", (event) => {
    const box = boxAt(event);
    caption.textContent = box ? `${box.description}: ${box.name}` : status;
  });
  container.addEventListener("mouseleave", () => (caption.textContent = status));
  window.addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== field) {
      event.preventDefault();
      field.focus();
    } else if (event.key === "Escape") {
      field.value = "";
      search("");
      zoom(boxes[0]);
    }
  });
})();
