// Brings a page of core/report/document.py to life. If that fails, it stays the report that it was.

import { element } from "../dom.js";
import { Explorer } from "./explorer.js";
import { Header } from "./header.js";
import { unpacked } from "./pieces.js";

const isInFile = location.protocol !== "about:"; // a notebook's frame has no address of its own

async function startPage() {
  const piece = await unpacked(document.getElementById("pieces").textContent);
  const contents = piece(-1);
  const header = new Header();
  const explorer = new Explorer(piece, contents, () => remember(explorer.chosen));
  globalThis.passlensViewer = explorer.viewer; // as in the app
  document.body.prepend(header.root, header.alerts, explorer.root);
  header.set(contents.exhibit);
  explorer.open(contents.exhibit, remembered());
}

/** In the address, so that a reload or a link comes back to the same rewrite. */
function remember({ view, number }) {
  if (isInFile) history.replaceState(null, "", `#${new URLSearchParams({ view, number })}`);
}

function remembered() {
  const link = new URLSearchParams(location.hash.slice(1));
  return link.has("view") ? { view: link.get("view"), number: Number.parseInt(link.get("number"), 10) || 1 } : {};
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
