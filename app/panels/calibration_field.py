"""Choosing the calibration batches."""

import streamlit as st

from ..state.bringing import add_batches
from ..state.page import Page
from ..state.references import name_of
from .file_fields import file_list, path_field, upload_field
from .preparation_field import preparation_field


def calibration_field(page: Page) -> None:
    forms = "A .txt file with one sample a line, images, or arrays with one batch a file (.npz)."
    upload_field("calibration", "Calibration batches", add_batches, help=forms, width=380)
    example = "sentences.txt, a folder of images, or data/*.npz"
    path_field("calibration", "Or name them on this machine", add_batches, placeholder=example)
    if references := page.choices.calibration:
        count = page.run.data.calibration_for(page.run.original.model).describe()
        st.caption(f"Using {count}. More are added to these.")
        labels = {each: name_of(each) for each in references}
        file_list("calibration", labels, "Forget these batches")
    preparation_field(page, "calibration", page.run.data.calibration or None)
