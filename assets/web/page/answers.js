// Judges a guess as core/lessons/answers.py and numbers.py do, by the patterns that they send.

/** "right", "wrong", or "unreadable" for what should be a number and is none. */
export function judged(guess, answer, rules) {
  if (answer.number === null) {
    const isRight = answer.pattern ? wholly(answer.pattern).test(plainAnswer(guess)) : answer.names.includes(guess);
    return isRight ? "right" : "wrong";
  }
  const size = answer.may_round ? Math.abs(answer.number) : 0;
  const isNear = ({ value, rounding }) =>
    Math.abs(value - answer.number) <= answer.tolerance + rules.floatNoise * size + Math.min(rounding, rules.mostRounding * size);
  const readings = readNumber(guess, answer, rules);
  return readings.some(isNear) ? "right" : readings.length ? "wrong" : "unreadable";
}

function wholly(pattern) {
  return new RegExp(`^(?:${pattern})$`);
}

function plainAnswer(text) {
  const visible = text.replace(/\p{Cf}/gu, "").normalize("NFKC").toLowerCase();
  return visible.replace(/[−–—]/g, "-").trim().replace(/\s+/g, " ");
}

/** All that it can mean, since 1,024 and 1 MB mean two things. */
function readNumber(text, answer, rules) {
  const found = wholly(rules.number).exec(plainAnswer(text))?.groups;
  if (!found) return [];
  const units = new Map(answer.units);
  const factorsOf = (unit) => units.get(unit.toLowerCase().replace(/s$/, ""));
  const factors = factorsOf(found.unit) ?? factorsOf(answer.unit) ?? [1];
  const exponent = Number(found.exponent?.slice(1) ?? 0);
  return rules.styles.flatMap(([point, wholePattern]) => {
    const [whole, fraction = "", more] = found.digits.split(point);
    if (more !== undefined || !wholly(wholePattern).test(whole) || /\D/.test(fraction)) return [];
    const number = Number(`${found.sign}0${whole.replace(/\D/g, "")}.${fraction}0e${exponent}`);
    const lastDigit = Number(`1e${exponent - fraction.length}`);
    return factors.map((factor) => ({
      value: (number * factor) / (found.divisor ?? 1),
      rounding: lastDigit * factor === 1 || found.divisor ? 0 : (lastDigit * factor) / 2,
    }));
  });
}
