"""Making one model's batches from sentences, images and sets of arrays."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import onnx_ir as ir

from ..model import required_inputs
from ..model.history import NO_HISTORY, History
from ..runtime.values import Array
from ..shapes import Shapes, infer_shapes
from ..support.errors import InputError
from ..support.files import DataFile
from ..support.text import listing
from .bind import bind_inputs, input_names
from .files import read_inputs
from .formats import Budget, naming, read_file
from .generate import digest
from .images import image_layout, read_image
from .items import Arrays, Item, Picture, Sentence
from .preparation import AS_FOUND, Preparation
from .preprocessing import ImageSteps
from .token_inputs import TokenInputs
from .tokenizing import Tokenizer, Tokens

# Small, since the Precision view holds every tensor of a batch, and a decoder's logits are large.
_SENTENCES, _TOKENS, _IMAGES = 8, 512, 4


class Batch(NamedTuple):
    source: str  # for a message
    inputs: dict[str, Any]
    rows: int  # along the first axis
    samples: int  # the first of those rows. The others only fill a batch of a fixed size
    mask: Array | None = None  # rows × tokens, and False for padding


class Batcher:
    """`history` leads from the names in `model` and in the data to those of the batches."""

    def __init__(
        self, model: ir.Model, preparation: Preparation = AS_FOUND, history: History = NO_HISTORY
    ) -> None:
        self.model, self.preparation, self.history = model, preparation, history
        self._encoded: dict[str, Tokens] = {}

    @cached_property
    def shapes(self) -> Shapes:
        return infer_shapes(self.model)

    @cached_property
    def tokens(self) -> TokenInputs:
        return TokenInputs(self.model, self.shapes)

    @cached_property
    def steps(self) -> ImageSteps:
        return self.preparation.steps_for(self.model)

    def needs(self) -> Literal["tokenizer", "preprocessor"] | None:
        """What would prepare this model's kind of data, if that is text or images."""
        if any(map(image_layout, required_inputs(self.model))) and not self.shapes.decoder:
            return "preprocessor"
        with suppress(InputError):
            self.tokens.require_text()
            return "tokenizer"
        return None

    def groups(self, items: Sequence[Item]) -> Iterator[list[Item]]:
        """The items of each batch, in their order."""
        group: list[Item] = []
        for item in items:
            if group and not (type(item) is type(group[0]) and self._fits([*group, item])):
                yield group
                group = []
            group.append(item)
        if group:
            yield group

    def batch(self, group: Sequence[Item]) -> Batch:
        batch = self._batch(group)
        return batch._replace(inputs=self.history.inputs(batch.inputs))

    def _batch(self, group: Sequence[Item]) -> Batch:
        if isinstance(group[0], Arrays):
            return self._of_arrays(group[0])
        source = listing(list(dict.fromkeys(item.source for item in group)))
        filled = [
            group[row % len(group)] for row in range(self._fixed_rows(group[0]) or len(group))
        ]
        if isinstance(group[0], Picture):
            inputs, mask = self._pixels([i for i in filled if isinstance(i, Picture)]), None
        else:
            inputs, mask = self._text([i for i in filled if isinstance(i, Sentence)])
        with naming([source]):
            return Batch(source, bind_inputs(self.model, inputs), len(filled), len(group), mask)

    def of_inputs(self, source: str, inputs: dict[str, Any]) -> Batch:
        """For inputs that are bound already."""
        arrays = [value for value in inputs.values() if isinstance(value, np.ndarray)]
        rows = next((len(array) for array in arrays if array.ndim > 1), 1)
        mask = self.tokens.padding_mask(inputs)
        rows = rows if mask is None else len(mask)
        return Batch(source, inputs, rows, rows, mask)

    def key(self, item: Item) -> str:
        """Stands for the item's contents, and for how they are prepared."""
        if isinstance(item, Sentence):
            return ascii(item.text if self._string_input else self._encode(item))
        if isinstance(item, Picture):
            return f"{hashlib.blake2s(read_file(item.file)).hexdigest()} {self.steps}"
        if isinstance(item.contents, DataFile):
            return f"{hashlib.blake2s(read_file(item.contents)).hexdigest()} {item.rows}"
        return digest(self._of_arrays(item).inputs)

    @cached_property
    def batched_inputs(self) -> list[str]:
        """Those that hold a row for each sample. None, unless a batch can be cut by its rows."""
        sizes = {v: self.shapes[v].sizes or () for v in required_inputs(self.model)}
        leading = {own[0] for own in sizes.values() if len(own) > 1}
        dynamic = {own[0] for own in sizes.values() if own and own[0].as_int() is None}
        if len(leading) != 1 or leading != dynamic:
            return []
        return [str(value.name) for value, own in sizes.items() if own and own[0] in leading]

    def _fits(self, group: Sequence[Item]) -> bool:
        first = group[0]
        if isinstance(first, Arrays):
            return False
        if isinstance(first, Picture):
            return self._has_one_image_size and len(group) <= (self._fixed_rows(first) or _IMAGES)
        if fixed := self._fixed_rows(first):
            return len(group) <= fixed
        if len(group) > _SENTENCES or self._string_input:
            return len(group) <= _SENTENCES
        lengths = {len(self._encode(item).ids) for item in group if isinstance(item, Sentence)}
        return (self.tokens.can_pad or len(lengths) == 1) and len(group) * max(lengths) <= _TOKENS

    def _fixed_rows(self, item: Item) -> int | None:
        with naming([item.source]):
            if isinstance(item, Sentence) and not self._string_input:
                self.tokens.require_text()
                return self.tokens.fixed_rows
            declared = self._image_input if isinstance(item, Picture) else self._string_input
        sizes = self.shapes[declared].sizes or ()
        has_batch = len(sizes) == 4 if isinstance(item, Picture) else bool(sizes)
        return sizes[0].as_int() if has_batch else 1

    def _of_arrays(self, item: Arrays) -> Batch:
        model = self._with_any_batch
        if isinstance(item.contents, DataFile):
            inputs = read_inputs(model, [(item.source, read_file(item.contents))])
        else:
            with naming([item.source]):
                inputs = bind_inputs(model, item.contents)
        if item.rows is not None:
            inputs |= {name: inputs[name][list(item.rows)] for name in self.batched_inputs}
        given = self.of_inputs(item.source, inputs)
        if model is self.model:
            return given
        filled = self.of_inputs(item.source, self.history.with_new_batch(inputs))
        return filled._replace(samples=min(given.samples, filled.rows))

    @cached_property
    def _with_any_batch(self) -> ir.Model:
        """After `set-batch`, arrays may still have the batch of the original."""
        if not (axes := {(each.name, each.axis) for each in self.history.batched()}):
            return self.model
        model = self.model.clone()
        for value in (value for value in model.graph.inputs if value.shape is not None):
            dims = enumerate(value.shape or ())
            value.shape = ir.Shape(None if (value.name, at) in axes else dim for at, dim in dims)
        return model

    @cached_property
    def _image_input(self) -> ir.Value:
        inputs = required_inputs(self.model)
        if len(inputs) != 1:
            raise InputError(
                f"An image fills one input, and the model takes {input_names(inputs)}."
            )
        return inputs[0]

    @cached_property
    def _has_one_image_size(self) -> bool:
        layout, shape = image_layout(self._image_input), self._image_input.shape
        if layout is None or shape is None:
            return False
        return self.steps.gives_one_size or all(isinstance(shape[axis], int) for axis in layout)

    def _pixels(self, pictures: Sequence[Picture]) -> dict[str, Any]:
        arrays, budget, steps = [], Budget(), self.steps
        for picture in pictures:
            contents = read_file(picture.file)
            with naming([picture.source]):
                arrays.append(read_image(self.shapes, self._image_input, contents, budget, steps))
        pixels = arrays[0] if len(arrays) == 1 else np.stack([array[0] for array in arrays])
        return {str(self._image_input.name): pixels}

    @cached_property
    def _string_input(self) -> ir.Value | None:
        """A model whose only input holds strings has its tokenizer inside."""
        inputs = required_inputs(self.model)
        return inputs[0] if [value.dtype for value in inputs] == [ir.DataType.STRING] else None

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        self.tokens.require_text()
        return Tokenizer(self.preparation.tokenizer_for(self.model), self.tokens.longest())

    def _text(self, sentences: Sequence[Sentence]) -> tuple[dict[str, Any], Array | None]:
        if declared := self._string_input:
            rank = self.shapes[declared].rank
            texts = np.array([sentence.text for sentence in sentences], object)
            shape = () if rank == 0 else (-1, *[1] * ((rank or 1) - 1))
            return {str(declared.name): texts.reshape(shape)}, None
        rows = [self._encode(sentence) for sentence in sentences]
        return self.tokens.arrange(rows, self._tokenizer.pad_id)

    def _encode(self, sentence: Sentence) -> Tokens:
        if sentence.text not in self._encoded:
            with naming([sentence.source]):
                tokenizer = self._tokenizer
            with naming([f"{sentence.source}, line {sentence.line}"]):
                tokens = tokenizer.encode(sentence.text)
                if not tokens.ids:
                    raise InputError(f"{tokenizer.name} finds no token in it.")
                rows, highest = self.tokens.table_rows(self.tokens.ids), max(tokens.ids)
                if rows is not None and (highest := max(highest, tokenizer.pad_id)) >= rows:
                    raise InputError(
                        f"{tokenizer.name} gives the id {highest:,}, and the model's table has "
                        f"only {rows:,} rows. Is it another model's tokenizer?"
                    )
            self._encoded[sentence.text] = tokens
        return self._encoded[sentence.text]
