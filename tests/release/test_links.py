"""Links and a lesson file written for release 0.1.0 open the screen that they meant."""

import html
from urllib.parse import parse_qs

import pytest
from release.surface import SAMPLES
from tabs import Tab

from support.browser import serving
from support.screen_text import screen_text

# A link, words that are on its screen, and words that are not.
LINKS = [
    ("model=convnet", ["21 → 15"], []),
    ("model=convnet&passes=remove-dead-code&hide_idle=1", ["21 → 20"], []),
    ("model=convnet&view=graph", ["Softmax"], ["ReduceMax"]),
    ("model=convnet&view=graph&stage=original&colour=flops", ["ReduceMax"], []),
    ("model=convnet&view=graph&stage=original&select=debug_max", ["debug_max"], []),
    ("model=convnet&show=fuse-conv-bn&rewrite=2&alone=1&changes_only=1", ["bn2"], ["bn1"]),
    ("model=convnet&kind=tensor&select=c1&pane=0&axis=0&slice=1", ["c1", "batch"], []),
    ("model=transformer&view=shapes&max_batch=3&max_seq=37", ["≤3×≤37"], []),
    ("model=transformer&view=shapes&bound=batch%3D5&bound=seq%3D11", ["≤5×≤11"], []),
    ("model=transformer&view=shapes&hint=tokens%2C2%2C19", ["19"], []),
    ("model=transformer&view=graph&passes=none&blocks=open", ["Shape length"], []),
    ("model=transformer&view=graph&passes=none&hide_shape_arithmetic=1", [], ["Shape length"]),
    (
        "model=control_flow&view=graph&passes=none&scope=refine%2Fbody",
        ["Transpose"],
        ["Gemm encode"],
    ),
    ("model=fake_quant&view=graph&passes=none&quant_badges=1", ["Conv"], ["stub_dequantize"]),
    ("model=convnet&view=graph&blocks=open&opened=a&closed=b&reveal=fc&around=fc", ["Gemm"], []),
    ("model=convnet&view=query&query=Relu(*)&match=2", ["3 matches"], []),
    ("model=overflow&view=precision&passes=fake-fp16&error=accumulated", ["dB"], []),
    ("model=convnet&view=backends&passes=partition%7Bblocklist%3DMaxPool%7D", ["2 groups"], []),
    ("model=convnet&view=run", ["Run"], []),
    ("model=convnet&view=compare&change=1", [], []),
    ("view=lessons", ["Dead code"], []),
    ("model=typed.onnxtxt&text=g+(float[2]+x)+%3D>+(float[2]+y)+{y+%3D+Erf(x)}", ["Erf"], []),
    ("model=week1/net.onnxtxt", ["3 → 1"], []),
    ("lesson=week1/intro", ["Nothing reads this", "Search the graph for", "unread", "3 → 2"], []),
    ("lesson=week1/intro&step=2", ["A second model", "3×3×32×32"], []),
    ("lesson=week1/intro&step=3", ["A typed model", "Cos"], []),
]
LESSONS = [
    *("constant-folding", "conv-bn", "activation-fusion", "bound-shapes", "types-from-examples"),
    *("graph-queries", "subgraph-edges", "observers", "trivial-fake-quant", "fake-fp16"),
    *("backend-cutting", "sparse-lookups", "wrong-optimisation"),
]


@pytest.fixture(scope="module")
def open_link(tmp_path_factory):
    """Gives the words and the notices on a link's screen. Nothing else here knows the page."""
    flags = ("--shared", "--host", "localhost", "--library", SAMPLES / "course")
    with serving(*flags, cwd=tmp_path_factory.mktemp("anywhere")) as (address, _):

        def visit(link, wait=True):
            with Tab(address, **parse_qs(link)) as tab:
                if wait:
                    tab.settle()
                parts = [*tab.find("html"), *tab.find("markdown")]
                words = " ".join(html.unescape(e.body) for e in parts if "<style" not in e.body)
                words += " ".join(button.label for button in tab.find("button"))
                if any(each.id.endswith("-canvas") for each in tab.find("bidi_component")):
                    words += screen_text(tab)
                return words, [alert.body for alert in tab.find("alert")]

        yield visit


@pytest.mark.parametrize(("link", "shown", "hidden"), LINKS, ids=[case[0] for case in LINKS])
def test_a_link_opens_what_it_meant(open_link, link, shown, hidden):
    words, notices = open_link(link, wait="precision" in link or "backends" in link)
    assert notices == []
    assert [each for each in shown if each not in words] == [], words
    assert [each for each in hidden if each in words] == [], words


def test_each_bundled_lesson_keeps_its_link(open_link):
    assert [name for name in LESSONS if open_link(f"lesson={name}", wait=False)[1]] == []


@pytest.mark.parametrize("link", ["no_such_parameter=1", "lesson=no-such", "view=no-such"])
def test_what_the_page_has_forgotten_would_give_a_notice(open_link, link):
    assert open_link(link, wait=False)[1]
