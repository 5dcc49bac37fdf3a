"""What turns a user's text and images into arrays: a tokenizer, and the steps for an image."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import onnx_ir as ir

from ..model.companions import find_companion, open_companion
from ..model.origin import PREPROCESSOR, TOKENIZER
from ..support.errors import InputError
from ..support.files import DataFile, PathLike
from .formats import naming, read_file, read_json
from .preprocessing import ImageSteps, steps_from_config, with_flags
from .tokenizing import Tokenizer

_ANY_LENGTH = 512
UNPREPARED_IMAGES = (
    f"No {PREPROCESSOR} lies with the model, so images are only stretched to its size and scaled."
)


@dataclass(frozen=True)
class Preparation:
    """What is not given is looked for with the model, and only when the data needs it."""

    tokenizer: DataFile | None = None
    preprocessor: DataFile | Mapping[str, Any] | None = None
    image_flags: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        with_flags(ImageSteps(), self.image_flags)  # a slip is told even if no image follows

    @classmethod
    def named(
        cls,
        tokenizer: PathLike | None,
        preprocessor: PathLike | Mapping[str, Any] | None,
        image_flags: Mapping[str, str] | None = None,
    ) -> "Preparation":
        """Each by its file, its folder or a hub name."""
        return cls(
            None if tokenizer is None else open_companion(tokenizer, TOKENIZER),
            preprocessor
            if preprocessor is None or isinstance(preprocessor, Mapping)
            else open_companion(preprocessor, PREPROCESSOR),
            image_flags or {},
        )

    def try_out(self, model: ir.Model) -> None:
        """Raises InputError if a given file cannot be used, before any data needs it."""
        if self.tokenizer is not None:
            Tokenizer(self.tokenizer, _ANY_LENGTH)
        if self.preprocessor is not None:
            self.steps_for(model)

    def tokenizer_for(self, model: ir.Model) -> DataFile:
        if found := self.tokenizer or find_companion(model, TOKENIZER):
            return found
        raise InputError(
            f"Text needs a tokenizer, and no {TOKENIZER} lies with the model. Give that file, its "
            "folder or a hub name as the tokenizer (--tokenizer)."
        )

    def steps_for(self, model: ir.Model) -> ImageSteps:
        given = self.preprocessor or find_companion(model, PREPROCESSOR)
        if isinstance(given, DataFile):
            contents = read_file(given)
            with naming([given.name]):
                steps = steps_from_config(read_json(contents))
        else:
            with naming(["preprocessor"]):
                steps = steps_from_config(given) if given else ImageSteps()
        return with_flags(steps, self.image_flags)


AS_FOUND = Preparation()
