// The canvas, the inspector and the stepper on a page with no server. This holds what the reader has
// chosen, and answers the events that app/state/events.py answers in the app.

import { ArenaChart } from "../arena/chart.js";
import { Viewer } from "../canvas/viewer.js";
import { element } from "../dom.js";
import { showPanel } from "../panel/panel.js";
import { Stepper } from "../stepper/stepper.js";
import { Drawing } from "./drawing.js";
import { ViewList } from "./views.js";

// What a move to another view or rewrite forgets.
const UNSELECTED = { scope: null, reveal: null, kind: "node", names: [], pane: 1, closed: [] };
const MOST_DRAWINGS_KEPT = 4;

export class Explorer {
  constructor(piece, { drawings, looks }) {
    Object.assign(this, { piece, numbers: drawings, looks, drawings: new Map(), moves: 0 });
    this.onChange = () => {}; // the page sets this, to hear what is chosen after each event
    this.viewer = new Viewer();
    this.viewer.send = (event) => this.handle(event);
    this.stepper = new Stepper((number) => this.handle({ type: "go", change: number }));
    this.list = new ViewList((view) => this.handle({ type: "view", view }));
    this.arena = new ArenaChart();
    this.arena.onPick = (name) => this.handle({ type: "find", kind: "tensor", name });
    this.arenaHolder = element("div", { class: "arena" }, this.arena.root);
    this.inspector = element("div", { class: "inspector" });
    this.sentence = element("div", { class: "sentence", "aria-live": "polite" });
    this.limits = element("div", { class: "limits muted" });
    const stepper = element("div", { class: "stepper" }, this.stepper.root);
    const foot = element("div", { class: "foot" }, this.arenaHolder, this.list.menu, stepper, this.sentence, this.limits);
    const canvas = element("div", { class: "canvas" }, this.viewer.root);
    this.root = element("main", { class: "explorer" }, this.list.root, canvas, this.inspector, foot);
  }

  /** `quotes` are a lesson's, to be marked in the inspector. */
  open(exhibit, chosen, quotes = []) {
    Object.assign(this, { exhibit, quotes, opening: this.moves });
    this.inspector.hidden = chosen.inspector === false;
    this.chosen = { opened: [] };
    this.goTo({ ...chosen, number: Number.parseInt(chosen.number, 10) || 1 });
    this.render();
  }

  /** Enlarges text and lines, or stops doing so. Returns whether it is now on. */
  toggleProjector() {
    this.projector = document.body.classList.toggle("projector");
    this.render();
    return this.projector;
  }

  goTo(changes) {
    this.chosen = { ...this.chosen, ...UNSELECTED, ...changes };
    this.moves += 1;
  }

  /** What each type of event does. A link of any other type needs the app, and is not offered. */
  get actions() {
    const { opened, closed } = this.chosen;
    const choose = (changes) => Object.assign(this.chosen, changes);
    const without = (blocks, block) => blocks.filter((other) => other !== block);
    const close = (block) => choose({ opened: without(opened, block), closed: [...closed, block] });
    return {
      select: ({ kind, names, pane }) => choose({ kind, names, pane }),
      open: ({ block }) => choose({ opened: [...opened, block], closed: without(closed, block) }),
      close: ({ block }) => close(block),
      collapse: ({ node }) => close(this.scope.around("node", node)[0]),
      enter: ({ scope }) => choose({ scope, names: [] }),
      find: ({ kind, name }) => (kind === "block" ? this.findBlock(name) : this.find(kind, name)),
      view: ({ view }) => this.goTo({ view, number: 1 }),
      go: ({ change }) => this.goTo({ number: change }),
      rewrite: ({ show, number }) => this.goTo({ view: `diff:${show}`, number }),
    };
  }

  handle(event) {
    const notice = this.actions[event.type]?.(event);
    this.render(typeof notice === "string" ? notice : "");
    this.onChange(this.chosen);
  }

  findBlock(name) {
    const opened = [...this.chosen.opened, ...this.scope.around("block", name)];
    this.goTo({ kind: "block", names: [name], scope: this.scopeKey, opened });
  }

  /** In this view if it has it, and else in the first that does. Returns a notice if none does. */
  find(kind, name) {
    const graphs = this.exhibit.views.filter((view) => view.id.startsWith("graph:"));
    for (const view of [this.view, ...graphs]) {
      const facts = (view === this.view ? this.drawing : this.drawingOf(view.drawing)).facts(kind, name);
      if (!facts) continue;
      return this.goTo({ view: view.id, kind, names: [name], scope: facts.scope, reveal: facts.card, pane: facts.pane });
    }
    return `'${name}' exists only between two passes. Choose its pass to see it.`;
  }

  drawingOf(index) {
    const drawing = this.drawings.get(index) ?? new Drawing(this.piece, this.numbers[index]);
    this.drawings.delete(index);
    this.drawings.set(index, drawing);
    if (this.drawings.size > MOST_DRAWINGS_KEPT) this.drawings.delete(this.drawings.keys().next().value);
    return drawing;
  }

  render(notice = "") {
    const { chosen, exhibit } = this;
    const view = exhibit.views.find(({ id }) => id === chosen.view) ?? exhibit.views[0];
    this.view = view;
    chosen.view = view.id;
    const count = view.stops.length;
    chosen.number = Math.max(1, Math.min(chosen.number, count));
    const stop = count ? this.piece(view.stops[chosen.number - 1]) : { ...view, spotlight: [] };
    this.drawing = this.drawingOf(stop.drawing);
    this.showArena();
    this.showCanvas(stop.spotlight);

    const summary = () => [stop.blocks, view.about].flatMap((number) => (number == null ? [] : this.piece(number)));
    const blocks = (this.selectionBlocks() ?? summary()).map((block) => this.withoutDeadLinks(block));
    showPanel(this.inspector, { label: "Inspector", blocks, quotes: this.quotes }, (event) => this.handle(event));

    this.list.set(exhibit.views, view);
    this.stepper.set({ noun: view.noun, number: chosen.number, count });
    this.stepper.root.hidden = !count;
    const place = count > 0 && `${view.noun} ${chosen.number.toLocaleString("en")} of ${count.toLocaleString("en")}`;
    const words = notice ? [element("span", { class: "warn" }, notice)] : [place && element("b", {}, place), ` ${stop.sentence}`];
    this.sentence.replaceChildren(...words.filter(Boolean));
    this.sentence.hidden = !this.sentence.textContent.trim();
    this.limits.replaceChildren(element("span", { class: "warn" }, view.lacks && `${view.lacks} `), exhibit.limits);
  }

  showCanvas(spotlight) {
    const { chosen, drawing } = this;
    const first = spotlight.find((node) => drawing.facts("node", node));
    const wanted = chosen.scope ?? drawing.facts("node", first, 0)?.scope;
    this.scopeKey = drawing.scopeKey(wanted);
    const scope = drawing.scope(this.scopeKey);
    this.scope = scope;
    const revealed = [...spotlight, chosen.reveal].flatMap((node) => scope.around("node", node));
    const open = new Set([...scope.opened, ...revealed, ...chosen.opened].filter((block) => scope.about.has(block)));
    for (const block of chosen.closed) open.delete(block);

    const subject = `${this.opening} ${this.scopeKey}`;
    const id = JSON.stringify([drawing.number, subject, [...open].sort()]);
    if (id !== this.viewer.data?.id) {
      const picture = { ...scope.picture(open), stencils: this.looks.stencils };
      picture.panes[0].title = drawing.title;
      const json = JSON.stringify({ ...this.looks, picture, searchable: drawing.searchable(this.scopeKey) });
      this.viewer.setPicture({ id, json, subject, trail: scope.trail });
    }
    const block = chosen.kind === "block" && chosen.names.at(-1);
    const marked = open.has(block) ? scope.members(block) : spotlight;
    const selection = { kind: chosen.kind, names: chosen.names };
    const { moves: focus, projector } = this;
    this.viewer.setPointer({ picture: id, selection, highlight: marked, spotlight: marked, focus, projector });
  }

  showArena() {
    const { view, chosen } = this;
    this.arenaHolder.hidden = view.arena === undefined;
    if (this.arenaHolder.hidden) return;
    const data = this.piece(view.arena);
    const step = data.made.findIndex(([node]) => chosen.kind === "node" && node === chosen.names.at(-1));
    const lit = chosen.kind === "tensor" ? chosen.names : (data.made[step]?.[1] ?? []);
    this.arena.show({ ...data, subject: view.arena, lit, step: step < 0 ? null : step });
  }

  /** A node's or a tensor's, with the view's own details under their title. */
  factsOf(kind, name, pane) {
    const blocks = this.drawing.facts(kind, name, pane)?.blocks;
    const details = this.view.details?.find((each) => each[0] === kind && each[1] === name);
    return blocks && details ? blocks.toSpliced(1, 0, ...this.piece(details[2])) : blocks;
  }

  selectionBlocks() {
    const { kind, names, pane } = this.chosen;
    if (!names.length) return undefined;
    if (kind !== "block") return this.factsOf(kind, names.at(-1), pane);
    return this.scope.about.has(names.at(-1)) ? this.piece(this.scope.about.get(names.at(-1))) : undefined;
  }

  /** Such a button is left out, and such a link becomes plain text. */
  withoutDeadLinks(part) {
    const works = ({ event }) =>
      event.type === "collapse" ? this.scope.around("node", event.node).length : event.type in this.actions;
    if (Array.isArray(part)) return part.map((each) => this.withoutDeadLinks(each));
    if (part?.event) return works(part) ? part : part.text;
    if (part?.type === "buttons") return { ...part, links: part.links.filter(works) };
    if (!part?.type) return part;
    return Object.fromEntries(Object.entries(part).map(([key, value]) => [key, this.withoutDeadLinks(value)]));
  }
}
