"""What no pass was asked to change survives, field by field of onnx.proto."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from passlens import core
from passlens.core.model import load_bytes, to_proto
from support import assert_same_outputs, ort_run, parse_proto, signed

# Ways to store the same values, or types that a model cannot yet be opened with.
NOT_COMPARED = {
    *(f"TensorProto.{kind}_data" for kind in ("float", "int32", "int64", "double", "uint64")),
    *("TensorProto.external_data", "TensorProto.data_location", "TensorProto.segment"),
    *("AttributeProto.sparse_tensors", "TypeProto.map_type"),
}


def sparse(name, size):
    values = numpy_helper.from_array(np.float32([1, 2]), name)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64([0, 2])), [size])


def annotate(graph, tensor, scale):
    note = graph.quantization_annotation.add(tensor_name=tensor)
    note.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value=scale)


def train(proto, text, **updates):
    step = proto.training_info.add(algorithm=onnx.parser.parse_graph(text))
    for key, value in updates.items():
        step.update_binding.add(key=key, value=value)
    return step


def full_model():
    """Every field is set, and `default` has nothing to do but remove the Identity."""
    proto = parse_proto(
        """<ir_version: 11, opset_import: ["": 18, "acme": 2, "f": 1, "unused": 3],
            producer_name: "me", producer_version: "2", domain: "org.me", model_version: 7>
        g (float[N,3] x, seq(float[2]) s, optional(float[2]) o, sparse_tensor(float[4]) p)
            => (float[N,3] y, float[2] z) <float[N,3] h> {
            [call] h = f.Leak:wide<gain = 2.0>(x)
            [shift] a = Add(h, w)
            [alias] b = Identity(a)
            [scale] y = Mul(b, thin)
            [constant] c = Constant<value_int = 0>()
            [twist] z = acme.Twist(s, o, p, handle, wide, words, c)
        }
        <domain: "f", overload: "wide", opset_import: ["": 18]>
        Leak <gain, slope: float = 0.5> (u) => (v) <float[N,3] t> {
            [inner] t = LeakyRelu<alpha: float = @slope>(u)
            [outer] v = Elu<alpha: float = @gain>(t)
        }
        <domain: "f", opset_import: ["": 18]>
        Decay (u) => (v) { [halve] v = Softsign(u) }""",
        w=signed(3),
        words=np.array(["a"], object),
        scale=np.float32(0.5),
        rate=np.float32(0.1),
    )
    graph, twist = proto.graph, proto.graph.node[-1]
    opaque = graph.input.add(name="handle").type.opaque_type
    opaque.domain, opaque.name = "acme", "Handle"
    graph.sparse_initializer.extend([sparse("thin", 3), sparse("wide", 5000)])
    graph.node[4].attribute[0].CopyFrom(helper.make_attribute("sparse_value", sparse("", 4)))
    body = onnx.parser.parse_graph("body (float[2] i) => (float[2] j) { [flip] j = Neg(i) }")
    other = onnx.parser.parse_graph("other (float[2] k) => (float[2] l) { [flop] l = Neg(k) }")
    tensor, kind = numpy_helper.from_array(signed(2), "t"), graph.input[1].type
    values = [1.5, 2, "s", tensor, body, kind, [1.5], [2], ["s"], [tensor], [other], [kind]]
    twist.attribute.extend(helper.make_attribute(f"a{i}", v, "doc") for i, v in enumerate(values))
    graph.input[0].type.denotation = "IMAGE"
    graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    graph.output[0].type.denotation = "TENSOR"
    graph.output[0].type.tensor_type.shape.dim[1].denotation = "DATA_FEATURE"
    annotate(graph, "h", "scale")
    step = train(proto, "step () => (float[3] n) { d = f.Decay(w) n = Mul(d, rate) }", w="n")
    start = "start () => (float[3] r) { r = RandomNormal<shape = [3]>() }"
    step.initialization.CopyFrom(onnx.parser.parse_graph(start))
    step.initialization_binding.add(key="w", value="r")
    proto.configuration.add(name="pair", num_devices=2, device=["a", "b"])
    placed = graph.node[1].device_configurations.add(configuration_id="pair", pipeline_stage=1)
    spec = placed.sharding_spec.add(tensor_name="h", device=[0, -1])
    spec.index_to_device_group_map.add(key=-1, value=[0, 1])
    spec.sharded_dim.add(axis=0).simple_sharding.add(dim_param="N", num_shards=2)
    spec.sharded_dim.add(axis=1).simple_sharding.add(dim_value=3, num_shards=1)
    function = proto.functions[0]
    parts = [proto, graph, twist, graph.initializer[0], function, function.value_info[0]]
    for part in (*parts, graph.input[0], graph.output[0], graph.value_info[0]):
        part.doc_string = "about"
        part.metadata_props.add(key="k", value="v")
    return proto


def fields_of(message, path=""):
    """Each value with its path. A named thing goes by its name, since order is not kept."""
    for field, value in message.ListFields():
        for index, item in enumerate(value if field.is_repeated else [value]):
            here = f"{path}/{field.name}[{getattr(item, 'name', '') or index}]"
            if field.message_type is not None:
                yield from fields_of(item, here)
            elif item != "":
                yield here, item


def unset_fields(message, seen, known):
    known.update(f"{message.DESCRIPTOR.name}.{field.name}" for field in message.DESCRIPTOR.fields)
    for field, value in message.ListFields():
        seen.add(f"{message.DESCRIPTOR.name}.{field.name}")
        for item in (value if field.is_repeated else [value]) if field.message_type else ():
            unset_fields(item, seen, known)
    return known - seen


def optimised(proto, passes="default"):
    result = core.optimize(load_bytes(proto.SerializeToString()), passes, verify=False)
    assert result.errors == []
    return to_proto(result.model)


def test_the_full_model_sets_every_field():
    assert unset_fields(full_model(), set(), set()) == NOT_COMPARED


@pytest.mark.parametrize("suffix", [".onnx", ".json", ".textproto"])
@pytest.mark.parametrize("passes", ["none", "default"])
def test_every_field_survives(passes, suffix, tmp_path):
    proto, path = full_model(), tmp_path / f"out{suffix}"
    result = core.optimize(load_bytes(proto.SerializeToString()), passes, verify=False)
    core.save_model(result.model, path)
    if passes == "default":
        proto.graph.node[3].input[0] = "a"
        del proto.graph.node[2]
    saved = onnx.load(path)
    assert set(fields_of(proto)) - set(fields_of(saved)) == set()
    assert {path for path, _ in set(fields_of(saved)) - set(fields_of(proto))} == set()


@pytest.mark.parametrize("passes", ["none", "default"])
@pytest.mark.parametrize("version", [8, 9, 10])
def test_a_functions_value_info_stays_in_the_function(version, passes):
    proto = parse_proto(
        f"""<ir_version: {version}, opset_import: ["": 17, "f": 1]>
        g (float[2] x) => (float[2] y) {{ y = f.F(x) }}
        <domain: "f", opset_import: ["": 17]>
        F (u) => (v) <float[2] t> {{ t = Sin(u) v = Cos(t) }}"""
    )
    saved = optimised(proto, passes)
    assert (saved.ir_version, list(saved.graph.value_info)) == (version, [])
    assert list(saved.functions[0].value_info) == list(proto.functions[0].value_info)


@pytest.mark.parametrize("version", range(3, onnx.IR_VERSION + 1))
def test_the_ir_version_stays(version):
    text = "g (float[2] x) => (float[2] y) { k = Constant<value = float[2] {1, 2}>() n = Neg(k) "
    saved = optimised(parse_proto(text + "y = Mul(x, n) }", 8, version))
    onnx.checker.check_model(saved)
    assert (saved.ir_version, len(saved.graph.node)) == (version, 1)


def layers():
    return parse_proto(
        """g (float[N,8] x) => (float[N,8] y) {
            t = Transpose(w) m = MatMul(x, t) h = Add(m, b) a = Identity(h) r = Relu(a)
            y = MatMul(r, twin)
        }""",
        w=signed(8, 8),
        twin=signed(8, 8),
        b=signed(8),
        rate=np.float32(0.1),
    )


@pytest.mark.parametrize("passes", ["default", "default,convert-fp16", "quantize", "partition"])
def test_a_model_can_still_be_trained(passes):
    proto = layers()
    train(
        proto,
        "step () => (float[8,8] n) { s = ReduceSum(m) d = Mul(s, rate) n = Sub(w, d) }",
        w="n",
    )
    result = core.optimize(load_bytes(proto.SerializeToString()), passes, bounds=core.Bounds(4))
    assert (result.errors, result.check.verdict in ("match", "lossy")) == ([], True)
    saved = to_proto(result.model)
    assert list(saved.training_info) == list(proto.training_info)
    assert [v.name for v in (*saved.graph.input, *saved.graph.output)] == ["x", "y"]

    def after_an_update(model):
        (weight,) = (tensor for tensor in model.graph.initializer if tensor.name == "w")
        weight.CopyFrom(numpy_helper.from_array(signed(8, 8, seed=1), "w"))
        model.graph.node.extend(model.training_info[0].algorithm.node)
        model.graph.output.extend(model.training_info[0].algorithm.output)
        model.ClearField("training_info")
        return ort_run(model, {"x": signed(2, 8)})

    if passes != "quantize":  # whose ranges are those of the old weights
        assert_same_outputs(after_an_update(saved), after_an_update(proto), 1e-2)


@pytest.mark.parametrize("passes", ["extract{outputs=h}", "upgrade-opset{to=23}"])
def test_a_pass_that_outdates_training_info_drops_it_with_a_warning(passes):
    train(proto := layers(), "step () => (float[8,8] n) { n = Neg(twin) }", twin="n")
    result = core.optimize(load_bytes(proto.SerializeToString()), f"{passes},default")
    (warning,) = [remark.sentence for remark in result.remarks if remark.is_warning]
    assert "no training_info" in warning
    assert not to_proto(result.model).training_info


def test_a_counter_that_training_sets_is_not_folded():
    text = "g (int64[1] x) => (int64[1] y) { k = Add(count, count) y = Mul(x, k) }"
    proto = parse_proto(text, count=np.int64([3]))
    train(proto, "step () => (int64[1] n) { n = Neg(count) }", count="n")
    assert [node.op_type for node in optimised(proto).graph.node] == ["Add", "Mul"]


@pytest.mark.parametrize("tensor", ["x", "w", "twin", "m", "a", "y"])
@pytest.mark.parametrize("passes", ["default", "set-input-types{N=2},partition"])
def test_an_annotated_tensor_keeps_its_scale(tensor, passes):
    annotate((proto := layers()).graph, tensor, "rate")
    saved = optimised(proto, passes)
    assert list(saved.graph.quantization_annotation) == list(proto.graph.quantization_annotation)
    assert proto.graph.initializer[-1] in saved.graph.initializer
    inputs = {"x": signed(2, 8)}
    assert_same_outputs(ort_run(saved, inputs), ort_run(proto, inputs))


def test_an_annotation_in_a_branch_keeps_its_scale():
    proto = parse_proto(
        """g (float[2] x, bool c) => (float[2] y) { y = If(c) <
            then_branch = a () => (float[2] t) <float inner = {2}> { i = Identity(x) t = Neg(i) },
            else_branch = b () => (float[2] e) { e = Abs(x) }> }""",
        outer=np.float32(3),
    )
    for attribute, names in zip(
        proto.graph.node[0].attribute, [("t", "inner"), ("e", "outer")], strict=True
    ):
        annotate(attribute.g, *names)
    graph = optimised(proto).graph
    then, otherwise = (attribute.g for attribute in graph.node[0].attribute)
    assert [t.name for t in (*then.initializer, *graph.initializer)] == ["inner", "outer"]
    assert len(then.quantization_annotation) == len(otherwise.quantization_annotation) == 1


def test_a_sparse_weight_that_a_pass_changed_is_saved_dense():
    proto = parse_proto("g (float[3] x) => (float[3] y) { y = Mul(x, w) }")
    proto.graph.sparse_initializer.append(sparse("w", 3))
    saved = optimised(proto, "convert-fp16")
    assert not saved.graph.sparse_initializer
    assert ort_run(saved, {"x": np.float32([1, 1, 1])})["y"].tolist() == [1, 0, 2]


def test_the_external_weights_of_training_info_come_along(tmp_path):
    step = train(proto := layers(), "step () => (float[8] n) { n = Add(b, moment) }", b="n")
    step.algorithm.initializer.append(numpy_helper.from_array(signed(8), "moment"))
    moment = step.algorithm.initializer[0]
    (tmp_path / "moment.bin").write_bytes(moment.raw_data)
    onnx.external_data_helper.set_external_data(moment, "moment.bin")
    moment.ClearField("raw_data")
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    saved = to_proto(core.load_model(tmp_path / "m.onnx")).training_info[0].algorithm
    assert saved.initializer[0].raw_data == signed(8).tobytes()
