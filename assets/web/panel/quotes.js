// Marks what a lesson quotes from the panel, and keeps it in view until the reader takes over.

let dismissed = ""; // the quotes from which the reader has turned away

export function pointAt(panel, quotes) {
  if (!quotes.length) return;
  const bare = (text) => text.replace(/\s+/g, "");
  const textOf = (line) => bare(line.textContent + (line.matches("dt") ? line.nextSibling.textContent : ""));
  const lines = [...panel.querySelectorAll("p, h4, dt")];
  // A single word, such as an operator's name, is meant for the graph and would match anywhere.
  const phrases = quotes.filter((quote) => quote.includes(" ")).map(bare);
  const firsts = phrases.map((phrase) => lines.find((line) => textOf(line).includes(phrase)));
  const quoted = lines.filter((line) => firsts.includes(line));
  for (const line of quoted) line.classList.add("quoted");
  for (const type of ["wheel", "pointerdown", "keydown"]) {
    panel.addEventListener(type, () => (dismissed = quotes.join()), { passive: true });
  }
  if (quoted.length) new ResizeObserver(() => dismissed === quotes.join() || bringIntoView(quoted.at(-1), panel)).observe(panel);
}

function bringIntoView(line, panel) {
  const [box, view] = [line, panel].map((each) => each.getBoundingClientRect());
  const under = line.matches("h4") ? 100 : 16;
  const distance = Math.min(box.top - view.top - 4, Math.max(0, box.bottom + under - view.bottom));
  panel.scrollTop += distance / (panel.currentCSSZoom ?? 1);
}
