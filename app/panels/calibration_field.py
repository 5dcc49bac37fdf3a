"""Choosing the calibration batches."""

from collections.abc import Sequence

import streamlit as st

from passlens.components.messages import plain
from passlens.core.quantization.calibration import batch_paths, read_batch
from passlens.core.support.files import DataFile, data_files
from passlens.core.support.text import listing, plural

from ..state.page import Page
from ..state.visitor import is_shared
from ..state.widgets import reporting_errors


def calibration_field(page: Page) -> None:
    visitor = page.visitor
    upload_key, path_key = (f"calibration_{kind}_{visitor.uploads}" for kind in ("files", "path"))

    def use(files: Sequence[DataFile]) -> None:
        for file in files:
            read_batch(page.run.original.model, file)  # so that a bad file changes nothing
        visitor.data = visitor.data.with_files(calibration=tuple(files))
        visitor.error = None

    def uploaded() -> None:
        if uploads := st.session_state[upload_key]:
            visitor.uploads += 1
            with reporting_errors():
                use([DataFile(upload.name, upload.getvalue) for upload in uploads])

    def named() -> None:
        if (pattern := st.session_state[path_key].strip()) and not is_shared():
            with reporting_errors():
                use(data_files(batch_paths(pattern)))

    st.file_uploader(
        "Calibration batches",
        accept_multiple_files=True,
        key=upload_key,
        on_change=uploaded,
        help="One batch a file: .npz keyed by input name, or .npy, .pb, .json or an image.",
        width=380,
    )
    if not is_shared():
        label, example = "Or name them on this machine", "A file, a folder, or data/*.npz"
        st.text_input(label, placeholder=example, key=path_key, on_change=named)
    if files := visitor.data.calibration:
        names = listing([file.name for file in files], most=3)
        st.caption(plain(f"Using {plural(len(files), 'file')}: {names}."))

        def forget() -> None:
            visitor.uploads += 1
            use(())

        st.button("Forget these batches", on_click=forget)
