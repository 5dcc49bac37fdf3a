// The top of a page: the model, its figures and verdict, and what a reader must know before all else.

import { element } from "../dom.js";

export class Header {
  constructor() {
    this.figures = element("div", { class: "figures" });
    this.alerts = element("div", { class: "alerts" });
    const button = (label, title, onclick) => element("button", { class: "outlined", title, onclick }, label);
    this.reading = button("Report", "All of it as text and still pictures", () => this.toggleReport());
    const isFramed = window !== window.top && document.fullscreenEnabled;
    const buttons = [this.reading, button("Theme", "Light or dark", switchTheme), isFramed && button("Full screen", null, toggleFullScreen)];
    this.root = element("header", { class: "top" }, this.figures, buttons);
  }

  set({ name, figures, badges, alerts }) {
    const badge = ({ text, tone, title }) =>
      element("button", { class: `badge ${tone}`, title, onclick: () => this.toggleReport() }, text);
    const parts = [element("strong", { title: name }, name), figures.map((text) => element("span", {}, text)), badges.map(badge)];
    this.figures.replaceChildren(...parts.flat());
    this.alerts.replaceChildren(...alerts.map(({ text, tone }) => element("p", { class: tone, role: "alert" }, text)));
  }

  toggleReport() {
    this.reading.ariaPressed = document.body.classList.toggle("reading");
    scrollTo(0, 0);
  }
}

function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

function toggleFullScreen() {
  return document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen();
}
