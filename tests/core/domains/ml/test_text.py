"""The operators of text pipelines, against onnxruntime."""

from itertools import product

import numpy as np
import pytest

from passlens.core.runtime import NodeError
from support.ml_nodes import agrees, run_node, texts

MICROSOFT = "com.microsoft"
SENTENCES = texts("It's a naïve ab-abc test, 42x.", "", "A\tb\vc  d\n", "abab; ab?! 3.14 日本")
TOKENIZER = {"domain": MICROSOFT, "pad_value": "#", "mark": 0, "mincharnum": 1}


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_string_normalizer(locale):
    words = texts("The", "the", "Straße", "ÉCOLE", "école", "ΟΔΟΣ", "İ", "ǆ", "")
    stops = (None, ["the", "École"])
    for action, sensitive, stopwords in product(("NONE", "LOWER", "UPPER"), (0, 1), stops):
        options = {"case_change_action": action, "is_case_sensitive": sensitive, "locale": locale}
        for x in (words, words[None], words[1:2]):
            agrees("StringNormalizer", x, domain="", stopwords=stopwords, **options)


@pytest.mark.parametrize(
    "pattern",
    [
        *("[a-zA-Z0-9_]+", r"\b\w\w+\b", r"\S+", r"[^\s,]{2,3}", ".", "..", r"\d+(\.\d+)?"),
        *("a|ab|abc", "(?:ab)+|[a-c]", r"\w+?", r"^\w+|\S$", "[a-z]*", r"\w+'?\w*", r"\B[a-z]"),
    ],
)
def test_tokens_are_the_longest_matches(pattern):
    agrees("Tokenizer", SENTENCES, tokenexp=pattern, **TOKENIZER)
    if pattern != ".":
        options = TOKENIZER | {"mark": 1, "mincharnum": 3}
        agrees("Tokenizer", SENTENCES.reshape(2, 2), tokenexp=pattern, **options)


@pytest.mark.parametrize("separators", [[" "], [" ", r"\.", r"\?", ",", ";"], [r"\s+|-"], [""]])
def test_tokens_between_separators(separators):
    for x, mark in product((SENTENCES, texts("", "")), (0, 1)):
        options = TOKENIZER | {"mark": mark, "mincharnum": 1 + mark * any(separators)}
        agrees("Tokenizer", x, separators=separators, **options)


def test_a_pattern_that_would_backtrack_for_years_ends():
    agrees("Tokenizer", texts("a" * 40 + " ab"), tokenexp="(a+)+b", **TOKENIZER)


@pytest.mark.parametrize("pattern", [r"\pL+", "(?i)a", "[[:alpha:]]+", "(a", "a)", "*", r"(a)\1"])
def test_other_patterns_are_refused_by_name(pattern):
    with pytest.raises(NodeError, match=r"Node 'node'.*the pattern '.*' is not implemented"):
        run_node("Tokenizer", SENTENCES, tokenexp=pattern, **TOKENIZER)


def test_a_locale_with_other_cases_is_refused_by_name():
    with pytest.raises(NodeError, match="locale = 'tr_TR' is not implemented"):
        run_node("StringNormalizer", SENTENCES, domain="", locale="tr_TR")


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_counting_ngrams(mode):
    tokens, pool = np.random.default_rng(0).integers(3, size=(4, 12)), [0, 2, 0, 1, 2, 2, 1, 0, 2]
    shared = {
        "domain": "",
        "mode": mode,
        "ngram_counts": [0, 2, 6],
        "ngram_indexes": [3, 0, 4, 1, 2],
    }
    for (least, most), skips in product([(1, 1), (1, 3), (2, 2), (3, 3)], (0, 2)):
        options = shared | {
            "min_gram_length": least,
            "max_gram_length": most,
            "max_skip_count": skips,
        }
        agrees(
            "TfIdfVectorizer",
            tokens,
            pool_int64s=pool,
            weights=[0.5, 2.0, 3.0, 0.1, 7.0],
            **options,
        )
        words = tokens.astype(str).astype(object)
        for x in (words[0], words[:, :0]):
            agrees("TfIdfVectorizer", x, pool_strings=list(map(str, pool)), **options)


def test_murmur_hash():
    numbers = [
        np.array([[0, 3, 2**31 - 1]], t) for t in (np.int32, np.int64, np.float32, np.float64)
    ]
    for x in (SENTENCES, texts("a", "ab", "abc", "abcd"), *numbers):
        agrees("MurmurHash3", x, domain=MICROSOFT, positive=1)
        agrees("MurmurHash3", x, domain=MICROSOFT, positive=0, seed=42)
