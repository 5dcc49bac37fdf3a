// What the tooltip says about a card, a link or a frame.

export function tooltip(hit) {
  if (hit?.frame) return `Collapse ${hit.frame.name}`;
  if (hit?.links) return tensorLines(hit.links);
  const card = hit?.card;
  if (!card) return hit?.tensor ?? "";
  if (card.kind === "stub") return "Click to go to the other end";
  if (card.kind === "gap") return "Click to show everything";
  if (card.kind === "input") return tensorLines(card.outs) || card.name;
  return card.name + (card.kind === "block" || card.enters ? "\nDouble-click to open" : "");
}

function tensorLines(links) {
  const lines = links.map(({ tensor, label, aside }) => [tensor, label, aside].filter(Boolean).join("\n    "));
  return [...new Set(lines)].slice(0, 12).join("\n");
}
