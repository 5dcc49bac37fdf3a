"""The passes of `default`, in order. Each is exact and emits only standard operators."""

DEFAULT_PASSES = (
    "remove-dead-code",
    "remove-passthrough",
    "fold-constants",
    "merge-common-subexpressions",
    "fuse-conv-bn",
)
