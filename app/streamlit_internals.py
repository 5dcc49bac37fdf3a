"""All that Passlens uses of Streamlit beyond its public API. Check it after each upgrade."""

from collections.abc import Sequence
from pathlib import Path

from streamlit.web import cli


def run_server(script: Path, flags: Sequence[str]) -> None:
    """`streamlit run`, in this process."""
    cli.main(["run", str(script), *flags], standalone_mode=False)
