// The parts of the pass list, each made afresh from the list's state.

import { element } from "../dom.js";
import { movable, passRow } from "./rows.js";

export function goals(list) {
  const wish = list.wishes.findLast(({ type }) => type === "goal");
  const isOn = (goal) => (wish ? wish.id === goal.name : goal.on);
  const chip = (goal) =>
    element(
      "button",
      {
        "aria-pressed": String(isOn(goal)),
        "data-focus": `goal ${goal.name}`,
        title: `${goal.summary}\n${goal.passes}`,
        onclick: () => list.wish({ type: "goal", id: goal.name }),
      },
      goal.label,
    );
  const summary = list.data.goals.find(isOn)?.summary ?? "Your own choice of passes.";
  return [
    element("div", { class: "goals", role: "group", "aria-label": "Goal" }, list.data.goals.map(chip)),
    element("p", { class: "note muted", title: summary }, summary),
  ];
}

export function pipeline(list) {
  const onclick = () => {
    list.inOrder = !list.inOrder;
    list.draw();
  };
  return [
    element(
      "header",
      {},
      element("h4", {}, list.inOrder ? "Run order" : "Changed this model"),
      element("button", { class: "link", "data-focus": "order", onclick }, list.inOrder ? "By effect" : "Run order"),
    ),
    list.inOrder ? inOrder(list) : byEffect(list),
    list.layout.unlocks.map((unlock) => unlockLine(list, unlock)),
  ];
}

function byEffect(list) {
  const { changed, idle, off, order } = list.layout;
  const folded = list.rowsOf(idle.filter((id) => !list.outOfFold.includes(id)));
  const entries = list.rowsOf(order.map(({ id }) => id)).map(({ name }) => name);
  const count = `${folded.length} ${folded.length === 1 ? "pass" : "passes"}`;
  return [
    entries.length > 1 && element("p", { class: "order muted" }, entries.join(" → ")),
    !changed.length && element("p", { class: "note muted" }, idle.length ? "No pass did." : "No pass is switched on."),
    rowList(list, list.rowsOf([...changed, ...list.outOfFold, ...off])),
    folded.length > 0 && fold(list, "idle", `${count} changed nothing`, rowList(list, folded)),
  ];
}

function inOrder(list) {
  const item = (row) => movable(list, row, passRow(list, row));
  const entries = list.layout.order.flatMap(({ id, members }) => [
    list.rowsOf([id]).map(item),
    members.length > 0 && element("li", { class: "members" }, element("ul", {}, list.rowsOf(members).map(item))),
  ]);
  const kept = list.rowsOf(list.layout.off).filter((row) => !list.layout.order.some(({ members }) => members.includes(row.id)));
  return [
    element("p", { class: "note muted" }, "Drag a pass, or press Alt with ↑ or ↓."),
    element("ul", {}, entries),
    rowList(list, kept),
  ];
}

function unlockLine(list, { sentence, step, before: [entry, name] }) {
  const onclick = () => list.wish({ type: "unlock", id: step, entry, name });
  const properties = { "data-focus": `unlock ${step}`, "aria-label": `Apply ${step}`, title: `Adds ${step}`, onclick };
  return element("div", { class: "unlock" }, element("span", {}, sentence), element("button", properties, "Apply"));
}

export function catalogue(list) {
  const words = list.search.value.toLowerCase().split(/[\s-]+/).filter(Boolean);
  if (words.length) return found(list, words);
  return list.layout.groups.map(({ title, ids }) => {
    const rows = rowList(list, list.rowsOf(ids), true);
    return title ? fold(list, title, [title, element("span", { class: "count muted" }, ids.length)], rows) : rows;
  });
}

/** Among all the passes, those that have the words in their names first. */
function found(list, words) {
  const has = (text) => words.every((word) => text.toLowerCase().includes(word));
  const rows = list.data.rows.filter((row) => has(`${row.name} ${row.summary} ${row.purpose ?? ""}`));
  rows.sort((a, b) => has(b.name) - has(a.name) || a.name.localeCompare(b.name));
  const none = element("p", { class: "note muted", role: "status" }, "No pass has these words.");
  return element("div", { class: "found" }, rows.length ? rowList(list, rows, true) : none);
}

function rowList(list, rows, withSummaries = false) {
  return element("ul", {}, rows.map((row) => passRow(list, row, withSummaries)));
}

function fold(list, key, title, content) {
  const onclick = () => list.unfolded.delete(key) || list.unfolded.add(key);
  const summary = element("summary", { "data-focus": `fold ${key}`, onclick }, title);
  return element("details", { open: list.unfolded.has(key), "data-fold": key }, summary, content);
}
