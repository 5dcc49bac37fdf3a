"""A user's data as the rest of Passlens sees it: a sequence of batches for one model."""

import hashlib
import itertools
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import onnx_ir as ir

from ..model import required_inputs
from ..model.history import History, with_earlier_inputs
from ..support.errors import InputError
from ..support.files import DataFile
from ..support.text import listing, plural
from .batching import Batch, Batcher
from .items import Arrays, Item, Picture, Sentence, items_in_files
from .preparation import AS_FOUND, Preparation
from .preprocessing import ImageSteps

HELD_OUT_EVERY = 4


class Samples:
    """Each batch is made when it is asked for, so memory does not grow with their number.

    Whatever reads the data raises InputError, naming the file, if it does not suit the model.
    """

    def __init__(self, items: Iterable[Item] = (), batcher: Batcher | None = None) -> None:
        self._items, self._given_batcher = tuple(items), batcher

    @classmethod
    def of(
        cls, model: ir.Model, items: Iterable[Item], preparation: Preparation = AS_FOUND
    ) -> "Samples":
        return cls(items, Batcher(model, preparation))

    @classmethod
    def of_files(
        cls, model: ir.Model, files: Iterable[DataFile], preparation: Preparation = AS_FOUND
    ) -> "Samples":
        return cls.of(model, items_in_files(files), preparation)

    @classmethod
    def of_arrays(
        cls, model: ir.Model, batches: Iterable[Mapping[str, Any]], source: str
    ) -> "Samples":
        return cls.of(model, [Arrays(source, batch) for batch in batches])

    def __bool__(self) -> bool:
        return bool(self._items)

    def __len__(self) -> int:
        return len(self._groups)

    def __getitem__(self, position: int) -> Batch:
        return self._batcher.batch(self._groups[position])

    def __iter__(self) -> Iterator[Batch]:
        return (self._batcher.batch(group) for group in self._groups)

    @cached_property
    def sample_count(self) -> int:
        return sum(map(self._count, self._items))

    @cached_property
    def key(self) -> str:
        """Stands for the contents in caches, whatever the files are called."""
        keys = [self._batcher.key(item) for item in self._items]
        return hashlib.blake2s("\n".join(keys).encode(), digest_size=16).hexdigest()

    def prepared(self) -> "Samples":
        """These, after any error of a tokenizer or a preprocessor. No image or array is read."""
        if self._groups and any(isinstance(item, Picture) for item in self._items):
            _ = self._batcher.steps
        if sentence := next((item for item in self._items if isinstance(item, Sentence)), None):
            self._batcher.key(sentence)
        return self

    def for_model(self, model: ir.Model) -> "Samples":
        """The same data for a later stage, whose inputs a pass may have changed."""
        if not self:
            return self
        own = self._batcher
        if history := History.between(own.model, model):
            model = with_earlier_inputs(model, own.model)
        if history == own.history and _interface(model) == _interface(own.model):
            return self
        return Samples(self._items, Batcher(model, own.preparation, history))

    def first(self, batches: int) -> "Samples":
        return Samples(itertools.chain(*self._groups[:batches]), self._given_batcher)

    def at_most(self, count: int) -> "Samples":
        """An even choice of the sentences, images or files."""
        return Samples(self._items[:: -(-len(self._items) // count) or 1], self._given_batcher)

    def split(self) -> tuple["Samples", "Samples"]:
        """A part to calibrate on, and every fourth sample to judge the result by.

        A batch of arrays is cut by its rows if the model takes any number, and else goes whole.
        """
        kept: list[Item] = []
        held: list[Item] = []
        numbers = itertools.count(1)
        for item in self._items:
            if isinstance(item, Arrays) and self._batcher.batched_inputs:
                rows = item.rows or range(self._count(item))
                chosen = {row: next(numbers) % HELD_OUT_EVERY == 0 for row in rows}
                for part, is_held in ((kept, False), (held, True)):
                    if own := tuple(row for row in rows if chosen[row] == is_held):
                        part.append(item._replace(rows=own))
            else:
                (kept if next(numbers) % HELD_OUT_EVERY else held).append(item)
        if not held:
            sources = listing(list(dict.fromkeys(item.source for item in self._items)))
            raise InputError(
                f"{sources or 'The calibration data'}: There are too few samples to hold some out. "
                f"That takes at least {HELD_OUT_EVERY}, and it has {next(numbers) - 1}."
            )
        return Samples(kept, self._batcher), Samples(held, self._batcher)

    def describe(self, adjective: str = "") -> str:
        """As `200 calibration sentences`."""
        nouns = {_noun(item) for item in self._items}
        if len(nouns) == 1 and "sample" not in nouns:
            return plural(len(self._items), f"{adjective} {nouns.pop()}".strip())
        return plural(self.sample_count, f"{adjective} sample".strip())

    @property
    def is_one_set(self) -> bool:
        return [type(item) for item in self._items] == [Arrays]

    @property
    def has_unprepared_images(self) -> bool:
        """Whether nothing said how the model wants its images."""
        has_images = any(isinstance(item, Picture) for item in self._items)
        return has_images and self._batcher.steps == ImageSteps()

    @property
    def _batcher(self) -> Batcher:
        assert self._given_batcher is not None
        return self._given_batcher

    @cached_property
    def _groups(self) -> list[list[Item]]:
        return list(self._batcher.groups(self._items)) if self else []

    def _count(self, item: Item) -> int:
        return self._batcher.batch([item]).samples if isinstance(item, Arrays) else 1


NO_SAMPLES = Samples()


def _noun(item: Item) -> str:
    if isinstance(item, Arrays):
        return "file" if isinstance(item.contents, DataFile) and item.rows is None else "sample"
    return "sentence" if isinstance(item, Sentence) else "image"


def _interface(model: ir.Model) -> list[str]:
    return [f"{value.name} {value.type} {value.shape}" for value in required_inputs(model)]
