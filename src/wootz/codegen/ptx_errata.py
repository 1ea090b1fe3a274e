"""Respells the PTX that NVIDIA's assembler compiles wrongly (`ptxas` 12.9 and 13.0).

LLVM makes these instructions out of other arithmetic, so only its output can be corrected.
"""

from __future__ import annotations

import re

_RESPELLINGS = (
    # It negates 16 bits in a register of 32 and takes the result to be in range, so `-(-32768)` is
    # 32768 to whatever widens or compares it. So is `abs`, and a subtraction from what proves 0.
    (r"\tneg\.s16\s+(\S+), (\S+);", r"\tmul.lo.s16 \1, \2, -1;"),
    (r"\tsub\.s16\s+(\S+), (\S+), (\S+);", r"\tmad.lo.s16 \1, \3, -1, \2;"),
    (
        r"\tabs\.s16\s+(\S+), (\S+);",
        r"\t{ .reg .b32 wide; cvt.s32.s16 wide, \2; abs.s32 wide, wide; cvt.u16.u32 \1, wide; }",
    ),
    # Since Hopper it joins two signed minima or maxima, and drops the sign from a negated operand.
    # This permutation changes nothing, but keeps them apart.
    (r"\t(?:min|max)\.s32\s+(\S+), .*;", r"\g<0> prmt.b32 \1, \1, \1, 0x3210;"),
)


def work_around_errata(ptx: str) -> str:
    for wrong, right in _RESPELLINGS:
        ptx = re.sub(wrong, right, ptx)
    return ptx
