"""The passes of `default`, in order. Each is exact and emits only standard operators."""

DEFAULT_PASSES = (
    # Clean-up first, so that later rules see constants and no detours.
    "remove-dead-code",
    "fold-shape-operands",
    "simplify-shape-arithmetic",
    "fold-constants",
    "inline-constant-if",
    "unpack-sequences",
    "remove-zero-state",
    "simplify-elementwise",
    "remove-passthrough",
    "merge-common-subexpressions",
    # Chains of operators that move or convert data.
    "merge-casts",
    "merge-concats",
    "merge-slices",
    "merge-transposes",
    "unflatten-gemm",  # before its Reshapes merge with their neighbours
    "merge-reshapes",
    # Fusions: large patterns before the small rules that would take them apart.
    "fuse-hard-swish",
    "fuse-gelu",
    "fuse-layer-norm",
    "fuse-rotary",
    "fuse-attention",
    "fuse-pad",
    "fuse-gemm",
    "fuse-conv-bn",
    "fold-scales",
    "merge-clips",
    "merge-duplicate-weights",
)
