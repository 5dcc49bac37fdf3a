// Paints the shapes of core/drawing/strokes.py. What a card is made of is in stencils.py beside it.

const ALIGNS = { start: "left", middle: "center", end: "right" };

/** A stroke's value, or for a blank what the figure has there. */
function filled(value, figure) {
  return value.path ? value.path.reduce((holder, key) => holder[key], figure) : value;
}

function colourOf(colour, figure, look) {
  return colour.path ? filled(colour, figure) : look.colours[colour];
}

export function drawLine(context, colour, thickness, dashes = []) {
  context.strokeStyle = colour;
  context.lineWidth = thickness;
  context.setLineDash(dashes);
  context.stroke();
}

const PAINTERS = {
  Rectangle(context, stroke, figure, look) {
    const { x = 0, y = 0, width, height, radius = 0, fill, outline } = stroke;
    const radii = stroke.square_bottom ? [radius, radius, 0, 0] : radius;
    context.beginPath();
    context.roundRect(figure.x + x, figure.y + y, filled(width, figure), filled(height, figure), radii);
    if (fill) {
      context.fillStyle = colourOf(fill, figure, look);
      context.fill();
    }
    if (outline) drawLine(context, colourOf(outline, figure, look), stroke.thickness * look.lineScale, stroke.dashes);
  },

  Curves(context, { curves, colour, thickness, dashes }, figure, look) {
    const { x, y } = figure;
    context.beginPath();
    for (const c of filled(curves, figure)) {
      context.moveTo(x + c[0], y + c[1]);
      for (let i = 2; i < c.length; i += 6) {
        context.bezierCurveTo(x + c[i], y + c[i + 1], x + c[i + 2], y + c[i + 3], x + c[i + 4], y + c[i + 5]);
      }
    }
    drawLine(context, colourOf(colour, figure, look), (look.curveThickness ?? thickness) * look.lineScale, dashes);
  },

  Triangle(context, { corners, colour }, figure, look) {
    context.beginPath();
    for (let i = 0; i < corners.length; i += 2) context.lineTo(figure.x + corners[i], figure.y + corners[i + 1]);
    context.fillStyle = colourOf(colour, figure, look);
    context.fill();
  },

  Text(context, { text, x = 0, y = 0, size, colour, align, weight, room }, figure, look) {
    const words = filled(text, figure);
    if (!words) return;
    context.font = `${weight} ${size}px ${look.font}`;
    context.fillStyle = colourOf(colour, figure, look);
    context.textAlign = ALIGNS[align];
    context.fillText(words, figure.x + x, figure.y + y, room);
  },
};

export function paintStroke(context, stroke, figure, look) {
  PAINTERS[stroke.shape](context, stroke, figure, look);
}
