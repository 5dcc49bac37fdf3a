"""The operators of ai.onnx.ml but the trees, each against onnxruntime over its attributes."""

from itertools import product

import numpy as np
import pytest
from onnx import TensorProto

from passlens.core.runtime import NodeError
from support import signed
from support.ml_nodes import agrees, map_of, run_node, texts

STRING, INT64, FLOAT = TensorProto.STRING, TensorProto.INT64, TensorProto.FLOAT
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
KERNELS = ["LINEAR", "POLY", "RBF", "SIGMOID"]
X = signed(9, 3)
EVERY_TYPE = [X, X[0], X.astype(np.float64), (3 * X).astype(np.int64), (3 * X).astype(np.int32)]


def numbers(count, seed=1):
    return signed(count, seed=seed).tolist()


def labelled(classes):
    yield {"classlabels_ints": [7, 3, 5, 1][:classes]}
    yield {"classlabels_strings": list("dbca")[:classes]}


@pytest.mark.parametrize(("scores", "classes"), [(3, 3), (2, 2), (1, 2)])
def test_linear_classifier(scores, classes):
    weights = {"coefficients": numbers(3 * scores), "intercepts": numbers(scores), "outputs": 2}
    for transform, labels in product(TRANSFORMS, labelled(classes)):
        agrees("LinearClassifier", X, post_transform=transform, **weights, **labels)
    for x in EVERY_TYPE:
        agrees("LinearClassifier", x, multi_class=1, **weights, **labels)


@pytest.mark.parametrize("targets", [1, 2])
def test_linear_regressor(targets):
    weights = {"coefficients": numbers(3 * targets), "targets": targets}
    for transform in TRANSFORMS:
        agrees(
            "LinearRegressor", X, post_transform=transform, intercepts=numbers(targets), **weights
        )
    agrees("LinearRegressor", X[0], **weights)
    agrees(
        "LinearRegressor", X / 20, post_transform="PROBIT", intercepts=[0.5] * targets, **weights
    )


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("classes", [2, 3, 4])
def test_svm_classifier(kernel, classes):
    counts, pairs = [2, 1, 3, 2][:classes], classes * (classes - 1) // 2
    machine = {
        "kernel_type": kernel,
        "kernel_params": [0.4, 0.3, 3.0],
        "vectors_per_class": counts,
        "support_vectors": numbers(3 * sum(counts)),
        "coefficients": numbers((classes - 1) * sum(counts), 2),
        "rho": numbers(pairs, 3),
        "outputs": 2,
    }
    calibration = {"prob_a": numbers(pairs, 4), "prob_b": numbers(pairs, 5)}
    for labels, extra in zip(labelled(classes), ({}, calibration), strict=True):
        for transform in TRANSFORMS[:3]:
            agrees("SVMClassifier", X, post_transform=transform, **machine, **labels, **extra)
    agrees("SVMClassifier", X[0].astype(np.float64), **machine, **labels)


@pytest.mark.parametrize("classes", [2, 3])
def test_svm_classifier_without_support_vectors(classes):
    for change, labels in product((abs, float), labelled(classes)):
        coefficients = list(map(change, numbers(3 * classes)))
        agrees(
            "SVMClassifier",
            X,
            outputs=2,
            coefficients=coefficients,
            rho=[0.1] * classes,
            kernel_params=[0.0] * 3,
            **labels,
        )


def test_svm_regressor():
    shared = {"rho": [0.2], "kernel_params": [0.4, 0.3, 2.0]}
    vectors = {"n_supports": 4, "support_vectors": numbers(12), "coefficients": numbers(4)}
    for kernel, one_class in product(KERNELS, (0, 1)):
        agrees("SVMRegressor", X, kernel_type=kernel, one_class=one_class, **shared, **vectors)
    agrees("SVMRegressor", X, post_transform="LOGISTIC", **shared, **vectors)
    agrees("SVMRegressor", X[0], kernel_type="RBF", coefficients=numbers(3), **shared)


@pytest.mark.parametrize("x", EVERY_TYPE, ids=lambda x: f"{x.dtype}{x.shape}")
def test_preprocessing(x):
    agrees("Scaler", x, offset=numbers(3), scale=numbers(3, 2))
    agrees("Scaler", x, offset=[0.5], scale=[2.0])
    for norm in ("MAX", "L1", "L2", None):
        agrees("Normalizer", x, norm=norm)
        agrees("Normalizer", 0 * x, norm=norm)
    for indices in ([2], [[0, 2], [1, 0]], 1):
        agrees("ArrayFeatureExtractor", x, np.array(indices))
    agrees("FeatureVectorizer", x, x, x, inputdimensions=[3, 2, 5])


def test_binarizer_and_imputer():
    agrees("Binarizer", X)
    agrees("Binarizer", X.round(), threshold=1.0)
    gaps = np.where(X > 0.5, np.nan, X.round())
    agrees("Imputer", gaps, imputed_value_floats=numbers(3), replaced_value_float=np.nan)
    agrees("Imputer", gaps, imputed_value_floats=[9.0])
    agrees("Imputer", X.astype(np.int64), imputed_value_int64s=[4, 5, 6], replaced_value_int64=-1)


def test_extracting_from_strings_and_higher_ranks():
    agrees("ArrayFeatureExtractor", texts("a", "b", "c"), np.array([[2], [0]]))
    agrees("ArrayFeatureExtractor", signed(2, 3, 4), np.array([3, 3]))
    agrees("FeatureVectorizer", signed(2, 3, 4), inputdimensions=[10])


WORDS, WHOLE = texts(["b", "?"], ["", "a"]), np.array([[1, 9], [5, 0]])
SIDES = {
    "strings": (WORDS, ["a", "b", ""], {"default_string": "none"}),
    "int64s": (WHOLE, [5, 1, 2], {"default_int64": 8}),
    "floats": (np.float32([0.1, np.nan, 7, -0.0]), [0.0, 0.1, np.nan], {"default_float": 2.5}),
}


@pytest.mark.parametrize(("keys", "values"), list(product(SIDES, SIDES)))
def test_label_encoder(keys, values):
    lists = {f"keys_{keys}": SIDES[keys][1], f"values_{values}": SIDES[values][1]}
    x, default = SIDES[keys][0], SIDES[values][2]
    agrees("LabelEncoder", x, version=4, **lists, **default)
    # Before version 4 onnxruntime finds no NaN, against the specification.
    agrees("LabelEncoder", x[x == x], version=2, **lists, **default)
    agrees("LabelEncoder", x[x == x], version=2, **lists)


def test_label_encoder_with_tensors():
    shorts = {"values_tensor": np.int16([4, 5]), "default_tensor": np.int16([-7])}
    agrees("LabelEncoder", WORDS, version=4, keys_tensor=texts("a", "b"), **shorts)
    doubles = {"keys_tensor": np.array([0.1, 0.2]), "default_tensor": texts("none")}
    agrees(
        "LabelEncoder", np.array([0.2, 0.3]), version=4, values_tensor=texts("x", "y"), **doubles
    )


@pytest.mark.parametrize("x", [WORDS, WHOLE], ids=["strings", "integers"])
def test_encoders_that_go_both_ways(x):
    for defaults in ({}, {"default_int64": 4, "default_string": "none"}):
        agrees("LabelEncoder", x, version=1, classes_strings=["a", "b"], **defaults)
        agrees("CategoryMapper", x, cats_strings=["a", "b", "a"], cats_int64s=[1, 5, 1], **defaults)


def test_one_hot_encoder():
    agrees("OneHotEncoder", WORDS, cats_strings=["a", "b", "c"])
    agrees("OneHotEncoder", texts("b", "a"), cats_strings=["a", "b"], zeros=0)
    for x in (WHOLE, np.float32([1.7, 5, 3]), np.array([[-0.5]]), WHOLE[:0]):
        agrees("OneHotEncoder", x, cats_int64s=[5, 0, 1])


def test_zip_map():
    for x in (X, X[0]):
        agrees("ZipMap", x, classlabels_int64s=[7, 3, 5])
        agrees("ZipMap", x, classlabels_strings=["b", "a", "c"])


def test_dict_vectorizer():
    for entries in ({"b": 0.1, "c": 2.0}, {"a": -1.0}):
        agrees("DictVectorizer", map_of(STRING, FLOAT, entries), string_vocabulary=["c", "b", "a"])
    agrees("DictVectorizer", map_of(INT64, FLOAT, {4: 0.1, 9: 2.0}), int64_vocabulary=[1, 4, 4])


@pytest.mark.parametrize("cast_to", ["TO_FLOAT", "TO_INT64", "TO_STRING"])
def test_cast_map(cast_to):
    entries = map_of(INT64, FLOAT, {3: -1.75, 0: 0.1, 8: 2.0})
    agrees("CastMap", entries, cast_to=cast_to)
    agrees("CastMap", entries, cast_to=cast_to, map_form="SPARSE", max_map=5)


@pytest.mark.parametrize(
    ("op_type", "entries", "attributes", "expected"),
    [
        (
            "DictVectorizer",
            map_of(STRING, TensorProto.DOUBLE, {"a": 0.1}),
            {"string_vocabulary": ["a", "b"]},
            np.array([[0.1, 0]]),
        ),
        (
            "DictVectorizer",
            map_of(STRING, INT64, {}),
            {"string_vocabulary": ["a"]},
            np.array([[0]]),
        ),
        (
            "DictVectorizer",
            map_of(INT64, STRING, {4: "four"}),
            {"int64_vocabulary": [1, 4]},
            texts(["", "four"]),
        ),
        ("CastMap", map_of(INT64, STRING, {2: "4.5", 1: "-3"}), {}, np.float32([[-3, 4.5]])),
        ("CastMap", map_of(INT64, STRING, {2: "4.5"}), {"cast_to": "TO_INT64"}, np.array([[4]])),
    ],
)
def test_maps_that_onnxruntime_cannot_be_given_from_python(op_type, entries, attributes, expected):
    np.testing.assert_array_equal(
        run_node(op_type, entries, **attributes)["y0"], expected, strict=True
    )


def test_distances():
    for metric, dtype in product(("sqeuclidean", "euclidean"), (np.float32, np.float64)):
        a, b = signed(5, 3, dtype=dtype), signed(4, 3, dtype=dtype)
        agrees("CDist", a, b, domain="com.microsoft", metric=metric)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "message"),
    [
        ("Normalizer", [X], {"norm": "L3"}, "norm = 'L3' is not implemented"),
        ("CDist", [X, X], {"domain": "com.microsoft", "metric": "cosine"}, "metric = 'cosine'"),
        ("SVMRegressor", [X], {"kernel_type": "CHI2"}, "kernel_type = 'CHI2' is not implemented"),
        ("CastMap", [map_of(INT64, FLOAT, {})], {"cast_to": "TO_BOOL"}, "cast_to = 'TO_BOOL'"),
        ("LinearRegressor", [X], {"coefficients": [1.0, 2.0]}, "it takes 2 features, not 3"),
        ("ZipMap", [X], {"classlabels_int64s": [1, 2]}, "it takes 2 features, not 3"),
        ("OneHotEncoder", [WORDS], {"cats_strings": ["b"], "zeros": 0}, r"no category '\?'"),
        ("ArrayFeatureExtractor", [X, np.array([3])], {}, "there is no feature 3 among 3"),
        ("Scaler", [X], {"offset": [1.0, 2.0]}, "2 values as its offset for 3 features"),
        ("LabelEncoder", [WHOLE], {"keys_int64s": [1], "values_floats": [1.0, 2.0]}, "1 keys"),
    ],
)
def test_what_cannot_run_is_named(op_type, inputs, attributes, message):
    with pytest.raises(NodeError, match=f"Node 'node'.*{message}"):
        run_node(op_type, *inputs, **attributes)
