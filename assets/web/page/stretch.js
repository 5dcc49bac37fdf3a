// Making room along one axis of a layout. Each way gives a function from old places to new ones,
// under which each `[from, to, length]` is at least that long. Nothing shrinks and nothing changes
// order, so cards that were apart stay apart.

/** Evenly, so that a card's neighbours in its rank get as much room as it does. */
export function stretching(wanted) {
  const knots = [...new Set(wanted.flatMap((each) => each.slice(0, 2)))].sort((a, b) => a - b);
  const slopes = knots.map(() => 1);
  for (const [from, to, length] of wanted) {
    for (let i = lastUpTo(knots, from); knots[i] < to; i++) slopes[i] = Math.max(slopes[i], length / (to - from));
  }
  const moved = [knots[0]];
  for (let i = 1; i < knots.length; i++) moved[i] = moved[i - 1] + slopes[i - 1] * (knots[i] - knots[i - 1]);
  return (place) => {
    const i = lastUpTo(knots, place);
    return i < 0 ? place : moved[i] + slopes[i] * (place - knots[i]);
  };
}

/** Only at the two ends, so that cards above and below a card keep their places in its column. */
export function parting(wanted) {
  const gaps = [];
  for (const [from, to, length] of wanted.toSorted((a, b) => a[1] - a[0] - (b[1] - b[0]))) {
    const within = gaps.reduce((sum, [at, width]) => sum + (at > from && at < to ? width : 0), 0);
    const lacking = length - (to - from) - within;
    if (lacking > 0) gaps.push([from + 0.5, lacking / 2], [to - 0.5, lacking / 2]);
  }
  const knots = gaps.sort((a, b) => a[0] - b[0]).map(([at]) => at);
  const added = [0];
  for (const [, width] of gaps) added.push(added.at(-1) + width);
  return (place) => place + added[lastUpTo(knots, place) + 1];
}

/** The index of the last knot that is not beyond the place, or -1. */
function lastUpTo(knots, place) {
  let [low, high] = [-1, knots.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (knots[middle] <= place) low = middle;
    else high = middle - 1;
  }
  return low;
}
