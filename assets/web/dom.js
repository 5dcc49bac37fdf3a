// Making and replacing elements.

/** An element. Children that are strings become text nodes, so a model's text never becomes HTML. */
export function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) made[name] = value;
    else if (value !== false && value != null) made.setAttribute(name, value === true ? "" : value);
  }
  made.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return made;
}

const postponed = new WeakMap();

/** Replaces a component's content, and keeps its scroll position while `subject` is the same. */
export function show(parent, subject, content) {
  const old = parent.querySelector(".content");
  clearTimeout(postponed.get(parent));
  // A button that is replaced between the press and the release gets no click.
  if (old?.matches(":active")) return postponed.set(parent, setTimeout(show, 30, parent, subject, content));
  const active = parent.getRootNode().activeElement;
  const focused = old?.contains(active) && active.dataset.focus;
  const scrolled = old?.dataset.subject === subject ? old.scrollTop : 0;
  content.classList.add("content");
  content.dataset.subject = subject;
  if (old) old.replaceWith(content);
  else parent.append(content);
  content.scrollTop = scrolled;
  const heir = focused && content.querySelector(`[data-focus="${CSS.escape(focused)}"]`);
  if (heir) heir.focus({ preventScroll: true });
  if (heir?.type === "text") heir.setSelectionRange(active.selectionStart, active.selectionEnd);
}
