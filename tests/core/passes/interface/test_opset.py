import numpy as np
import onnx
import pytest

from passlens.core.inputs import generate_inputs
from passlens.core.model import all_nodes
from passlens.core.model.legacy import FIRST_MODERN
from passlens.core.passes.interface.opset_adapters import ADAPTERS, NEWEST
from passlens.core.rewrite import Pipeline, Stage, run_pipeline
from passlens.core.support.errors import PipelineError
from support import LIGHT_MODELS, assert_same_outputs, ort_run, parse, real_model_path, signed
from support.fusing import fused
from support.rewriting import rewrite

X = (2, 4, 5, 6)
WEIGHTS = {
    "c": np.abs(signed(4)),
    "pair": signed(2),
    "larger": np.float32([1, 1, 1.5, 2.5]),
    "smaller": np.float32([1, 1, 0.6, 0.6]),
    "mixed": np.float32([1, 1, 0.6, 1.7]),
    "none": np.float32([]),
    "sizes": np.array([2, 4, 7, 3]),
    "at": np.ones((1, 1, 1, 1), np.int64),
    "new": signed(1, 1, 1, 1),
    "boxes": np.float32([[0.5, 1, 4, 3.5]]),
    "images": np.array([1]),
    "grid": signed(2, 3, 3, 2),
}
CASES = [
    (7, "y = BatchNormalization<spatial=1>(x, c, c, c, c)"),
    (7, "y = Upsample<scales=[1.0,1.0,2.0,1.5]>(x)"),
    (9, 'y = Upsample<mode="linear">(x, larger)'),
    (9, "y = Slice<starts=[1], ends=[-1], axes=[2]>(x)"),
    (9, "y = Slice<starts=[0,1], ends=[1,9]>(x)"),
    (9, "y, i = TopK<k=2>(x)"),
    (7, "y, mask = Dropout<ratio=0.3>(x)"),
    (9, "y = Clip<max=0.5>(x)"),
    (9, "y = Pad<pads=[0,0,1,0,0,0,2,1], value=1.5>(x)"),
    (9, "y = Scatter<axis=2>(x, at, new)"),
    *((10, f"y = Resize(x, {scales})") for scales in ("larger", "smaller", "mixed")),
    (10, 'y = Resize<mode="linear">(x, mixed)'),
    (11, "y = Resize(x, none, none, sizes)"),
    (11, "t = Unsqueeze<axes=[-1]>(x) y = Squeeze<axes=[4]>(t)"),
    (11, "t = ReduceSum<axes=[1]>(x) u = ReduceMax(x) y = Add(t, u)"),
    (11, "y = ReduceL2<axes=[1,3]>(x)"),
    (11, "t, y = Split<axis=1, split=[1,3]>(x)"),
    (11, "t, y = Split<axis=3>(x)"),
    (11, "y = Softmax(x)"),
    (11, "y = LogSoftmax<axis=-2>(x)"),
    (11, "y = Hardmax<axis=3>(x)"),
    (11, "y = RoiAlign<output_height=2, output_width=2>(x, boxes, images)"),
    (9, "y = MeanVarianceNormalization(x)"),
    (17, "y = DFT(grid)"),
    (17, 'y = GridSample<mode="bicubic">(x, grid)'),
]


@pytest.mark.parametrize(("opset", "body"), CASES)
@pytest.mark.parametrize("to", [13, 21])
def test_each_adapter_keeps_the_meaning(opset, body, to):
    result = fused(f"upgrade-opset{{to={max(to, opset + 1)}}}", body, X, opset=opset, **WEIGHTS)
    assert result.after.opset_import[0].version == max(to, opset + 1)


def test_group_normalization_gets_a_scale_for_each_channel():
    text = """g (float[2,6,3] x) => (float[2,6,3] y) {
        y = GroupNormalization<num_groups=2>(x, pair, pair) }"""
    model, inputs = parse(text, 18, pair=signed(2)), {"x": signed(2, 6, 3)}
    final = run_pipeline(Stage(model), Pipeline.parse("upgrade-opset{to=21}")).final.model
    assert_same_outputs(ort_run(final, inputs), ort_run(model, inputs))


def test_every_change_of_form_in_onnx_has_an_adapter():
    """An attribute that goes or gets a new default, or an input that becomes required."""

    def form(schema):
        required = sum(formal.option.name == "Single" for formal in schema.inputs)
        return required, {name: str(a.default_value) for name, a in schema.attributes.items()}

    lacking = []
    for new in onnx.defs.get_all_schemas_with_history():
        version = new.since_version
        if (
            new.domain
            or not FIRST_MODERN < version <= NEWEST
            or not onnx.defs.has(new.name, version - 1)
        ):
            continue
        inputs, attributes = form(new)
        old_inputs, old_attributes = form(onnx.defs.get_schema(new.name, version - 1))
        changed = (
            inputs > old_inputs or new.deprecated or old_attributes.items() - attributes.items()
        )
        if changed and version not in ADAPTERS.get(new.name, {}):
            lacking.append((new.name, version))
    assert lacking == []


def test_subgraphs_and_functions_keep_their_ids():
    text = """<ir_version: 8, opset_import: ["": 11, "local": 1]>
        g (float[2,3] x, bool p) => (float[?,?] y) {
            [if] y = If(p) <
                then_branch = a () => (float[?,?] t) { [sum] t = ReduceSum<axes=[0]>(x) },
                else_branch = b () => (float[?,?] e) { [call] e = local.f(x) } > }
        <domain: "local", opset_import: ["": 11]>
        f (x) => (y) { [mean] y = ReduceMean<axes=[1]>(x) }"""
    result = rewrite("upgrade-opset", text)
    assert {"if", "sum", "call", "mean"} <= {node.name for node in all_nodes(result.model)}
    assert (result.run.log[0].altered, result.after.ir_version) == (("sum", "mean"), 11)
    for p in (True, False):
        result.assert_same_outputs(x=signed(2, 3), p=np.array(p))


def test_a_function_whose_attribute_must_become_an_input_is_inlined():
    body = "a = Add(x, x) c = Clip<max=1.0>(a) b = Add(c, x) y = Relu(b)"
    assert fused("fuse-activation,upgrade-opset", body, X, opset=9).ops == [
        "Add",
        "Clip",
        "AddRelu",
    ]


@pytest.mark.parametrize(
    ("to", "opset", "body", "message"),
    [
        (11, 13, "y = Relu(x)", "cannot go down"),
        (999, 13, "y = Relu(x)", "the newest is"),
        (6, 5, "y = Relu(x)", "the oldest is 7"),
        (13, 7, "[bn] y = BatchNormalization<spatial=0>(x, c, c, c, c)", "'bn'.*spatial=0"),
    ],
)
def test_what_cannot_be_done_is_an_error(to, opset, body, message):
    with pytest.raises(PipelineError, match=message):
        fused(f"upgrade-opset{{to={to}}}", body, X, opset=opset, **WEIGHTS)


def test_a_newer_model_is_left_alone_unless_an_opset_is_named():
    assert fused("upgrade-opset", "y = Relu(x)", X, opset=24).run.log == []


def test_unless_an_opset_is_named_the_result_runs_in_onnxruntime():
    result = fused("upgrade-opset", "y = RandomNormalLike<seed=1.0>(x)", X)
    assert result.after.opset_import[0].version == 21
    assert "cannot run RandomNormalLike" in result.remarks


@pytest.mark.parametrize("path", LIGHT_MODELS[:3], ids=lambda path: path.stem)
def test_old_networks_pass_the_checker_at_the_newest_opset(path):
    result = rewrite(f"upgrade-opset{{to={NEWEST}}}", onnx.load(path))
    assert result.after.opset_import[0].version == NEWEST


@pytest.mark.real_models
@pytest.mark.parametrize("name", ["minilm", "minilm_int8", "ocr_cls", "ocr_det", "silero_vad"])
def test_real_models(name):
    result = rewrite("upgrade-opset", onnx.load(real_model_path(name)))
    result.assert_same_outputs(**generate_inputs(result.run.original.model))
