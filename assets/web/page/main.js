// Brings a page of core/report/document.py to life. If that fails, it stays the report that it was.

import { element } from "../dom.js";
import { Explorer } from "./explorer.js";
import { Header } from "./header.js";
import { LessonBar } from "./lesson.js";
import { unpacked } from "./pieces.js";

const isInFile = location.protocol !== "about:"; // a notebook's frame has no address of its own

async function startPage() {
  const piece = await unpacked(document.getElementById("pieces").textContent);
  const contents = piece(-1);
  const header = new Header();
  const explorer = new Explorer(piece, contents);
  globalThis.passlensViewer = explorer.viewer; // as in the app
  document.body.prepend(header.root, header.alerts, explorer.root);
  const showLink = (contents.lesson ? startLesson : startExhibit)(contents, header, explorer);
  const follow = () => showLink(Object.fromEntries(new URLSearchParams(location.hash.slice(1))));
  addEventListener("hashchange", follow);
  follow();
}

/** Each of these two returns a function that shows the place in a link. */
function startExhibit({ exhibit }, header, explorer) {
  header.set(exhibit);
  explorer.onChange = ({ view, number }) => remember({ view, number });
  return ({ view, number }) => explorer.open(exhibit, { view, number });
}

function startLesson({ lesson }, header, explorer) {
  const bar = new LessonBar(lesson, (screen, quotes) => {
    const exhibit = explorer.piece(screen.exhibit);
    header.set(exhibit);
    explorer.open(exhibit, screen.chosen, quotes);
    explorer.onChange(explorer.chosen);
    remember({ step: bar.number });
  });
  explorer.onChange = ({ kind, names }) => bar.select(kind === "node" ? names.at(-1) : null);
  explorer.root.before(bar.root);
  const onclick = ({ target }) => (target.ariaPressed = explorer.toggleProjector());
  header.root.append(element("button", { class: "outlined", onclick }, "Projector"));
  return ({ step }) => bar.goTo(Number.parseInt(step, 10) || 1);
}

/** In the address, so that a reload or a link comes back to the same place. */
function remember(place) {
  if (isInFile) history.replaceState(null, "", `#${new URLSearchParams(place)}`);
}

// In a frame, "#pass-1" would mean that place of the notebook's own address.
document.addEventListener("click", (event) => {
  const anchor = event.target.closest("#report a");
  if (!anchor) return;
  event.preventDefault();
  scrollBy(0, document.querySelector(anchor.getAttribute("href")).getBoundingClientRect().top - 60);
});

document.body.classList.add("live");
startPage().catch((error) => {
  document.body.classList.remove("live");
  for (const part of document.querySelectorAll("body > :not(#report)")) part.remove();
  document.body.prepend(element("p", { class: "warn" }, `This browser cannot show the canvas. ${error}`));
  reportError(error);
});
