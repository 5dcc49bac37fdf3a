// A lesson of core/report/lesson_page.py: the step's text and question, above the screen that it sets up.

import { element } from "../dom.js";
import { judged } from "./answers.js";

const LONGEST_GUESS = 80;

export class LessonBar {
  /** `setUp` gets a screen, and what the step quotes from it. */
  constructor({ title, steps, numberRules }, setUp) {
    Object.assign(this, { title, steps, numberRules, setUp, outcomes: new Map() });
    this.text = element("div", { class: "lesson-text" });
    this.back = this.button("Back", () => this.goTo(this.number - 1));
    this.next = this.button("Next step", () => this.goTo(this.number + 1));
    const reset = this.button("Reset", () => this.goTo(this.number));
    const buttons = element("div", { class: "lesson-buttons" }, this.back, this.next, reset);
    this.root = element("section", { class: "lesson", "aria-label": "Lesson" }, this.text, buttons);
  }

  button(label, onclick) {
    return element("button", { class: "outlined", onclick }, label);
  }

  goTo(wanted) {
    this.number = Math.min(Math.max(wanted, 1), this.steps.length);
    const step = this.steps[this.number - 1];
    const question = !this.outcomes.has(this.number) && step.question;
    const { screen } = question || step;
    const place = element("span", { class: "muted" }, `Step ${this.number} of ${this.steps.length}`);
    const heading = element("p", { class: "lesson-title" }, element("b", {}, this.title), place, this.outcomes.get(this.number));
    const lacks = screen.lacks.map((sentence) => element("p", { class: "muted" }, sentence));
    this.nodeButton = null;
    this.text.replaceChildren(heading, ...(question ? this.asking(question) : telling(step)), ...lacks);
    this.back.disabled = this.number === 1;
    this.next.disabled = this.number === this.steps.length;
    this.setUp(screen, question ? [] : step.quotes);
  }

  /** The node that is selected on the canvas, if any, which may be the answer. */
  select(node) {
    if (!this.nodeButton) return;
    Object.assign(this.nodeButton, { value: node ?? "", disabled: !node, textContent: node ? `Check ${node}` : "Click a node in the graph" });
  }

  asking(question) {
    const miss = element("span", { role: "status" });
    const reveal = (outcome) => {
      this.outcomes.set(this.number, outcome);
      this.goTo(this.number);
    };
    const giveUp = this.button("Show the answer", () => reveal(element("b", {}, `The answer: ${question.answer.shown}`)));
    giveUp.hidden = true;
    const give = (guess, label = guess) => {
      if (!guess.trim()) return;
      const judgement = judged(guess, question.answer, this.numberRules);
      if (judgement === "right") return reveal(element("b", { class: "good" }, `✓ Right: ${question.answer.shown}`));
      const isUnread = judgement === "unreadable";
      const verdict = element("b", { class: "bad" }, isUnread ? `“${label}” is not a number.` : `✕ Not “${label}”.`);
      miss.replaceChildren(verdict, " ", ...(isUnread ? [] : markedUp(question.hint)));
      giveUp.hidden = false;
    };
    const row = element("div", { class: "answer" }, this.controls(question, give), giveUp, miss);
    return [element("p", {}, element("i", {}, "Predict"), markedUp(question.ask)), row];
  }

  controls({ type, options, answer }, give) {
    if (type === "choice") return options.map(([key, label]) => this.button(label, () => give(key, label)));
    if (type === "node") {
      this.nodeButton = this.button("", () => give(this.nodeButton.value));
      return this.nodeButton;
    }
    const field = element("input", {
      class: "outlined",
      "aria-label": "Your answer",
      placeholder: (type === "shape" ? "A shape, as 1×3×8×8" : "A number") + (answer.unit && `, in ${answer.unit}`),
      maxlength: LONGEST_GUESS,
      onkeydown: ({ key }) => {
        if (key === "Enter") give(field.value);
      },
    });
    return [field, this.button("Check", () => give(field.value))];
  }
}

function telling({ look, experiment, needsTheApp }) {
  const where = needsTheApp && element("b", { class: "warn" }, " This needs the app.");
  const trying = element("p", {}, element("i", {}, "Try"), markedUp(experiment), where);
  return [element("p", {}, markedUp(look)), ...(experiment.length ? [trying] : [])];
}

function markedUp(parts) {
  return parts.map(([tag, text]) => (tag ? element(tag, {}, text) : text));
}
