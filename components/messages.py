"""Streamlit reads every label and message as Markdown. These keep a model's text as text."""

import re

import streamlit as st

from passlens.core.support.advice import for_the_page

# All ASCII punctuation, but for an underscore inside a word: screen readers get a label unparsed.
_SIGNS = re.compile(r"(?!(?<=[^\W_])_[^\W_])[!-/:-@\[-`{-~]")
_JOINER = "\u2060"  # invisible


def plain(text: str) -> str:
    escaped = _SIGNS.sub(r"\\\g<0>", for_the_page(text)).replace("\n", "  \n")
    # Links, emoji and icons are found after the escapes are gone, so those are broken up too.
    return re.sub(r"(?i)\\:(?=\S)|\\@|www(?=\\\.)", rf"\g<0>{_JOINER}", escaped)


def error(message: object) -> None:
    st.error(plain(str(message)), icon=":material/error:")


def warning(message: object) -> None:
    st.warning(plain(str(message)), icon=":material/warning:")
