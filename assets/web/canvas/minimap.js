// The whole graph in a strip, stretched to fit, with the part in view marked.

import { element } from "../dom.js";

export class Minimap {
  constructor(moveTo) {
    this.drawing = element("canvas", { "aria-hidden": "true" });
    this.window = element("div", { class: "minimap-window" });
    this.root = element("div", { class: "minimap" }, this.drawing, this.window);
    const follow = (event) => {
      if (!event.buttons) return;
      this.root.setPointerCapture(event.pointerId);
      const place = this.root.getBoundingClientRect();
      const { left, top, right, bottom } = this.extent;
      moveTo(
        left + ((event.clientX - place.left) / place.width) * (right - left),
        top + ((event.clientY - place.top) / place.height) * (bottom - top),
      );
    };
    this.root.onpointerdown = this.root.onpointermove = follow;
  }

  paint(graphs, extent, colours, highlighted) {
    this.extent = extent;
    this.drawing.width = this.root.clientWidth * devicePixelRatio;
    this.drawing.height = this.root.clientHeight * devicePixelRatio;
    const { width, height } = this.drawing;
    const across = width / (extent.right - extent.left);
    const down = height / (extent.bottom - extent.top);
    const context = this.drawing.getContext("2d");
    const cards = graphs.flatMap((graph) => graph.cards);
    const isDiff = graphs.length > 1 || cards.some((card) => card.sides);
    const layers = [
      [cards, (card) => (isDiff ? colours.border : (card.colour ?? colours.border))],
      [cards.filter((card) => card.change), (card) => colours[card.change]],
      [highlighted, () => colours.accent],
    ];
    for (const [layer, colour] of layers) {
      const covered = new Set(); // a big graph has many cards for each pixel
      for (const card of layer) {
        const pixel = Math.round((card.y - extent.top) * down) * width + Math.round((card.x - extent.left) * across);
        if (covered.has(pixel)) continue;
        covered.add(pixel);
        context.fillStyle = colour(card);
        context.fillRect(
          (card.x - extent.left) * across,
          (card.y - extent.top) * down,
          Math.max(2, card.w * across),
          Math.min(8, Math.max(1.5, card.h * down)),
        );
      }
    }
  }

  showWindow(area) {
    const { left, top, right, bottom } = this.extent;
    const percent = (share) => `${100 * Math.min(1, Math.max(0, share))}%`;
    Object.assign(this.window.style, {
      left: percent((area.left - left) / (right - left)),
      right: percent((right - area.right) / (right - left)),
      top: percent((area.top - top) / (bottom - top)),
      bottom: percent((bottom - area.bottom) / (bottom - top)),
    });
  }
}
