import re
import shlex
from urllib.parse import parse_qs, urlsplit

from click.testing import CliRunner
from playwright.sync_api import expect

from passlens.app.cli.commands import commands
from passlens.core.model import count_operators, load_model


def pipeline_of(screen):
    return parse_qs(urlsplit(screen.page.url).query).get("passes", ["default"])[0]


def test_passes_are_reordered_and_configured_and_the_command_does_the_same(
    visit, tmp_path, monkeypatch
):
    screen = visit(passes="fuse-activation,fuse-conv-bn")
    rows = screen.page.locator("[data-pass]")
    rows.nth(0).drag_to(rows.nth(1), source_position={"x": 200, "y": 10})
    screen.settle()
    assert pipeline_of(screen) == "fuse-conv-bn,fuse-activation"

    screen.press("fuse-conv-bn")
    screen.press("Options")
    screen.page.get_by_label("skip (one a line)").fill("bn7")
    screen.press("Apply")
    expect(screen.page.get_by_role("dialog")).to_contain_text("no node has that id")
    screen.page.get_by_label("skip (one a line)").fill("bn1")
    screen.press("Apply")
    expect(screen.page.get_by_role("dialog")).to_have_count(0)
    assert pipeline_of(screen) == "fuse-conv-bn{skip=bn1},fuse-activation"

    screen.press("Pipeline")
    command = screen.page.locator("code", has_text="passlens optimize").inner_text()
    monkeypatch.chdir(tmp_path)
    assert CliRunner().invoke(commands, shlex.split(command)[1:]).exit_code == 0
    left = count_operators(load_model(tmp_path / "optimized.onnx")).total()
    expect(screen.header).to_contain_text(f"21 → {left} operators")


def test_a_bad_pipeline_leaves_the_last_good_one(visit):
    screen = visit(passes="fuse-conv-bn")
    screen.press("Pipeline")
    screen.type("Pipeline string", "fuse-conv-nb")
    expect(screen.alerts).to_contain_text("Did you mean 'fuse-conv-bn'")
    expect(screen.header).to_contain_text("21 → 19 operators")


def test_idle_passes_can_be_hidden(visit):
    screen = visit(hide_idle=1)
    expect(screen.page.locator("[data-pass] input:checked")).to_have_count(5)


def test_a_wrong_rule_is_caught_and_its_first_rewrite_shown(visit):
    screen = visit(view="query")
    screen.type("Query", "Sigmoid(%x) => Tanh(%x)", "Control+Enter")
    screen.press("Add the rule as a pass")
    expect(screen.header).to_contain_text("outputs differ")
    expect(screen.page.locator('[data-pass="rewrite-rule"]')).to_contain_text("✕")
    screen.view("Graph")
    screen.press("Show the first wrong rewrite")
    expect(screen.cards(0, name="gate", change="removed")).to_have_count(1)


def test_a_fused_node_is_traced_to_its_originals(visit):
    screen = visit(passes="default,fuse-activation", view="graph")
    screen.click(screen.cards(kind="node").first.get_attribute("data-name"))
    expect(screen.inspector).to_contain_text(re.compile("Comes from .*bn1"))
    screen.inspector.get_by_role("button", name="bn1", exact=True).click()
    expect(screen.cards(name="bn1")).to_have_count(1)


def test_a_reload_restores_the_screen_and_a_mangled_link_gets_a_notice(visit):
    screen = visit(model="transformer")
    screen.toggle("fuse-layer-norm")
    screen.type("Max sequence", 64)
    screen.view("Graph")
    screen.find("softmax")
    summary = screen.header.inner_text()
    screen.page.reload()
    expect(screen.inspector).to_contain_text(re.compile("Softmax.*≤8×4×≤64×≤64", re.DOTALL))
    expect(screen.header).to_have_text(summary, use_inner_text=True)
    expect(screen.cards(name="softmax")).to_have_count(1)
    for link, notice in (({"max_batch": "x"}, "max_batch"), ({"passes": "gone"}, "no pass 'gone'")):
        stale = visit(**link)
        expect(stale.alerts).to_contain_text(notice)
        expect(stale.cards(name="conv1")).to_have_count(1)
