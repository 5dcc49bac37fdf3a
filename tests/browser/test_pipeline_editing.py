import random
import re
import shlex
from urllib.parse import parse_qs, urlsplit

from click.testing import CliRunner
from playwright.sync_api import expect

from passlens.app.cli.commands import commands
from passlens.core.model import load_model
from passlens.core.rewrite import Pipeline
from passlens.core.rewrite.counting import count_shown_operators
from passlens.core.rewrite.default import DEFAULT_PASSES


def pipeline_of(screen):
    return parse_qs(urlsplit(screen.page.url).query).get("passes", ["default"])[0]


def test_passes_are_reordered_and_configured_and_the_command_does_the_same(
    visit, tmp_path, monkeypatch
):
    screen = visit(passes="fuse-activation,fuse-conv-bn")
    screen.press("Run order")
    rows = screen.page.locator("[data-pass]")
    rows.nth(0).drag_to(rows.nth(1), source_position={"x": 200, "y": 10})
    screen.settle()
    assert pipeline_of(screen) == "fuse-conv-bn,fuse-activation"

    screen.press("fuse-conv-bn")
    screen.press("Options")
    screen.field("skip (one a line)").fill("bn7")
    screen.press("Apply")
    expect(screen.page.get_by_role("dialog")).to_contain_text("no node has that id")
    screen.field("skip (one a line)").fill("bn1")
    screen.press("Apply")
    expect(screen.page.get_by_role("dialog")).to_have_count(0)
    assert pipeline_of(screen) == "fuse-conv-bn{skip=bn1},fuse-activation"

    screen.press("Pipeline")
    command = screen.page.locator("code", has_text="passlens optimize").inner_text()
    monkeypatch.chdir(tmp_path)
    assert CliRunner().invoke(commands, shlex.split(command)[1:]).exit_code == 0
    left = count_shown_operators(load_model(tmp_path / "optimized.onnx")).total()
    expect(screen.header).to_contain_text(f"21 → {left} operators")


def test_a_bad_pipeline_leaves_the_last_good_one(visit):
    screen = visit(passes="fuse-conv-bn")
    screen.press("Pipeline")
    screen.type("Pipeline string", "fuse-conv-nb")
    expect(screen.alerts).to_contain_text("Did you mean 'fuse-conv-bn'")
    expect(screen.header).to_contain_text("21 → 19 operators")
    screen.page.reload()
    screen.press("Pipeline")
    expect(screen.field("Pipeline string")).to_have_value("fuse-conv-nb")
    screen.type("Pipeline string", "default")
    assert urlsplit(screen.page.url).query.count("mistyped") == 0


def test_twenty_fast_toggles_end_in_the_state_clicked(visit):
    screen = visit(model="transformer", off="extract{outputs=nowhere}", hide_idle=1)
    page, chance = screen.page, random.Random(0)
    page.set_viewport_size({"width": 1440, "height": 2400})
    for title in ("changed nothing", "Fuse operators", "Change inputs"):
        page.locator("summary", has_text=title).click()
    # Some shift the other entries, and one is refused.
    names = ["fold-constants", "fuse-gelu", "merge-clips", "upgrade-opset", "fuse-activation"]
    wanted = {name: name in DEFAULT_PASSES for name in names}
    boxes = {name: page.get_by_role("checkbox", name=name, exact=True) for name in names}
    spots = {name: box.bounding_box() for name, box in boxes.items()}
    refused = page.get_by_role("checkbox", name="extract").bounding_box()
    for number in range(20):
        name = chance.choice(names)
        page.mouse.click(spots[name]["x"] + 5, spots[name]["y"] + 5)
        wanted[name] = not wanted[name]
        if number == 10:
            page.mouse.click(refused["x"] + 5, refused["y"] + 5)
        page.wait_for_timeout(chance.choice([0, 30, 100]))
    page.mouse.move(700, 5)
    screen.settle()
    ran = [slot.name for slot, _, on in Pipeline.parse(pipeline_of(screen)).slots() if on]
    wanted["extract"] = False
    assert {name: ran.count(name) for name in wanted} == wanted
    for name, on in wanted.items():
        expect(page.locator(f'[data-pass="{name}"] input')).to_be_checked(checked=on)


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
