// What choosing a card, a link or a frame does, whether by mouse, keyboard or screen reader.

export function click(viewer, hit, pane, extend = false) {
  const { card, frame } = hit ?? {};
  viewer.cursor = null;
  if (frame) {
    viewer.held = frame;
    return viewer.send({ type: "close", block: frame.name });
  }
  if (card?.kind === "stub") return jump(viewer, card, pane);
  if (card?.kind === "gap" || hit?.onPlus) return openCard(viewer, card);
  const kind = card?.kind === "node" || card?.kind === "block" ? card.kind : "tensor";
  const name = card?.name ?? hit?.tensor;
  const earlier = extend && kind === "node" && viewer.selection.kind === kind ? viewer.selection.names : [];
  const names = earlier.includes(name) ? earlier.filter((other) => other !== name) : [...earlier, name];
  const side = (card ?? hit?.source)?.sides?.at(-1) ?? viewer.panes.indexOf(pane);
  viewer.select(hit && { kind, names });
  viewer.send({ type: "select", ...viewer.selection, pane: side });
}

/** A stub leads to the other end of its edge; one with several ends leads to each in turn. */
function jump(viewer, stub, pane) {
  stub.jumps.push(stub.jumps.shift());
  const card = pane.graph.bySpot.get(stub.jumps.at(-1));
  if (card.kind !== "gap") click(viewer, { card }, pane);
  viewer.bringIntoView([card]);
}

/** `row` is the one under the pointer: each branch of an If has its own. */
export function openCard(viewer, card, row) {
  viewer.held = card;
  if (card?.kind === "block") viewer.send({ type: "open", block: card.name });
  else if (card?.kind === "gap") viewer.send({ type: "show-all" });
  else if (card?.enters) viewer.send({ type: "enter", scope: card.doors?.[card.rows[row]?.[0]] ?? card.enters });
}

export function leave(viewer) {
  if (viewer.data.trail.length > 1) viewer.send({ type: "enter", scope: viewer.data.trail.at(-2)[0] });
}
