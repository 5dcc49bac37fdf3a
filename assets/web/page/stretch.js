// Making room along one axis of a layout.

/**
 * A function from old places to new ones, under which each `[from, to, length]` is at least that
 * long. Nothing shrinks and nothing changes order, so cards that were apart stay apart.
 */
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
