"""Loading, validating and saving models. In memory a model is an `onnx_ir.Model`.

What the rest of the core may assume of a loaded model:

- Nodes are sorted, every input has a source, and no function calls itself.
- A node's name is its id: present, and unique over all subgraphs and functions.
- An initializer that is also a graph input can be overridden, whatever the IR version.
- A weight's `numpy()` is a read-only array, or the weight is a `MissingTensor`. The first call may
  read a large one from its file, so ask the tensor itself for its type and shape.
"""

from .graphs import (
    all_graphs,
    all_nodes,
    captured_values,
    count_operators,
    operator_name,
    required_inputs,
    subgraphs_of,
    tensor_keys,
)
from .load import from_proto, load_bytes, load_model, load_text, load_uploads
from .maps import MapType
from .notices import load_notices
from .save import save_model, to_bytes, to_proto
from .tensors import (
    MissingTensor,
    constant_array,
    constant_tensor,
    dtype_name,
    make_tensor,
    missing_weights,
    weight_bytes,
)

__all__ = [
    "MapType",
    "MissingTensor",
    "all_graphs",
    "all_nodes",
    "captured_values",
    "constant_array",
    "constant_tensor",
    "count_operators",
    "dtype_name",
    "from_proto",
    "load_bytes",
    "load_model",
    "load_notices",
    "load_text",
    "load_uploads",
    "make_tensor",
    "missing_weights",
    "operator_name",
    "required_inputs",
    "save_model",
    "subgraphs_of",
    "tensor_keys",
    "to_bytes",
    "to_proto",
    "weight_bytes",
]
