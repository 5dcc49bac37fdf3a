// The small pictures of a tensor.

import { element } from "../dom.js";

export function histogram({ counts, low, high, marks }) {
  const tallest = Math.max(1, ...counts);
  // The square root keeps the thin tails visible, which is where clipping happens.
  const bars = counts.map((count) =>
    element("i", { style: `height:${100 * Math.sqrt(count / tallest)}%`, title: count.toLocaleString() }),
  );
  const lines = marks.map((share) => element("b", { style: `left:${100 * share}%` }));
  return element(
    "figure",
    { role: "img", "aria-label": `Histogram from ${low} to ${high}` },
    element("div", { class: "bars" }, bars, lines),
    element("figcaption", { class: "muted" }, element("span", {}, low), element("span", {}, high)),
  );
}

/** Cells run from -1 (blue) to 1 (orange). Null is a NaN or an infinity. */
export function heatMap({ cells, caption }) {
  const canvas = element("canvas", { class: "heat", width: cells[0].length, height: cells.length });
  canvas.style.height = `${Math.min(220, Math.max(16, (280 * cells.length) / cells[0].length))}px`;
  const context = canvas.getContext("2d");
  for (const [y, row] of cells.entries()) {
    for (const [x, cell] of row.entries()) {
      const hue = cell < 0 ? "37 99 235" : "234 110 20";
      context.fillStyle = cell === null ? "#e0189b" : `rgb(${hue} / ${Math.abs(cell)})`;
      context.fillRect(x, y, 1, 1);
    }
  }
  const label = element("figcaption", { class: "muted" }, caption);
  return element("figure", { role: "img", "aria-label": `Heat map of ${caption}` }, canvas, label);
}
