"""One module for each view of the main area, with a function `show(page, bar)`.

`bar` is the row of view tabs, whose right end takes the view's own controls.
"""

VIEWS = {
    "graph": "Graph",
    "diff": "Diff",
    "shapes": "Shapes",
    "run": "Run",
    "query": "Query",
    "precision": "Precision",
    "backends": "Backends",
    "compare": "Compare",
    "lessons": "Lessons",
}
