// The state of one canvas: its picture, camera and selection. Panning and tracing never leave here.

const READING_ZOOM = 0.8; // the least at which a graph opens
const NOTHING = { kind: "node", names: [] };

class Viewer {
  constructor() {
    this.panes = [];
    this.cameras = new Map(); // by subject, so that leaving a subgraph returns to the same place
    this.pointer = { selection: NOTHING, highlight: [], spotlight: [], focus: "" };
    this.selection = NOTHING;
    this.search = new Search(({ kind, name }) => this.send({ type: "find", kind, name }));
    this.minimap = new Minimap((x, y) => this.moveNear(x, y));
    this.trail = element("nav", { class: "trail", "aria-label": "Subgraph" });
    this.stage = element("div", { class: "stage" });
    this.root = element("div", { class: "viewer" }, toolbar(this), this.stage);
    // The theme's colours have a short transition, whose end is the only sign of a new theme.
    this.root.ontransitionend = (event) => event.target === this.root && this.restyle();
    new ResizeObserver(() => this.restyle()).observe(this.stage);
    document.fonts.addEventListener("loadingdone", () => this.restyle());
  }

  setPicture(data) {
    this.root.style.height = data.height;
    if (data.id === this.data?.id) return;
    const landmarks = data.subject === this.data?.subject ? this.landmarks() : [];
    const { picture, entries } = JSON.parse(data.json);
    const [left, top, right, bottom] = picture.extent;
    Object.assign(this, { data, frames: picture.frames, extent: { left, top, right, bottom }, cursor: null });
    this.panes = picture.panes.map((pane, index) =>
      Object.assign(this.panes[index] ?? makePane(this), { graph: new Graph(pane) }),
    );
    this.panes.forEach(labelPane);
    const parts = [...this.panes.map((pane) => pane.root), this.minimap.root];
    if (parts.length !== this.stage.children.length) this.stage.replaceChildren(...parts);
    this.trail.replaceChildren(...breadcrumbs(data.trail, (scope) => this.send({ type: "enter", scope })));
    this.search.setEntries(entries);
    this.root.dataset.passlensGraph = "drawing";
    this.camera = this.followed(landmarks) ?? this.cameras.get(data.subject);
    this.restyle();
  }

  /** What Python wants selected and highlighted. A new `focus` moves the camera there. */
  setPointer(pointer) {
    if (JSON.stringify(pointer) === JSON.stringify(this.pointer)) return;
    this.pointer = pointer;
    this.selection = pointer.selection;
    this.restyle();
  }

  /** The cards nearest the middle of the view, to hold still when the layout changes. */
  landmarks() {
    if (!this.camera) return [];
    const { x, y } = this.held ?? this.camera;
    const distance = (card) => Math.hypot(card.x - x, card.y - y);
    const cards = this.panes[0].graph.cards.filter((card) => card.kind !== "stub");
    this.held = null;
    return cards.sort((a, b) => distance(a) - distance(b)).slice(0, 200);
  }

  followed(landmarks) {
    const { graph } = this.panes[0];
    for (const old of landmarks) {
      const card = graph.bySpot.get(old.spot) ?? graph.byNode.get(old.nodes?.[0] ?? old.name);
      if (!card) continue;
      const dx = card.x + card.w / 2 - (old.x + old.w / 2);
      const moved = { ...this.camera, x: this.camera.x + dx, y: this.camera.y + card.y - old.y };
      this.unsettled = true;
      return moved;
    }
  }

  restyle() {
    if (!this.data || !this.stage.clientWidth) return;
    this.panes.forEach(measurePane);
    this.look = currentLook(this.root, this.data.style);
    this.stage.style.background = this.look.background;
    this.camera ??= this.openingCamera();
    if (this.unsettled) this.camera = snug(this.camera, this.extent, this.panes[0]);
    this.unsettled = false;
    this.mark();
    const highlighted = this.panes.flatMap((pane) => [...pane.marks.highlighted]);
    this.minimap.paint(this.panes.map((pane) => pane.graph), this.extent, this.look, highlighted);
    const focus = `${this.data.subject} ${this.pointer.focus}`;
    if (this.pointer.picture === this.data.id && focus !== this.focused) {
      this.focused = focus;
      const selected = this.panes.flatMap((pane) => this.selectedCards(pane));
      this.bringIntoView(selected.length ? selected : this.spotlight());
    }
    this.paint();
  }

  spotlight() {
    const names = this.pointer.spotlight;
    return this.panes.flatMap((pane) => pane.graph.cardsOf({ kind: "node", names }));
  }

  openingCamera() {
    const [pane] = this.panes;
    const { zoom } = fitting({ ...this.extent, bottom: this.extent.top + 1 }, pane, READING_ZOOM);
    const first = pane.graph.cards[0] ?? { x: 0, y: 0, w: 0 };
    return snug({ x: first.x + first.w / 2, y: first.y, zoom }, this.extent, pane);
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
    for (const pane of this.panes) paintPane(pane, this.frames, this.camera, this.look, pane.marks);
    this.minimap.showWindow(visibleArea(this.camera, this.panes[0]));
    this.cameras.set(this.data.subject, this.camera);
    clearTimeout(this.listing);
    for (const pane of this.panes) pane.list.ariaBusy = true;
    const list = () => this.panes.forEach((pane) => listNodes(this, pane));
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
    if (!cards.length) return;
    const [pane] = this.panes;
    const zoom = Math.max(this.camera.zoom, READING_ZOOM);
    const seen = visibleArea({ ...this.camera, zoom }, pane);
    let area = areaAround(cards);
    const tooBig = area.bottom - area.top > seen.bottom - seen.top || area.right - area.left > seen.right - seen.left;
    if (tooBig) area = areaAround(cards.slice(0, 1));
    const inView = area.left >= seen.left && area.right <= seen.right && area.top >= seen.top + 30 && area.bottom <= seen.bottom;
    if (!inView || zoom !== this.camera.zoom) this.move(snug(fitting(area, pane, zoom, zoom), this.extent, pane));
  }

  hit(pane, event) {
    const point = toGraph(this.camera, pane, event.offsetX, event.offsetY);
    const onTitle = ({ x, y, w }) => point.x >= x && point.x <= x + w && point.y >= y && point.y <= y + 22;
    const frame = this.frames.findLast(onTitle);
    const hit = pane.graph.hit(point, 5 / this.camera.zoom);
    const onPlus = hit?.card?.kind === "block" && point.x > hit.card.right - 22 && point.y < hit.card.y + 22;
    return hit?.card || !frame ? hit && { ...hit, onPlus } : { frame };
  }

  click(hit, pane, extend = false) {
    const { card, frame } = hit ?? {};
    this.cursor = null;
    if (frame) {
      this.held = frame;
      return this.send({ type: "close", block: frame.name });
    }
    if (card?.kind === "stub") return this.jump(card, pane);
    if (card?.kind === "gap" || hit?.onPlus) return this.open(card);
    const kind = card?.kind === "node" || card?.kind === "block" ? card.kind : "tensor";
    const name = card?.name ?? hit?.tensor;
    const earlier = extend && kind === "node" && this.selection.kind === kind ? this.selection.names : [];
    const names = earlier.includes(name) ? earlier.filter((other) => other !== name) : [...earlier, name];
    this.selection = hit ? { kind, names } : NOTHING;
    this.mark();
    this.paint();
    this.send({ type: "select", ...this.selection, pane: this.panes.indexOf(pane) });
  }

  /** A stub leads to the other end of its edge; one with several ends leads to each in turn. */
  jump(stub, pane) {
    stub.jumps.push(stub.jumps.shift());
    const card = pane.graph.bySpot.get(stub.jumps.at(-1));
    if (card.kind !== "gap") this.click({ card }, pane);
    this.bringIntoView([card]);
  }

  open(card) {
    this.held = card;
    if (card?.kind === "block") this.send({ type: "open", block: card.name });
    else if (card?.kind === "gap") this.send({ type: "show-all" });
    else if (card?.enters) this.send({ type: "enter", scope: card.enters });
  }

  leave() {
    if (this.data.trail.length > 1) this.send({ type: "enter", scope: this.data.trail.at(-2)[0] });
  }

  toggleTrace(direction) {
    this.trace = this.trace === direction ? null : direction;
    this.mark();
    this.paint();
  }
}
