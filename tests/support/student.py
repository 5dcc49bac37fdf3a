"""A student with a laptop, who does one lesson after another in the same tab."""

import re
import time

from passlens.core.lessons.lesson import MARKS
from support.browser import PATIENCE, Screen

LAPTOP = (1366, 768)
LEAST_GRAPH_HEIGHT = 200

# The words that can be read without scrolling, outside the lesson's own text.
_IN_VIEW = """() => {
  const inside = (part) => document.querySelector(`${part} .stBidiComponentIsolated`)?.shadowRoot;
  const [inspector, passes] = [inside(".st-key-inspector"), inside(".stSidebar")];
  const panel = inspector?.querySelector(".panel")?.getBoundingClientRect();
  const all = inspector?.querySelectorAll("h3, header div, h4, p, pre, dt, dd") ?? [];
  const lines = [...all].filter((line) => {
    const box = line.getBoundingClientRect();
    return box.top > panel.top - 8 && box.top + 12 < Math.min(panel.bottom, innerHeight);
  });
  const parts = document.querySelectorAll(".st-key-header, .sentence, [data-testid=stPopoverBody]");
  const cards = (globalThis.passlensViewer?.panes ?? []).flatMap((pane) => pane.graph.cards);
  const drawn = cards.filter((card) => card.item?.isConnected);
  return [
    ...[...parts, ...lines, passes?.querySelector(".pass-list")].map((each) => each?.innerText),
    ...drawn.map((card) => [card.change, card.title, card.rows, card.label]),
  ].flat(3).join(" ");
}"""
# As Back and Forward do. Loading the page again would cost as much as half a lesson.
_FOLLOW_LINK = 'link => { history.pushState({}, "", link); dispatchEvent(new Event("popstate")) }'
_IS_STILL = """() => document.querySelector('[data-test-script-state="notRunning"]')
  && !document.querySelector("[data-testid=stSkeleton]")
  && !globalThis.passlensViewer?.panes.some((pane) => pane.list.ariaBusy === "true")"""
_BAR = """() => {
  const bar = document.querySelector(".st-key-lesson");
  if (!bar) return { text: "" };
  const graph = globalThis.passlensViewer?.stage.getBoundingClientRect() ?? { top: 0, bottom: 0 };
  const box = bar.getBoundingClientRect();
  const isWhole = box.top >= 0 && box.bottom <= graph.top && bar.scrollWidth <= bar.clientWidth + 1;
  return { text: bar.innerText, isWhole, graph: Math.min(graph.bottom, innerHeight) - graph.top };
}"""


def _holds(text, words):
    return re.search(rf"(?<![\d.]){re.escape(words)}(?!\d)", " ".join(text.split()), re.I)


def _unmarked(text):
    return MARKS.sub(lambda found: found[1] or found[2], text)


class Student(Screen):
    """No action waits for the page. Each check waits for what it expects, and no longer."""

    def __init__(self, browser, address):
        super().__init__(browser, address, window=LAPTOP, view="graph", passes="none")
        self.main = self.page.get_by_test_id("stMain")
        self.bar = self.page.locator(".st-key-lesson")

    def settle(self):
        pass

    def until(self, look, is_expected):
        deadline = time.monotonic() + PATIENCE / 1000
        while not is_expected(seen := look()):
            assert time.monotonic() < deadline, seen
            self.page.wait_for_timeout(30)
        return seen

    def _still(self):
        self.page.wait_for_function(_IS_STILL, polling=30)

    # The course of a lesson

    def do(self, name, lesson, script):
        self._steps, self._number = lesson.steps, 0
        self.page.evaluate(_FOLLOW_LINK, f"?lesson={name}")
        script(self)
        assert self._number == len(lesson.steps), "a step has no script"
        self._end_step()

    def step(self, experiment, wrong=None, right=None, shows=None):
        """Goes to the next step, whose "try" starts with `experiment`, and answers its question.

        `shows` gives the answer away, so it must be on the screen afterwards and not before.
        """
        if self._number:
            self._end_step()
            self.press("Next step", self.bar)
        step = self._steps[self._number]
        self._number += 1
        assert (step.question is None) == (right is None), "a question has no answers"
        if question := step.question:
            self._reads_in_bar(question.ask)
            assert not _holds(self.page.evaluate(_IN_VIEW), shows)
            self._answer(question.type, wrong)
            self._reads_in_bar("✕ Not", question.hint)
            self._answer(question.type, right)
            self._reads_in_bar("✓ Right")
            self.sees(shows)
        assert step.experiment.startswith(experiment)
        self._reads_in_bar(step.look, step.experiment)
        self.sees(*step.quotes)
        self._is_checked = False

    def _end_step(self):
        assert self._is_checked, f"nothing checks the try of step {self._number}"
        faults = self.page.get_by_test_id("stException").all_inner_texts()
        errors, self.script_errors = self.script_errors, []  # each fails one lesson, not all later
        assert not (faults or errors), (faults, errors)
        self.page.keyboard.press("Escape")
        self._still()

    def _reads_in_bar(self, *texts):
        def is_read(bar):
            is_there = all(_holds(bar["text"], _unmarked(text)) for text in texts)
            return is_there and bar["isWhole"] and bar["graph"] >= LEAST_GRAPH_HEIGHT

        self.until(lambda: self.page.evaluate(_BAR), is_read)
        self._still()

    def _answer(self, kind, answer):
        if kind == "choice":
            self.press(answer, self.bar)
        elif kind == "node":
            self.click(answer)
            self.press(f"Check {answer}", self.bar)
        else:
            self.type("Your answer", answer)

    # Checks

    def sees(self, *texts, without=()):
        """Without scrolling. Returns all that is in view."""
        self._is_checked = True
        return self.until(
            lambda: " ".join(self.page.evaluate(_IN_VIEW).split()),
            lambda seen: (
                all(_holds(seen, text) for text in texts)
                and not any(_holds(seen, text) for text in without)
            ),
        )

    def reads(self, *texts):
        """In the inspector, which may have to be scrolled."""
        self._is_checked = True
        self.until(self.inspector.inner_text, lambda seen: all(_holds(seen, t) for t in texts))

    def figure(self, pattern, other_than=None):
        """The number in the header that the pattern's group matches, once it is a new one."""

        def look():
            found = re.search(pattern, self.header.inner_text())
            return found and float(found[1])

        self._is_checked = True
        return self.until(look, lambda number: number not in (None, other_than))

    # Actions

    def press(self, label, inside=None):
        (inside or self.main).get_by_role("button", name=label).last.click()

    def next_rewrite(self):
        self.press(re.compile("^Next$"))

    def pick(self, label):
        """A segment of a control, or a tab."""
        self.main.get_by_text(label, exact=True).last.click()

    def scroll_to(self, name):
        """Down the graph with the wheel, until the card's title is in view. Returns its place."""
        self._still()
        stage = self.page.locator(".stage").bounding_box()
        self.page.mouse.move(stage["x"] + 20, stage["y"] + stage["height"] / 2)
        card = self.page.locator(f'.node-list li[data-name="{name}"]').first
        for _ in range(20):
            box = card.bounding_box() if card.count() else {"y": float("inf")}
            below = box["y"] - stage["y"]
            if 30 < below < stage["height"] - 20:
                return box["x"] + box["width"] / 2, box["y"] + 9
            self.page.mouse.wheel(0, min(below - 60, stage["height"] - 60))
            self.page.evaluate("new Promise((go) => requestAnimationFrame(() => setTimeout(go)))")
            self._still()
        raise AssertionError(f"{name} is nowhere below")

    def click(self, name, clicks=1):
        self.page.mouse.click(*self.scroll_to(name), click_count=clicks)

    def type_pipeline(self, text):
        if not self.field("Pipeline string").count():
            self.press("Pipeline", self.page.get_by_test_id("stSidebar"))
        self.type("Pipeline string", text)

    def change(self, label, old, new, key="Control+Enter"):
        """Part of the text of a field. The key also submits a dialog."""
        text = self.until(self.field(label).input_value, lambda text: old in text)
        self.type(label, text.replace(old, new), key)
