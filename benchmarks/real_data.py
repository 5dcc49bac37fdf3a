"""English sentences and photographs that come with Python and two packages, in seeded orders."""

import re
from pydoc_data.topics import topics

import numpy as np

Batch = dict[str, np.ndarray]
_IMAGENET = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


def sentences() -> tuple[list[str], list[str]]:
    """200 to calibrate on, and 200 others."""
    text = " ".join(" ".join(topics.values()).split())
    found = sorted(set(re.findall(r"[A-Z][a-z ,]{40,200}\.", text)))
    np.random.default_rng(0).shuffle(found)
    return found[:200], found[200:400]


def tokenized(texts: list[str], repo: str, rows: int = 8) -> list[Batch]:
    """Padded on the right to the longest of each batch."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained(repo)
    tokenizer.no_padding()
    encoded = [tokenizer.encode(text).ids for text in texts]
    batches = []
    for start in range(0, len(encoded), rows):
        lengths = np.array([len(ids) for ids in encoded[start : start + rows]])
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(encoded[start : start + rows])
        positions = np.broadcast_to(np.arange(mask.shape[1]), mask.shape).copy()
        batch = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
        batches.append(batch | {"token_type_ids": np.zeros_like(ids), "position_ids": positions})
    return batches


def crops(count: int, seed: int) -> list[Batch]:
    """Of scikit-learn's and scikit-image's photographs, four a batch, normalised for ImageNet."""
    from PIL import Image
    from skimage import data
    from sklearn.datasets import load_sample_images

    photographs = [*load_sample_images().images]
    photographs += [data.astronaut(), data.chelsea(), data.coffee(), data.rocket()]
    random, pictures = np.random.default_rng(seed), []
    for number in range(count):
        whole = photographs[number % len(photographs)]
        side = int(min(whole.shape[:2]) * random.uniform(0.4, 1))
        top, left = (random.integers(size - side + 1) for size in whole.shape[:2])
        crop = Image.fromarray(whole[top : top + side, left : left + side]).resize((224, 224))
        pictures.append(((np.float32(crop) / 255 - _IMAGENET[0]) / _IMAGENET[1]).transpose(2, 0, 1))
    return [{"pixel_values": np.stack(pictures[n : n + 4])} for n in range(0, count, 4)]
