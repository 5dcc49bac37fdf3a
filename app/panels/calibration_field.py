"""Choosing the calibration batches."""

import streamlit as st

from passlens.core.support.text import plural

from ..state.bringing import add_batches
from ..state.page import Page
from ..state.references import name_of
from .file_fields import file_list, path_field, upload_field


def calibration_field(page: Page) -> None:
    forms = "One batch a file: .npz keyed by input name, or .npy, .pb, .json or an image."
    upload_field("calibration", "Calibration batches", add_batches, help=forms, width=380)
    example = "A file, a folder, or data/*.npz"
    path_field("calibration", "Or name them on this machine", add_batches, placeholder=example)
    if references := page.choices.calibration:
        count = plural(len(page.run.data.calibration), "file")
        st.caption(f"Using {count}. More are added to these.")
        labels = {each: name_of(each) for each in references}
        file_list("calibration", labels, "Forget these batches")
