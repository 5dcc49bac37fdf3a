// The list of a page's views: the whole diff, the two models, and each pass with its effect and verdict.

import { element } from "../dom.js";

export class ViewList {
  constructor(choose) {
    this.choose = choose;
    this.root = element("nav", { class: "views", "aria-label": "Views and passes" });
    this.menu = element("select", { class: "outlined", "aria-label": "View", onchange: () => choose(this.menu.value) });
  }

  set(views, current) {
    if (views !== this.views) this.fill(views);
    for (const [id, button] of this.buttons) button.ariaCurrent = id === current.id;
    this.menu.value = current.id;
  }

  fill(views) {
    this.views = views;
    this.buttons = new Map(views.map((view) => [view.id, this.button(view)]));
    const groups = [...Map.groupBy(views, (view) => view.group ?? "")];
    const listed = groups.map(([title, members]) => {
      const buttons = members.map(({ id }) => this.buttons.get(id));
      if (members[0].idle) return element("details", {}, element("summary", { class: "muted" }, title), buttons);
      return element("div", {}, title && element("h4", {}, title), buttons);
    });
    this.root.replaceChildren(...listed);
    const option = ({ id, label, delta, sign }) => element("option", { value: id }, [label, delta, sign].filter(Boolean).join("  "));
    const options = ([label, members]) => (label ? element("optgroup", { label }, members.map(option)) : members.map(option));
    this.menu.replaceChildren(...groups.flatMap(options));
    this.root.hidden = this.menu.hidden = views.length < 2;
  }

  button({ id, label, delta, detail, sign, tone, verdict }) {
    return element(
      "button",
      { "aria-label": label, onclick: () => this.choose(id) },
      element("span", { class: "name", title: label }, label),
      element("b", { title: detail }, delta),
      element("b", { class: `sign ${tone ?? ""}`, title: verdict }, sign),
    );
  }
}
