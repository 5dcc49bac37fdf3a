"""Recommender

A click model: a bag of liked items in the Loop that PyTorch exports, a bag of viewed items in a
pruned table, two one-hot categories, and a quantized layer for the dense features. Switch on
raise-embedding-bag, split-sparse-lengths-sum, fuse-cast-one-hot and freeze-quant-params.
"""

import numpy as np
import onnx
from numpy.typing import ArrayLike

from passlens.core.passes.recommender.definitions import definition
from passlens.core.quantization.operators import int8_fc, int8_quantize

from . import Weights, assemble

OPSET = 17
GRAPH = f"""
<ir_version: 8, opset_import: ["": {OPSET}, "passlens": 1], producer_name: "passlens">
recommender (
    float[batch, 13] dense, float[batch, 2] categories,
    int64[all_liked] liked, int64[batch] liked_offsets,
    int64[all_viewed] viewed, int64[batch] viewed_lengths
) => (float[batch, 1] click) {{
    [quantize] dense_bytes = passlens.Int8Quantize(dense, dense_params)
    [bottom] bottom_bytes = passlens.Int8FC<x_scale=0.03125, x_zero_point=128, w_scale=0.00390625>(
        dense_bytes, bottom_weight, bottom_bias, bottom_params
    )
    [dequantize] dense_features = DequantizeLinear(bottom_bytes, bottom_scale, bottom_zero_point)

    [to_int] category_ids = Cast<to=7>(categories)
    [one_hot] codes = passlens.BatchOneHot(category_ids, category_counts, category_values)
    [to_float] category_features = Cast<to=1>(codes)

    [liked_count] count = Shape(liked)
    [fence] begins = Concat<axis=0>(liked_offsets, count)
    [next_offsets] ends = Slice(begins, second, last)
    [bag_count] bags = Size(ends)
    [liked_bag] liked_features = Loop(bags, yes) <
        body = one_bag (int64 bag, bool go) => (bool go_on, float[8] sum) {{
            [bag_begin] begin = Gather(begins, bag)
            [bag_end] end = Gather(ends, bag)
            [begin_list] from = Unsqueeze(begin, first)
            [end_list] to = Unsqueeze(end, first)
            [bag_items] items = Slice(liked, from, to, first)
            [bag_rows] rows = Gather(item_table, items)
            [bag_sum] sum = ReduceSum<keepdims=0>(rows, first)
            [keep_going] go_on = Identity(go)
        }}
    >

    [viewed_bag] viewed_features = passlens.SparseLengthsSumSparse(
        pruned_table, viewed, viewed_lengths, mapping
    )

    [join] features = Concat<axis=1>(
        dense_features, category_features, liked_features, viewed_features
    )
    [top1] hidden = Gemm<transB=1>(features, top1_weight, top1_bias)
    [relu] active = Relu(hidden)
    [top2] logit = Gemm<transB=1>(active, top2_weight, top2_bias)
    [sigmoid] click = Sigmoid(logit)
}}
"""
ITEMS = 200


def build() -> onnx.ModelProto:
    weights = Weights(seed=5)
    is_kept = np.arange(ITEMS) % 4 != 1
    initializers: dict[str, ArrayLike] = {
        "dense_params": np.array([0.03125, 128], np.float32),
        "bottom_weight": np.clip(weights.normal(8, 13, scale=48), -127, 127).astype(np.int8),
        "bottom_bias": weights.normal(8, scale=500).astype(np.int32),
        # With a zero point of 0, negative results saturate: a Relu for free.
        "bottom_params": np.array([0.015625, 0], np.float32),
        "bottom_scale": np.float32(0.015625),
        "bottom_zero_point": np.uint8(0),
        "category_counts": np.array([2, 3], np.int64),
        "category_values": np.array([2, 4, 1, 3, 5], np.int64),
        "first": np.array([0], np.int64),
        "second": np.array([1], np.int64),
        "last": np.array([2**63 - 1], np.int64),
        "yes": np.True_,
        "item_table": weights.normal(ITEMS, 8, scale=0.3),
        "pruned_table": weights.normal(int(is_kept.sum()), 8, scale=0.3),
        "mapping": np.where(is_kept, is_kept.cumsum() - 1, -1).astype(np.int32),
        "top1_weight": weights.normal(16, 29, scale=0.3),
        "top1_bias": weights.normal(16),
        "top2_weight": weights.normal(1, 16, scale=0.3),
        "top2_bias": weights.normal(1),
    }
    model = assemble(GRAPH, initializers)
    sums = ("SparseLengthsSum", "SparseLengthsSumSparseLookup", "SparseLengthsSumSparse")
    model.functions.extend([int8_quantize(OPSET), int8_fc(OPSET)])
    model.functions.extend(definition(name, OPSET) for name in ("BatchOneHot", *sums))
    return model
