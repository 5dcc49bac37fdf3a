// Which names match what was typed, best first.

/** `/layer.3/attention` and `layer 3 attention` both become ` layer 3 attention `. */
export function spaced(text) {
  return ` ${(text.toLowerCase().match(/\p{L}+|\d+/gu) ?? []).join(" ")} `;
}

/** Each entry has a `name`, an `operator`, and `words` as `spaced` gives them. */
export function bestMatches(entries, text) {
  const typed = text.trim().toLowerCase();
  if (!typed) return [];
  // A number matches only whole, so that layer 1 is not layer 11.
  const whole = (words) => (/\d$/.test(words) ? `${words} ` : words).replace(/^\d/, " $&");
  const parts = typed.split(/\s+/).map((part) => whole(spaced(part).trim()));
  const phrase = whole(spaced(typed).trim());
  const ranks = [[], [], [], []];
  for (const entry of entries) {
    const name = entry.name.toLowerCase();
    if (name === typed || entry.operator.toLowerCase() === typed) ranks[0].push(entry);
    else if (phrase && entry.words.includes(phrase)) ranks[1].push(entry);
    else if (phrase && parts.every((part) => entry.words.includes(part))) ranks[2].push(entry);
    else if (name.includes(typed)) ranks[3].push(entry);
  }
  return ranks.flat();
}
