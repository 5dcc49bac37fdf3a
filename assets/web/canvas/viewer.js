// The state of one canvas: its picture, camera and selection. Panning and tracing never leave here.

import { element } from "../dom.js";
import { fitting, onGraph, overlaps, snug, visibleArea, zoomed } from "./camera.js";
import { following, landmarksNear, openingCamera, showing } from "./framing.js";
import { Graph } from "./graph.js";
import { currentLook } from "./look.js";
import { Minimap } from "./minimap.js";
import { listNodes } from "./node_list.js";
import { paintPane } from "./paint.js";
import { labelPane, makePane, measurePane } from "./pane.js";
import { Search } from "./search.js";
import { breadcrumbs, toolbar } from "./toolbar.js";

const NOTHING = { kind: "node", names: [] };
const PROJECTOR_SCALE = 1.35; // of the zoom, and once more of the lines
const WIDE_WINDOW = 2000; // pixels; beside the sidebar and the inspector, two panes of 650 fit

export class Viewer {
  constructor() {
    this.send = () => {}; // the page that holds the viewer sets this, to hear of clicks
    this.panes = [];
    this.cameras = new Map(); // by subject, so that leaving a subgraph returns to the same place
    this.pointer = { selection: NOTHING, highlight: [], spotlight: [], focus: "" };
    this.selection = NOTHING;
    this.scale = 1;
    this.search = new Search(({ kind, name }) => this.send({ type: "find", kind, name }));
    this.minimap = new Minimap((x, y) => this.moveNear(x, y));
    this.trail = element("nav", { class: "trail", "aria-label": "Subgraph" });
    this.stage = element("div", { class: "stage" });
    this.root = element("div", { class: "viewer" }, toolbar(this), this.trail, this.stage);
    // The theme's colours have a short transition, whose end is the only sign of a new theme.
    this.root.ontransitionend = (event) => event.target === this.root && this.restyle();
    this.resizing = new ResizeObserver(() => this.restyle());
    this.resizing.observe(this.stage);
    document.fonts.addEventListener("loadingdone", () => this.restyle());
  }

  setPicture(data) {
    this.root.style.height = data.height ?? "";
    if (data.id === this.data?.id) return;
    const isSameSubject = this.camera && data.subject === this.data.subject;
    // Nobody asked for the picture that follows a provisional one, so it must not seem to move.
    const isUnasked = isSameSubject && this.data.provisional;
    const still = this.held ?? (isUnasked ? this.watchedPoint() : this.camera);
    const landmarks = isSameSubject ? landmarksNear(still, this.panes[0].graph) : [];
    if (isSameSubject) this.held = null;
    const { picture, searchable, themes, rows } = JSON.parse(data.json);
    const [left, top, right, bottom] = picture.extent;
    const { frames, stencils } = picture;
    const extent = { left, top, right, bottom };
    Object.assign(this, { data, frames, stencils, themes, rows, extent, cursor: null });
    this.panes = picture.panes.map((pane, index) =>
      Object.assign(this.panes[index] ?? makePane(this), { graph: new Graph(pane) }),
    );
    this.panes.forEach(labelPane);
    const parts = [...this.panes.map((pane) => pane.root), this.minimap.root];
    const hasOtherPanes = parts.length !== this.stage.children.length;
    if (hasOtherPanes) this.stage.replaceChildren(...parts);
    this.trail.replaceChildren(...breadcrumbs(data.trail, (scope) => this.send({ type: "enter", scope })));
    this.search.setEntries(searchable);
    this.root.dataset.passlensGraph = "drawing";
    const followed = following(this.camera, landmarks, this.panes[0].graph);
    this.unsettled ||= Boolean(followed) && (hasOtherPanes || !isUnasked);
    this.camera = followed ?? this.cameras.get(data.subject);
    this.restyle();
    if (this.root.dataset.passlensGraph !== "ready") this.waitForRoom();
  }

  /** Until the stage has a size, a new picture has no camera, and nothing may paint or list it. */
  waitForRoom() {
    cancelAnimationFrame(this.nextFrame);
    clearTimeout(this.listing);
    // Observed anew, or a size that comes back within this frame would not count as a change.
    this.resizing.unobserve(this.stage);
    this.resizing.observe(this.stage);
  }

  /** The selection if it is in view, or else the head of the graph, or else the middle. */
  watchedPoint() {
    const seen = visibleArea(this.camera, this.panes[0]);
    const selected = this.selectedCards(this.panes[0]).find((card) => overlaps(seen, card));
    return selected ?? (seen.top <= this.extent.top ? { x: this.camera.x, y: this.extent.top } : this.camera);
  }

  /** What Python wants selected and highlighted. A new `focus` moves the camera there. */
  setPointer(pointer) {
    if (JSON.stringify(pointer) === JSON.stringify(this.pointer)) return;
    this.pointer = pointer;
    this.selection = pointer.selection;
    this.setScale(pointer.projector ? PROJECTOR_SCALE : 1);
    this.restyle();
  }

  setScale(scale) {
    if (scale === this.scale) return;
    const [pane] = this.panes;
    this.camera &&= zoomed(this.camera, pane, scale / this.scale, pane.width / 2, 0);
    this.cameras.clear();
    Object.assign(this, { scale, unsettled: true, focused: null });
  }

  restyle() {
    // The page's style sheet, which gives the stage its height, can arrive after the picture.
    if (!this.data || !this.stage.clientWidth || !this.stage.clientHeight) return;
    this.panes.forEach(measurePane);
    this.look = currentLook(this.root, this.themes, this.scale);
    for (const name of ["background", "removed", "added", "altered"]) {
      this.stage.style.setProperty(`--${name}`, this.look.colours[name]);
    }
    this.reportWindow();
    this.camera ??= openingCamera(this.extent, this.panes[0], this.scale);
    if (this.unsettled) this.camera = snug(this.camera, this.extent, this.panes[0]);
    this.unsettled = false;
    this.mark();
    const highlighted = this.panes.flatMap((pane) => [...pane.marks.highlighted]);
    this.minimap.paint(this.panes.map((pane) => pane.graph), this.extent, this.look.colours, highlighted);
    const focus = `${this.data.subject} ${this.pointer.focus}`;
    if (this.pointer.picture === this.data.id && focus !== this.focused) {
      this.focused = focus;
      const selected = this.panes.flatMap((pane) => this.selectedCards(pane));
      this.bringIntoView(selected.length ? selected : this.spotlight());
    }
    this.paint();
  }

  /** Python chooses a picture's theme and a diff's form, and cannot see the window itself. */
  reportWindow() {
    const seen = { theme: this.look.theme, wide: innerWidth >= WIDE_WINDOW };
    const { window: assumed } = this.pointer;
    const isKnown = !assumed || (assumed.theme === seen.theme && assumed.wide === seen.wide);
    const news = isKnown ? "" : JSON.stringify(seen);
    if (news && news !== this.reported) this.send({ type: "window", ...seen });
    this.reported = news;
  }

  spotlight() {
    const names = this.pointer.spotlight;
    return this.panes.flatMap((pane) => pane.graph.cardsOf({ kind: "node", names }));
  }

  selectedCards(pane) {
    return pane.graph.cardsOf(this.selection);
  }

  mark() {
    const anything = this.selection.names.length > 0;
    for (const [direction, button] of Object.entries(this.traceButtons)) {
      button.hidden = !anything;
      button.setAttribute("aria-pressed", direction === this.trace);
    }
    const isTensor = this.selection.kind === "tensor";
    for (const pane of this.panes) {
      const selected = this.selectedCards(pane);
      pane.marks = {
        selected: new Set(selected.filter((card) => !isTensor || !card.colour)),
        tensors: new Set(isTensor ? this.selection.names : []),
        highlighted: new Set(pane.graph.cardsOf({ kind: "node", names: this.pointer.highlight })),
        current: new Set(pane.graph.cardsOf({ kind: "node", names: this.pointer.spotlight })),
        traced: this.trace && selected.length ? pane.graph.trace(selected, this.trace) : null,
      };
    }
  }

  paint() {
    for (const pane of this.panes) paintPane(pane, this);
    this.minimap.showWindow(visibleArea(this.camera, this.panes[0]));
    this.cameras.set(this.data.subject, this.camera);
    clearTimeout(this.listing);
    for (const pane of this.panes) pane.list.ariaBusy = true;
    const list = () => {
      for (const pane of this.panes) listNodes(this, pane);
    };
    if (this.root.dataset.passlensGraph === "ready") this.listing = setTimeout(list, 80);
    else list();
    this.root.dataset.passlensGraph = "ready";
  }

  move(camera) {
    this.camera = onGraph(camera, this.extent);
    cancelAnimationFrame(this.nextFrame);
    this.nextFrame = requestAnimationFrame(() => this.paint());
  }

  /** The minimap is too narrow to aim with, so this goes to the card that is nearest. */
  moveNear(x, y) {
    const distance = (card) => Math.abs(card.y - y) + Math.abs(card.x - x) / 20;
    const cards = this.panes.flatMap((pane) => pane.graph.cards);
    const card = cards.reduce((best, other) => (distance(other) < distance(best) ? other : best));
    this.move(snug({ ...this.camera, x: card.x + card.w / 2, y }, this.extent, this.panes[0]));
  }

  zoom(factor) {
    this.move(zoomed(this.camera, this.panes[0], factor));
  }

  fit() {
    this.move(fitting(this.extent, this.panes[0]));
  }

  bringIntoView(cards) {
    const camera = cards.length && showing(this.camera, cards, this.extent, this.panes[0], this.scale);
    if (camera) this.move(camera);
  }

  select(selection) {
    this.selection = selection ?? NOTHING;
    this.mark();
    this.paint();
  }

  toggleTrace(direction) {
    this.trace = this.trace === direction ? null : direction;
    this.mark();
    this.paint();
  }
}
