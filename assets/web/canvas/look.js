// The colours and the font of the page's theme. A canvas cannot use CSS variables.

/** Its `lit` is the look of a selected tensor's links. */
export function currentLook(root, themes, lineScale) {
  const { outlineColor, fontFamily: font } = getComputedStyle(root);
  const [red, green, blue] = outlineColor.match(/[\d.]+/g).map(Number);
  const theme = red + green + blue < 384 ? "dark" : "light";
  const colours = themes[theme];
  const lit = { ...colours, edge: colours.accent, edgeLabel: colours.accent };
  return {
    theme,
    font,
    lineScale,
    colours: { ...colours, halo: `${colours.accent}33` },
    lit: { font, lineScale, colours: lit, curveThickness: 1.8 },
  };
}
