"""Every bundled lesson, done as a student would do it on a laptop.

Each has a script here, named after it. A `step` names its "try" and gives a wrong and the right
answer, which are worked out apart from Passlens. The lines after it do the try, and check it.
"""

import re

import pytest
from playwright.sync_api import expect

from passlens.core import run_model
from passlens.core.lessons.parsing import bundled_lessons
from passlens.core.model import load_text
from support.browser import chromium_path
from support.student import Student

LESSONS = bundled_lessons()
SCRIPTS = {}
SNR, WEIGHTS = r"SNR ([\d.]+) dB", r"→ ([\d.]+) KiB"


def script(function):
    SCRIPTS[function.__name__.replace("_", "-")] = function


@pytest.fixture(scope="session")
def student(browser, address):
    """In a browser of its own, since this tab lives long enough for optimised scripts to pay."""
    with browser.browser_type.launch(
        executable_path=chromium_path(), args=["--disable-gpu"]
    ) as own:
        yield Student(own, address)


@pytest.mark.parametrize("name", sorted(LESSONS))
def test_a_lesson_does_as_it_says(student, name):
    student.do(name, LESSONS[name], SCRIPTS[name])


@script
def constant_folding(s):
    s.step("Look at the Gemm", wrong="flatten", right="temper", shows="removed Div")
    s.scroll_to("fc")
    s.sees("B 10×16")
    s.step("Press Next")
    s.next_rewrite()
    s.sees("The target of key_split_reshape is now")
    s.step("Press Edit the text", wrong="262144", right="1,048,576", shows="1024.0 KiB")
    s.press("Edit the text", s.page)
    s.change("Model text", "512", "8")
    s.sees("2 → 1 operator", "removed ConstantOfShape")


@script
def conv_bn(s):
    s.step("Work out k")
    s.sees("scale = [6]", "input_var = [4]", "input_mean = [5]", "B = [0.5]")
    s.step("Press Edit the text", wrong="11.5", right="−11,5", shows="[-11.5]")
    s.press("Edit the text", s.page)
    s.change("Model text", "variance = {4}", "variance = {9}")
    s.sees("1×1×1×1 = 4")
    s.step("Find the Add", wrong="bn1", right="bn3", shows="Kept bn3")
    s.click("skip")
    s.reads("n3", "c3")


@script
def activation_fusion(s):
    s.step("Press Next", wrong="They fall", right="They stay the same", shows="FLOPs 18 M")
    s.next_rewrite()
    s.next_rewrite()
    s.sees("Rewrite 3 of 3", "added AddRelu")
    s.step("Press Main graph")
    s.press("Main graph")
    s.sees("MaxPool")
    s.click(s.cards(kind="node").first.get_attribute("data-name"))
    s.reads("Comes from", "conv1", "bn1", "relu1")
    s.step("Under Pipeline")
    s.type_pipeline("fuse-conv-bn,fuse-activation")
    s.sees("21 → 16 operators")
    s.type_pipeline("fuse-activation,fuse-conv-bn")
    s.sees("21 → 18 operators")


@script
def bound_shapes(s):
    s.step("In the inspector", wrong="8x4x128", right="8x4x128x128", shows="≤8×4×≤128×≤128")
    s.press("seq", s.inspector.locator("dt:text-is('axis 2') + dd"))
    lit = "[...passlensViewer.panes[0].marks.highlighted].map((card) => card.name)"
    s.until(lambda: s.page.evaluate(lit), lambda names: "query_transpose" in names)
    s.reads("axis 2 seq", "from tokens")
    s.step("Set Max batch")
    s.type("Max batch", 16)
    s.sees("Peak memory 8.5 MiB")
    s.step("Open Memory against size", wrong="8.6", right="17", shows="16.5 MiB")
    s.pick("Memory against size")
    s.page.get_by_test_id("stVegaLiteChart").first.wait_for()
    s.type("Max sequence", 1024)
    s.sees("The model needs seq ≤ 512, but the bounds allow 1024")


@script
def types_from_examples(s):
    s.step("Which of the Slice's inputs")
    s.sees("starts first_axis int64 = [0]", "ends token_count int64 1")
    s.step("Read the labels", wrong="[16, 32]", right="[1, 16, 32]", shows="1×16×32")
    s.sees("≤8×≤128×32 → 1×16×32", without=["→ ≤"])
    s.step("Under Pipeline")
    s.type_pipeline("set-input-types{batch=1},default")
    s.sees("68 → 34 operators", "Slice positions", without=["removed Slice"])
    s.step("Then type")
    s.press("Run")
    s.reads("tokens int64 2×7")
    with s.page.expect_download() as download:
        s.press("Inputs", s.page.get_by_test_id("stDownloadButton"))
    s.press("Inputs", s.page.locator(".st-key-view_bar"))
    file = {"name": "inputs.npz", "mimeType": "", "buffer": download.value.path().read_bytes()}
    s.upload(file, label="Your own inputs")
    s.page.keyboard.press("Escape")
    s.type_pipeline("set-input-types{complete=true}")
    s.sees("tokens int64 2×7", without=["≤8×≤128"])


@script
def graph_queries(s):
    s.step("Wrap the query")
    s.type("Query", "Relu(BatchNormalization(Conv(*), *))", "Control+Enter")
    s.sees("2 matches")
    s.step("Swap the two inputs")
    s.change("Query", "BatchNormalization(%c, *), %c", "%c, BatchNormalization(%c, *)")
    s.sees("0 matches")
    s.step("Shift-click", wrong="3", right="4 Matches", shows="4 matches")
    s.click("conv1")
    s.reads("conv1_weight", "kernel")
    s.page.keyboard.down("Shift")
    s.click("bn1")
    s.page.keyboard.up("Shift")
    s.reads("2 nodes")
    s.press("query", s.inspector)
    s.sees("Match 1 of", "conv1, bn1")


@script
def subgraph_edges(s):
    s.step("Find the other dashed edge", wrong="Remove it", right="Keep it", shows="No pass did")
    s.click("choose", clicks=2)
    s.sees("features from the outer graph")
    s.step("Click the Transpose")
    s.click("turn")
    s.reads("step_weight")
    s.step("Tick default")
    s.sees("Identity alias")
    s.page.get_by_role("checkbox", name="default", exact=True).click()
    s.sees("17 → 13 operators", "Tanh squash", "Loop refine", without=["Identity"])
    s.click("refine", clicks=2)
    s.sees("start from the outer graph", without=["context"])


@script
def observers(s):
    s.step("Press Next")
    s.next_rewrite()
    s.sees("Rewrite 2 of 14", "added WeightObserver")
    s.step("Click the MaxPool", wrong="Both", right="Neither", shows="only relu1 reads it")
    s.click("pool")
    s.reads("No observer for 'p1'")
    s.step("Press Keep the worst in float three times")
    ratios, size = [s.figure(SNR)], s.figure(WEIGHTS)
    for _ in range(3):
        s.press("Keep the worst in float", s.inspector)
        ratios.append(s.figure(SNR, other_than=ratios[-1]))
    assert ratios == sorted(ratios) and s.figure(WEIGHTS) > size


@script
def trivial_fake_quant(s):
    s.step("Compare the scale")
    assert s.sees("conv1_in_quantize").count("y_scale = 0.03 y_zero_point = 128") == 2
    s.step("Press Next", wrong="9", right="11", shows="15 → 11 operators")
    s.next_rewrite()
    s.sees("Rewrite 2 of 2")
    s.scroll_to("features_dequantize")
    s.sees("x_scale = 0.02", "x_scale = 0.05")
    s.step("Round `0.031`")
    s.sees("y_scale = 0.02", "y_scale = 0.05")
    steps = [(round(round(x / 0.02) * 0.02 / 0.05), round(x / 0.05)) for x in (0.031, 0.029)]
    assert steps == [(1, 1), (0, 1)]  # with the first rounding, and without


@script
def fake_fp16(s):
    s.step("Press Run")
    s.press("Run")
    s.sees("y float32 1, 2048")
    s.pick("Before")
    s.sees(without=["Cast"])
    s.press("Run")
    s.sees("y float32 1, 2050")
    s.step("Switch the colours", wrong="dense2", right="square", shows="4.3 dB")
    s.pick("Accumulated")
    s.sees("ReduceMean mean 5.0 dB")
    s.step("Choose fp16")
    s.pick("fp16")
    s.sees("6.8 KiB → 3.4 KiB")


@script
def backend_cutting(s):
    s.step("Click a grey node")
    s.click("pool")
    s.sees("MaxPool is not in the list of ops")
    s.step("Under Options")
    s.press("Options")
    s.change("Supported operators", "Relu", "Relu, MaxPool, BatchNormalization, Add", "Enter")
    s.sees("1 group", "9 of 15 operators")
    s.step("Press Run", wrong="1", right="2", shows="Group_2")
    s.press("Run")
    s.sees("The outputs match NumPy's")
    s.press("Options")
    s.type("Blocklist", "")
    s.sees("1 group", "15 of 15 operators")


@script
def sparse_lookups(s):
    s.step("Double-click the removed Loop")
    s.click("liked_bag", clicks=2)
    s.scroll_to("bag_sum")
    s.sees("removed Gather bag_rows", "removed ReduceSum")
    s.step("Indices `[0,1,2,3,1]`, lengths `[3,2]`, mapping `[0,-1,1,2]`")
    s.sees("added SparseLengthsSumSparseLookup")
    lookup = """g () => (int64[?] rows, int64[?] lengths)
        <int64[5] i = {0,1,2,3,1}, int64[2] l = {3,2}, int64[4] m = {0,-1,1,2}>
        { rows, lengths = passlens.SparseLengthsSumSparseLookup(i, l, m) }"""
    assert list(run_model(load_text(lookup), {})["lengths"]) == [2, 1]
    s.step("Predict the bound", wrong="1000", right="(20,000)", shows="20000")
    s.type("Max batch", 10)
    s.type("Max sequence", 50)
    s.reads("all_liked ≤ 500")


@script
def wrong_optimisation(s):
    s.step("Press Options")
    s.press("Options", s.inspector)
    s.change("rule", "Max(%x, 0)", "Abs(%x)")
    s.sees("outputs differ")
    s.step("Press Show the first wrong", wrong="root1", right="root2", shows="at 'root2'")
    s.press("Show the first wrong rewrite")
    s.sees("Rewrite 2 of 2")
    s.press("Options", s.inspector)
    s.change("rule", "=> %x", "=> Abs(%x)")
    s.sees("outputs match", "added Abs")
    s.step("Lower the cap", wrong="outputs differ", right="outputs match", shows="outputs match")
    s.press("Options", s.inspector)
    s.change("rule", "1000", "1")
    s.sees("outputs differ")


@script
def key_value_cache(s):
    s.step("Search the graph", wrong="1×2×100×8", right="1×2×101×8", shows="1×2×≤101×8")
    s.find("present_0_value")
    s.reads("present_0_value", "1×2×≤101×8")
    s.step("Set Max sequence", wrong="192", right="384 bytes", shows="384 B")
    s.reads("One token at 128 144.4 KiB")
    s.type("Max sequence", 256)
    s.reads("One token at 256 288.9 KiB")
    s.step("Set Max sequence")
    s.type("Max sequence", 256)
    s.reads("36.9 M FLOPs", "144 k FLOPs")


@script
def four_bit_weights(s):
    s.step("Click the MatMulNBits", wrong="8 KiB", right="1 KB", shows="64×1×16")
    s.click(
        s.cards(1, change="added").filter(has_text="MatMulNBits").last.get_attribute("data-name")
    )
    s.reads("block_size 32", "float32 64×1")
    s.step("Under Pipeline", wrong="9.6 KiB", right="12.4 KiB", shows="12.4 KiB")
    ratio = s.figure(SNR)
    s.type_pipeline("quantize-weights{block=16}")
    assert s.figure(WEIGHTS, other_than=12.4) > 12.4 and s.figure(SNR, other_than=ratio) > ratio
    s.step("Choose fp16", wrong="31", right=f"{ratio + 24} dB", shows="21.9 KiB")
    ratio = s.figure(SNR, other_than=ratio)
    s.pick("fp16")
    assert 38 < s.figure(WEIGHTS, other_than=21.9) < 40 and s.figure(SNR, other_than=ratio) > ratio


@script
def fewer_operators(s):
    s.step("Open the Graph view", wrong="16.7 M", right="33.2 M", shows="33.2 M")
    s.view("Graph")
    s.page.locator(".st-key-colour").get_by_role("combobox").click()
    s.page.get_by_role("option", name="FLOPs").click()
    s.scroll_to("scores")
    s.sees("MatMul scores 8.39 M")
    s.step("Read the weights", wrong="They fall", right="They rise", shows="4.1 k")
    s.sees("128 B → 1.0 KiB")
    s.step("Press Time")
    s.press("Time", s.header)
    s.press(re.compile("faster|slower|same"), s.header)
    s.sees("Medians of")  # what they are is up to the machine


@script
def memory_planning(s):
    s.step("Search the graph", wrong="32", right="56 KiB", shows="56.0 KiB")
    s.find("mix_b")
    expect(s.page.locator(".box.lit")).to_have_text("out_b")
    stripe = s.page.locator(".band").bounding_box()
    middle, boxes = stripe["x"] + stripe["width"] / 2, s.page.locator(".box").all()
    places = {box.inner_text(): box.bounding_box() for box in boxes}
    crossed = {name for name, at in places.items() if 0 < middle - at["x"] < at["width"]}
    assert crossed == {"b", "weights_b", "out_a", "out_b"}
    s.reads("mix_b")
    s.step("Click the box")
    s.page.locator('.box[data-tensor="weights_b"]').click()
    s.sees("from soft_b to mix_b", "Shared with scores_a")
    s.step("Press Before", wrong="56", right="40", shows="40.0 KiB")
    s.sees("outputs match exactly")
    widths = []
    for side, peak in (("Before", "56.0 KiB"), ("After", "40.0 KiB")):
        s.pick(side)
        s.sees(f"Peak memory {peak}")
        expect(s.page.locator(".totals")).to_contain_text(f"Arena {peak}")
        widths.append(s.page.locator('.box[data-tensor="scores_b"]').bounding_box()["width"])
    assert widths[0] > widths[1]


@script
def roofline(s):
    s.step("Search the graph", wrong="1/4", right="1/8", shows="0.125")
    s.find("conv2")
    s.sees("Bound by compute")
    s.step("Set Memory GB/s", wrong="1024", right="768", shows="768.0 KiB")
    s.sees("outputs match exactly")
    s.type("Memory GB/s", 100)
    s.sees("13 µs → 8 µs")
    s.step("Press Prompt", wrong="It falls", right="It stays the same", shows="5,000 GFLOP/s")
    s.pick("Prompt")
    s.sees("for a prompt of 128", "Modelled time 209 µs")
