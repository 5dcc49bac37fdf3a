"""A tiny tokenizer, and a model that reads its tokens."""

import json

from support import parse_proto, signed

WORDS = ["[UNK]", "[PAD]", "[CLS]", "the", "cat", "dog", "sat", "ran", "on", "mat", "café"]
LINES = ["the cat sat", "dog ran", "the dog sat on the mat", "café"]
IDS = [[2, 3, 4, 6], [2, 5, 7], [2, 3, 5, 6, 8, 3, 9], [2, 10]]

# Its inputs' names say nothing: a is the mask, b the positions, c the ids and d the types.
ENCODER = """g (int64[{size}] a, int64[{size}] b, int64[{size}] c, int64[{size}] d)
    => (float[{size}, 6] vectors) {{
    words = Gather(word_table, c)  places = Gather(place_table, b)  kinds = Gather(kind_table, d)
    summed = Sum(words, places, kinds)
    [first] hidden = MatMul(summed, w)  [second] mixed = MatMul(hidden, w)
    flags = Cast<to=9>(a)  last = Constant<value_ints=[-1]>()  keep = Unsqueeze(flags, last)
    vectors = Where(keep, mixed, summed) }}"""


def encoder(size="n, s", words=40):
    tables = {"word_table": signed(words, 6), "place_table": signed(20, 6)}
    return parse_proto(ENCODER.format(size=size), **tables, kind_table=signed(2, 6), w=signed(6, 6))


def tokenizer_json(first_id=0):
    ids = {word: number for number, word in enumerate(WORDS, first_id)}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    start, text = (
        {"SpecialToken": {"id": "[CLS]", "type_id": 0}},
        {"Sequence": {"id": "A", "type_id": 0}},
    )
    settings = {
        "version": "1.0",
        "added_tokens": [{"id": ids["[PAD]"], "content": "[PAD]", "special": True, **flags}],
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [start, text],
            "pair": [start, text, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {
                "[CLS]": {"id": "[CLS]", "ids": [ids["[CLS]"]], "tokens": ["[CLS]"]}
            },
        },
        "model": {"type": "WordLevel", "vocab": ids, "unk_token": "[UNK]"},
    }
    return json.dumps(settings).encode()
