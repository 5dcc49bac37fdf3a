// A field with its button. What is typed outlives a redraw of the panel, and a refusal.

import { element } from "../dom.js";

const drafts = new Map(); // by the form as Python sent it: its chosen row, and the text in its field

export function form(block, send) {
  const { button, label, choices, text, hint } = block;
  const key = JSON.stringify(block);
  const draft = drafts.get(key) ?? { chosen: 0, text: choices[0]?.text ?? text };
  drafts.set(key, draft);
  const field = element("input", {
    type: "text",
    value: draft.text,
    placeholder: hint,
    spellcheck: "false",
    "aria-label": label,
    "data-focus": label,
    oninput: () => (draft.text = field.value),
  });
  const onchange = ({ target }) => {
    draft.chosen = target.selectedIndex;
    draft.text = field.value = choices[draft.chosen].text;
  };
  const options = choices.map((choice, row) => element("option", { selected: row === draft.chosen }, choice.label));
  const name = `${button.text}: which`;
  const menu = choices.length > 0 && element("select", { "aria-label": name, "data-focus": name, onchange }, options);
  const onsubmit = (event) => {
    event.preventDefault();
    send({ ...button.event, part: choices[draft.chosen]?.part ?? "", value: field.value.trim() });
  };
  return element("form", { "data-draft": key, onsubmit }, menu, field, element("button", {}, button.text));
}

/** A form that has left the panel starts afresh when it comes back. */
export function keepDraftsOf(panel) {
  const shown = new Set([...panel.querySelectorAll("form")].map((each) => each.dataset.draft));
  for (const key of drafts.keys()) if (!shown.has(key)) drafts.delete(key);
}
