"""The properties that an operator can declare.

A trait is a promise that passes rely on. Leaving out one that holds only costs a rewrite.
"""

from enum import StrEnum, auto


class Trait(StrEnum):
    """A string, so that it can stand wherever the name of an operator does."""

    @staticmethod
    def _generate_next_value_(name: str, *_: object, **__: object) -> str:
        return f"trait {name}"

    # How the result's elements lie to the inputs'.
    ELEMENTWISE = auto()  # each depends only on those at its place, so it commutes with a transpose
    BROADCASTS = auto()  # elementwise, and every input broadcasts against the others
    MOVES = auto()  # each is an element of the first input
    RESHAPES = auto()  # moves them all, and keeps their order
    PICKS = auto()  # moves some, and leaves others out
    ASSEMBLES = auto()  # each is an element of an input or a fill value, a `reduction` apart
    CONVERTS = auto()  # elementwise: the same number in another type
    MEASURES = auto()  # reads the input's shape, and none of its values
    REDUCES = auto()  # folds the `axes`, and keeps or drops them as `keepdims` says
    WINDOWED = auto()  # slides a window over the axes from the third on
    PER_IMAGE = auto()  # treats each item on the first input's first axis by itself
    RECURRENT = auto()  # has the inputs of ONNX's RNN, GRU and LSTM

    # Identities that hold bit for bit.
    COMMUTATIVE = auto()  # f(a, b) = f(b, a)
    IDEMPOTENT = auto()  # f(f(x)) = f(x)
    SELF_INVERSE = auto()  # f(f(x)) = x
    KEEPS_SOLE = auto()  # given one input, or for a reduction one element, it gives that back
    HAS_NEUTRAL = auto()  # f(x, neutral) = x. It follows from declaring a `neutral`

    # What becomes of numbers.
    COMPARES = auto()  # tests two numbers for being equal or in order
    JUMPS = auto()  # a change in an operand's last bit can change the result by a whole step
    SIZED_BY_FLOATS = auto()  # a float operand decides the size of the result
    KEEPS_WHOLE = auto()  # whole numbers stay whole and finite ones finite, overflow apart
    DIVIDES = auto()  # by its last input
    ROUNDS = auto()  # basic arithmetic, whose last bit depends on the order of the work
    SUMS = auto()  # rounds a sum, whose terms may cancel
    PRODUCT = auto()  # sums products of the first input and the weight
    TOTALS = auto()  # adds up along an axis, so that ones become a count
    PERIODIC = auto()  # needs the low digits of an operand, however large that is
    COMPRESSES = auto()  # gives numbers of moderate size, however large or small its operands are
    WEIGHS_SCORES = auto()  # gives no weight to a score that is far below the others

    # What it is in lower precision.
    HALF_KERNEL = auto()  # a float16 backend is taken to have it, so fake-fp16 rounds around it
    NEEDS_FLOAT32 = auto()  # its schema allows float16, in which it is invalid or does not run
    INT8_KERNEL = auto()  # a runtime fuses it with the DequantizeLinear and QuantizeLinear around
    FUSES_RELU = auto()  # its int8 kernel also does a Relu that follows
    KEEPS_INT8_SCALE = auto()  # its result is quantized as its input is
    NEEDS_RESCALING = auto()  # gives integer sums or their scale, which a Cast and a Mul combine

    # What else a run does.
    RANDOM = auto()  # two runs may differ. Every other declared operator is pure
    SPARE_OUTPUTS = auto()  # gives the same first output whether or not the others are asked for
    CONTROL_FLOW = auto()  # runs subgraphs, which shape inference enters


_IMPLIED = {
    Trait.COMPARES: (Trait.BROADCASTS, Trait.JUMPS),
    Trait.BROADCASTS: (Trait.ELEMENTWISE,),
    Trait.CONVERTS: (Trait.ELEMENTWISE,),
    Trait.RESHAPES: (Trait.MOVES,),
    Trait.PICKS: (Trait.MOVES,),
    Trait.WINDOWED: (Trait.PER_IMAGE,),
    Trait.SUMS: (Trait.ROUNDS,),
    Trait.PRODUCT: (Trait.SUMS,),
}


def with_implied(*traits: Trait) -> frozenset[Trait]:
    return frozenset(traits).union(*(with_implied(*_IMPLIED.get(trait, ())) for trait in traits))
