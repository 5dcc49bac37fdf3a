from html.parser import HTMLParser

from passlens import core
from passlens.core.model import from_proto
from passlens.core.workspace.examples import examples
from support.nasty import NAMES, SCRIPT, nasty_model


class Report(HTMLParser):
    def __init__(self, folder, model, passes="default", **options):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.result = core.optimize(model, passes, report=folder / "r.html", **options)
        self.size = (folder / "r.html").stat().st_size
        self.feed((folder / "r.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(attributes)

    def handle_data(self, data):
        if self.lasttag not in ("script", "style"):
            self.text += f" {data.strip()}"


def test_it_holds_each_passes_changes_reasons_pictures_shapes_and_checks(tmp_path):
    report = Report(tmp_path, examples()["convnet"].stage.model, bounds=core.Bounds(4))
    for entry in (*report.result.rewrites, *report.result.remarks):
        assert entry.sentence in report.text
    changing = {rewrite.pass_name for rewrite in report.result.rewrites}
    assert report.tags.count("svg") >= len(changing) > 3
    assert report.text.count("Output check: match") == len(changing) + 1
    for words in ("Operators 21 → 15", "batch ≤ 4", "[batch, 10] ≤4×10", "k = scale"):
        assert words in report.text


def test_a_wrong_rewrite_is_shown_and_no_check_is_no_match(tmp_path):
    model, wrong = examples()["convnet"].stage.model, 'rewrite-rule{rule="Sigmoid(%x) => Tanh(%x)"}'
    text = Report(tmp_path, model, wrong).text
    assert "Output check: differs" in text
    assert "The first wrong rewrite Applied your rule to gate." in text
    text = Report(tmp_path, model, wrong, verify=False).text
    assert ("check: not checked" in text, "check: match" in text) == (True, False)


def test_a_change_inside_a_subgraph_gets_its_picture(tmp_path):
    model = examples()["control_flow"].stage.model
    assert "Dropout dropout" in Report(tmp_path, model, "remove-passthrough").text


def test_names_stay_text_and_nothing_is_fetched(tmp_path):
    report = Report(tmp_path, from_proto(nasty_model()), title=SCRIPT)
    assert all(name in report.text for name in NAMES)
    assert "svg" in report.tags
    assert report.tags.count("script") == 2  # the page's data and its code
    assert not {"img", "link", "iframe", "object"} & set(report.tags)
    for name, value in report.attributes:
        assert not name.startswith(("on", "src"))
        assert name != "href" or value.startswith("#")
