"""A random forest of 300 trees in our runtime and in onnxruntime, each on one thread."""

import timeit

import numpy as np
import onnxruntime
from skl2onnx import to_onnx
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

from passlens.core.model import from_proto
from passlens.core.ops.attributes import summary_of
from passlens.core.runtime import Plan


def milliseconds(run, repeat=9):
    return f"{min(timeit.repeat(run, number=1, repeat=repeat)) * 1e3:.3g} ms"


def main():
    x, classes = make_classification(3000, 20, n_informative=10, n_classes=3, random_state=0)
    x = x.astype(np.float32)
    proto = to_onnx(RandomForestClassifier(300, random_state=0).fit(x, classes), x[:1])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    model = from_proto(proto)
    plan = Plan(model)
    print(summary_of(model.graph[0]))
    print("First run, which builds the tables:", milliseconds(lambda: plan.run({"X": x[:1]}), 1))
    print("| Rows | Passlens | onnxruntime | Same bits |\n| ---: | ---: | ---: | --- |")
    for rows in (1, 1000):
        feeds = {"X": x[:rows]}
        ours, theirs = (lambda f=feeds: plan.run(f)), (lambda f=feeds: session.run(None, f))
        is_same = ours()["output_probability"] == theirs()[1]
        print(f"| {rows:,} | {milliseconds(ours)} | {milliseconds(theirs)} | {is_same} |")


if __name__ == "__main__":
    main()
