"""LLVM's bitstream: nested blocks of records, packed from the least significant bit on.

Bits are gathered as strings of 0 and 1, first bit first, and a whole stretch becomes bytes at
once. In Python that is far cheaper than shifting each field into place.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

_END_BLOCK, _ENTER_BLOCK, _DEFINE_ABBREVIATION, _UNABBREVIATED, _FIRST_ABBREVIATION = range(5)
_VBR_OPERAND, _BLOB_OPERAND = 2, 5
_WIDTH = 3


def _fixed(value: int, width: int) -> str:
    return f"{value:0{width}b}"[::-1]


def _vbr(value: int, width: int) -> str:
    """`value` in chunks of `width` bits, whose last bit says that another follows."""
    if value < 0:
        raise ValueError(f"a bitcode record cannot hold the negative number {value}")
    digits = f"{value:b}"[::-1]
    step = width - 1
    chunks = [digits[start : start + step] for start in range(0, len(digits), step)]
    return "1".join(chunks) + "0" * (width - len(chunks[-1]))


class _Operands(dict[int, str]):
    """The bits of a record's operands. The small ones, which are nearly all, are remembered."""

    def __missing__(self, value: int) -> str:
        bits = _vbr(value, 6)
        if value < 1 << 14:
            self[value] = bits
        return bits


_operand = _Operands().__getitem__


def _words(bits: Iterable[str]) -> bytes:
    """`bits`, padded with zeros to a whole number of 32-bit words."""
    digits = "".join(bits)
    return int(digits[::-1] or "0", 2).to_bytes((len(digits) + 31) // 32 * 4, "little")


def packed(values: Iterable[int]) -> bytes:
    """Numbers in the encoding of operands, outside any record."""
    return _words(map(_operand, values))


def signed(value: int) -> int:
    """`value` with its sign in the lowest bit. The least 64-bit number is written as -0."""
    return value << 1 if value >= 0 else (-value << 1 | 1) & (1 << 64) - 1


class Bitstream:
    """The inside of the block numbered `block`, or with `None` the top level of a file."""

    def __init__(self, block: int | None) -> None:
        self._block = block
        self._width = 2 if block is None else _WIDTH
        self._record = _fixed(_UNABBREVIATED, self._width)
        self._bits: list[str] = []
        self.data = bytearray()

    def record(self, code: int, operands: Sequence[int]) -> None:
        self._bits += (self._record, _operand(code), _operand(len(operands)))
        self._bits += map(_operand, operands)

    def blob(self, code: int, operands: Sequence[int], data: bytes) -> None:
        """A record that ends in raw bytes. It takes the block's only abbreviation."""
        self._bits += [
            _fixed(_DEFINE_ABBREVIATION, _WIDTH) + _vbr(len(operands) + 2, 5),
            "1" + _vbr(code, 8),
            ("0" + _fixed(_VBR_OPERAND, 3) + _vbr(6, 5)) * len(operands),
            "0" + _fixed(_BLOB_OPERAND, 3),
            _fixed(_FIRST_ABBREVIATION, _WIDTH),
            *map(_operand, [*operands, len(data)]),
        ]
        self._align()
        self.data += data + bytes(-len(data) % 4)

    def nest(self, inner: Bitstream) -> None:
        """End the block `inner` and place it here."""
        assert inner._block is not None
        inner._bits.append(_fixed(_END_BLOCK, _WIDTH))
        inner._align()
        self._bits += (_fixed(_ENTER_BLOCK, self._width), _vbr(inner._block, 8), _vbr(_WIDTH, 4))
        self._align()
        self.data += (len(inner.data) // 4).to_bytes(4, "little") + inner.data

    def _align(self) -> None:
        self.data += _words(self._bits)
        self._bits.clear()
