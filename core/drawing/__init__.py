"""From a model to a picture: scene (cards and links) -> grouping -> Graphviz layout -> picture."""
