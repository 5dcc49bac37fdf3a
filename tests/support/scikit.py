"""Small scikit-learn models, fitted on seeded data and exported by skl2onnx."""

import functools
import warnings
from typing import Any, NamedTuple

import numpy as np
import onnx
import pandas as pd
from skl2onnx import to_onnx
from skl2onnx.common import data_types as types
from sklearn import (
    calibration,
    cluster,
    compose,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_extraction,
    feature_selection,
    gaussian_process,
    impute,
    linear_model,
    mixture,
    multiclass,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.feature_extraction import text
from sklearn.pipeline import make_pipeline

_RNG = np.random.default_rng(0)
X = _RNG.standard_normal((60, 4)).astype(np.float32)
AMOUNT = X @ np.float32([1, -2, 0.5, 0]) + 0.3 * _RNG.standard_normal(60).astype(np.float32)
TWO = (AMOUNT > 0).astype(np.int64)
THREE = np.digitize(AMOUNT, [-1, 1])
NAMED = np.array(["low", "middle", "high"])[THREE]
GAPS = np.where(_RNG.random(X.shape) < 0.2, np.nan, X)
COUNTS = _RNG.integers(0, 4, X.shape)
COLOURS = _RNG.choice(["red", "green", "blue"], (60, 2)).astype(object)
TABLE = pd.DataFrame({"age": GAPS[:, 0], "fare": X[:, 1], "port": COLOURS[:, 0]})
TABLE["deck"] = COUNTS[:, 0]
_WORDS = ["the", "graph", "Pass", "folds", "a", "weight", "runs", "fast", "slow", "node", "x2"]
TEXTS = np.array([" ".join(_RNG.choice(_WORDS, 7)) + "." for _ in X], object)
RECORDS = [
    {"width": float(a), "height": float(b), f"tag{n}": 1.0}
    for (a, b), n in zip(X[:, :2], THREE, strict=True)
]


class Case(NamedTuple):
    estimator: Any
    target: Any = None
    data: Any = X
    options: dict | None = None  # for the last step


class Export(NamedTuple):
    proto: onnx.ModelProto
    inputs: dict


def _columns(encoder):
    numbers = make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    return compose.ColumnTransformer(
        [("numbers", numbers, ["age", "fare"]), ("kinds", encoder, ["port", "deck"])]
    )


def _logistic(*steps):
    return make_pipeline(*steps, linear_model.LogisticRegression())


_PLAIN = {"zipmap": False}
_FEW = {"n_estimators": 5}
_ONE_HOT = functools.partial(preprocessing.OneHotEncoder, sparse_output=False)
CASES = {
    "logistic": Case(linear_model.LogisticRegression(), NAMED),
    "logistic_binary": Case(linear_model.LogisticRegression(), TWO, options=_PLAIN),
    "ridge": Case(linear_model.Ridge(), AMOUNT),
    "ridge_classifier": Case(linear_model.RidgeClassifier(), TWO),
    "sgd": Case(linear_model.SGDClassifier(loss="log_loss"), THREE),
    "lda": Case(discriminant_analysis.LinearDiscriminantAnalysis(), THREE),
    "linear_svc": Case(svm.LinearSVC(), THREE),
    "svc": Case(svm.SVC(), THREE),
    "svc_binary": Case(svm.SVC(kernel="poly"), TWO),
    "svc_probabilities": Case(svm.SVC(probability=True), NAMED),
    "svr": Case(svm.SVR(), AMOUNT),
    "one_class_svm": Case(svm.OneClassSVM()),
    "tree": Case(tree.DecisionTreeClassifier(), NAMED),
    "tree_paths": Case(
        tree.DecisionTreeClassifier(), THREE, options={"decision_path": True} | _PLAIN
    ),
    "tree_regressor": Case(tree.DecisionTreeRegressor(), X[:, :2]),
    "forest": Case(ensemble.RandomForestClassifier(**_FEW), THREE),
    "forest_binary": Case(ensemble.RandomForestClassifier(**_FEW), TWO, options=_PLAIN),
    "forest_with_gaps": Case(ensemble.RandomForestRegressor(**_FEW), AMOUNT, GAPS),
    "extra_trees": Case(
        ensemble.ExtraTreesClassifier(**_FEW), NAMED, options={"zipmap": "columns"}
    ),
    "boosting": Case(ensemble.GradientBoostingClassifier(**_FEW), THREE),
    "boosting_binary": Case(ensemble.GradientBoostingClassifier(**_FEW), TWO),
    "boosting_regressor": Case(ensemble.GradientBoostingRegressor(**_FEW), AMOUNT),
    "histogram_boosting": Case(ensemble.HistGradientBoostingClassifier(max_iter=4), TWO, GAPS),
    "ada_boost": Case(ensemble.AdaBoostClassifier(n_estimators=3), THREE),
    "bagging": Case(ensemble.BaggingClassifier(n_estimators=2), THREE),
    "isolation_forest": Case(ensemble.IsolationForest(n_estimators=2)),
    "calibrated": Case(calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=2), TWO),
    "one_versus_rest": Case(
        multiclass.OneVsRestClassifier(linear_model.LogisticRegression()), THREE
    ),
    "naive_bayes": Case(naive_bayes.GaussianNB(), NAMED),
    "perceptron": Case(neural_network.MLPClassifier((5,), max_iter=5), THREE),
    "neighbours": Case(neighbors.KNeighborsClassifier(3), THREE),
    "neighbours_cdist": Case(neighbors.KNeighborsRegressor(3), AMOUNT, options={"optim": "cdist"}),
    "gaussian_process": Case(
        gaussian_process.GaussianProcessRegressor(alpha=0.5), AMOUNT, X.astype(np.float64)
    ),
    "k_means": Case(cluster.KMeans(3, n_init=1)),
    "mixture": Case(mixture.GaussianMixture(2)),
    "scaled_pca": Case(_logistic(preprocessing.StandardScaler(), decomposition.PCA(2)), THREE),
    "imputed": Case(_logistic(impute.SimpleImputer(), preprocessing.RobustScaler()), TWO, GAPS),
    "selected": Case(
        _logistic(preprocessing.PolynomialFeatures(), feature_selection.SelectKBest(k=3)), TWO
    ),
    "normalized": Case(make_pipeline(preprocessing.Normalizer(), preprocessing.Binarizer())),
    "binned": Case(preprocessing.KBinsDiscretizer(3, encode="onehot-dense")),
    "one_hot_numbers": Case(_logistic(_ONE_HOT()), TWO, COUNTS),
    "one_hot_strings": Case(_logistic(_ONE_HOT()), TWO, COLOURS),
    "imputed_strings": Case(
        _logistic(impute.SimpleImputer(missing_values="", strategy="most_frequent"), _ONE_HOT()),
        TWO,
        np.c_[COLOURS[:, 0], NAMED],
    ),
    "ordinal": Case(preprocessing.OrdinalEncoder(), None, COLOURS),
    "columns": Case(_logistic(_columns(_ONE_HOT(handle_unknown="ignore"))), NAMED, TABLE),
    "columns_forest": Case(
        make_pipeline(_columns(_ONE_HOT()), ensemble.RandomForestClassifier(**_FEW)),
        TWO,
        TABLE,
        _PLAIN,
    ),
    "records": Case(_logistic(feature_extraction.DictVectorizer(sparse=False)), THREE, RECORDS),
    "hashed": Case(feature_extraction.FeatureHasher(8, input_type="string"), None, COLOURS[:, :1]),
    "text_counts": Case(
        make_pipeline(text.CountVectorizer(), naive_bayes.MultinomialNB()), TWO, TEXTS
    ),
    "text_tfidf": Case(
        _logistic(text.TfidfVectorizer(ngram_range=(1, 2), stop_words=["the"])), NAMED, TEXTS
    ),
}


def _feeds(data):
    """The exporter's declarations, and some of the data as a run takes it."""
    if isinstance(data, list):
        kind = types.DictionaryType(types.StringTensorType([1]), types.FloatTensorType([1]))
        return [("X", kind)], {"X": data[0]}
    columns = {"X": data}
    if isinstance(data, pd.DataFrame):
        columns = {name: data[[name]].to_numpy() for name in data}
    kinds = {
        "float32": types.FloatTensorType,
        "float64": types.DoubleTensorType,
        "int64": types.Int64TensorType,
        "object": types.StringTensorType,
    }
    declared = [(name, kinds[x.dtype.name]([None, *x.shape[1:]])) for name, x in columns.items()]
    return declared, {name: x[:8] for name, x in columns.items()}


@functools.cache
def export(name):
    estimator, target, data, options = CASES[name]
    estimator.set_params(
        **{key: 0 for key in estimator.get_params() if key.endswith("random_state")}
    )
    declared, inputs = _feeds(data)
    last = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
    chosen = {id(last): options} if options else {}
    if data is TEXTS:  # onnxruntime's default is en_US.UTF-8, which a machine may lack
        chosen[id(estimator.steps[0][1])] = {"locale": "C.UTF-8"}
    with warnings.catch_warnings(action="ignore"):
        proto = to_onnx(
            estimator.fit(data, target),
            initial_types=declared,
            options=chosen,
            target_opset={"": 18, "ai.onnx.ml": 3},
        )
    return Export(proto, inputs)
