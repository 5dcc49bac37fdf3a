"""A student without a browser, who does a lesson and notices any screen that is not their own."""

import random
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import parse_qs

from tabs import Tab

from passlens.app.state.choices import Choices
from passlens.app.state.library import Library
from passlens.components.messages import plain
from passlens.core import optimize
from passlens.core.model import load_text
from passlens.core.rewrite import Pipeline, Stage
from passlens.core.rewrite.counting import count_shown_operators
from passlens.core.support.cache import Cache
from passlens.core.workspace.workspace import Workspace


@dataclass
class Student:
    address: str
    library: Library
    lesson: str
    number: int
    pause: float  # the mean, in seconds
    arrival: float = 0
    clicks: list[float] = field(default_factory=list)
    counts: set[tuple[str, int]] = field(default_factory=set)  # a link, and its page's operators

    def __post_init__(self) -> None:
        self._chance = random.Random(self.number)

    def work(self) -> "Student":
        """In each step: a wrong answer and the right one, a pass off and on again, and Next."""
        self._think()
        started = time.perf_counter()
        with Tab(self.address, lesson=self.lesson) as self._tab:
            self.arrival = time.perf_counter() - started
            for step, content in enumerate(self.library.lessons[self.lesson].steps, start=1):
                self._step = step
                if step > 1:
                    self._click(partial(self._tab.press, "Next step"))
                if content.question:
                    self._answer(content.question.type, content.question.options)
                self._try_a_pass()
        return self

    def _answer(self, kind: str, options: dict[str, str]) -> None:
        tab, answer = self._tab, self.library.answer(self.lesson, self._step)
        if kind == "choice":
            wrong = self._chance.choice([key for key in options if key not in answer.names])
            self._click(partial(tab.press, plain(options[wrong])), guess=wrong)
            self._click(partial(tab.press, plain(options[answer.names[0]])))
        elif kind == "node":
            name = answer.names[0]
            event = {"type": "select", "kind": "node", "names": [name], "pane": 0}
            self._click(partial(tab.send, "canvas", **event), select=name)
            self._click(partial(tab.press, plain(f"Check {name}")))
        else:
            wrong = str(-1000 - self.number)
            self._click(partial(tab.submit, "Your answer", wrong, "Check"), guess=wrong)
            right = answer.shown.partition(" (")[0]  # bytes are shown in two units
            self._click(partial(tab.submit, "Your answer", right, "Check"))
        self._expect(any("✓ Right" in each.body for each in tab.find("html")), "no tick")

    def _try_a_pass(self) -> None:
        tab = self._tab
        passes, changed = self._pipeline(), tab.component("pass_list")["layout"]["changed"]
        if not changed:
            return
        switch = partial(tab.send, "pass_list", type="switch", id=self._chance.choice(changed))
        self._click(partial(switch, on=False))
        self._expect(self._pipeline() != passes, "the pass is still on")
        self._click(partial(switch, on=True))
        self._expect(self._pipeline() == passes, "another pipeline")

    def _pipeline(self) -> Pipeline:
        return Pipeline.parse(self._tab.link.get("passes", "default"))

    def _click(self, action: Callable[[], None], **expected: str) -> None:
        tab = self._tab
        waiting_since = time.monotonic()
        tab.settle()
        self._think(less=time.monotonic() - waiting_since)
        started = time.perf_counter()
        action()
        self.clicks.append(time.perf_counter() - started)
        link = {"step": "1"} | tab.link
        expected |= {"lesson": self.lesson, "step": str(self._step)}
        self._expect(expected.items() <= link.items(), f"not {expected}")
        errors = [alert.body for alert in tab.find("alert") if alert.format == alert.ERROR]
        self._expect(not errors, str(errors))
        summary = next(each.body for each in tab.find("html") if 'class="summary"' in each.body)
        operators = int(re.findall(r"(\d+) operators?", summary)[0])
        self.counts.add((tab.query, operators))

    def _think(self, less: float = 0) -> None:
        time.sleep(max(self._chance.uniform(0, 2 * self.pause) - less, 0))

    def _expect(self, holds: bool, otherwise: str) -> None:
        if not holds:
            raise RuntimeError(f"Student {self.number} at {self._tab.link}: {otherwise}.")


def check_counts(students: list[Student], library: Library) -> None:
    """Against the Python API, which shares no cache with the server."""
    shown = set()
    for link, operators in set().union(*(each.counts for each in students)):
        choices = Choices().with_url(parse_qs(link))[0]
        shown.add((choices.model, choices.text, choices.passes, choices.bounds(), operators))
    for name, text, passes, chosen, operators in shown:
        model = load_text(text) if text else library.workspaces[name].original.model
        bounds = Workspace(Stage(model), Cache()).with_defaults(chosen)  # `partition` reads them
        result = optimize(model, passes, verify=False, bounds=bounds)
        if count_shown_operators(result.model).total() != operators:
            raise RuntimeError(f"The page showed {operators} operators for {passes} on {name}.")
