"""LLVM's ordinary optimisations, for a kernel whose work is to be counted.

Apple's compiler does as much before any GPU sees the code. The cost model is that of NVPTX, which
also has divergent branches and slow 64-bit integers, and numbers its address spaces nearly alike.
"""

from __future__ import annotations

import re

from wootz.emulator.executor import intrinsics
from wootz.emulator.executor.flatten import DROPPED, SETUP, Flat
from wootz.emulator.msl.assembly import NAME, plain_name, tame
from wootz.native import llvm

_GPU = llvm.Machine("nvptx64-nvidia-cuda", "sm_50")
_PREDICATE = "@air.normalize_function_constant_predicate.i8"
_CONSTRUCTORS = (
    "@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] "
    "[{ i32, ptr, ptr } { i32 0, ptr @.constants, ptr null }]"
)
_WITH_EFFECTS = re.compile(r"barrier|atomic|trap|spurious|load|store|\bptr\b")


def optimise(flat: Flat) -> Flat:
    """`flat` with its function constants folded in and its calls inlined, and then optimised."""
    text = re.sub(rf"^declare [^@]*(@{NAME})\(.*\)", _declaration, flat.text, flags=re.MULTILINE)
    text = re.sub(rf"call [^@\n]*{_PREDICATE}\(i8 (?:noundef )?", "call i8 @.predicate(i8 ", text)
    text = re.sub(r"^(attributes .*)noinline", r"\1alwaysinline", text, flags=re.MULTILINE)
    # Other threads write group memory, and nobody writes constant memory.
    text = re.sub(r"= internal (.*addrspace\(3\) global )", r"= \1", text)
    text = re.sub(r"(= load [^,]*, ptr addrspace\(2\) %.*)", r"\1, !invariant.load !{}", text)
    text = _keep_vector_loads(text)
    text = text.replace(f"define void {SETUP}()", "define internal void @.constants()")
    text += f"""
        {_CONSTRUCTORS}
        define void {SETUP}() {{ ret void }}
        define internal i8 @.predicate(i8 %x) {{
            %set = icmp ne i8 %x, 0
            %one = zext i1 %set to i8
            ret i8 %one
        }}"""
    module = llvm.optimise(text, _GPU)
    module.run(_GPU, ["instruction_namer"])
    lines = (line for line in tame(str(module)).splitlines() if not DROPPED.match(line))
    return flat._replace(text="\n".join(line for line in lines if "@llvm.global_" not in line))


def _keep_vector_loads(text: str) -> str:
    """LLVM would split one whose elements are used singly, for its back end to join again.

    It does not look through a `freeze`, which costs nothing.
    """
    casts = set(re.findall(rf"(%{NAME}) = addrspacecast", text))

    def kept(found: re.Match[str]) -> str:
        result, load, type, space, pointer = found.groups()
        if not (space or pointer in casts):
            return found[0]
        whole = f"%whole.{result[1:]}"
        return f"  {whole} = {load}\n  {result} = freeze {type} {whole}"

    vector = rf"  (%{NAME}) = (load (<\d+ x \w+>), ptr (addrspace\([13]\) )?(%{NAME})?.*)"
    return re.sub(vector, kept, text)


def _declaration(found: re.Match[str]) -> str:
    """Says what an intrinsic cannot do, so that its calls may be merged, moved and dropped."""
    name = plain_name(found[1])
    if name.startswith("llvm."):
        return found[0]
    if intrinsics.is_convergent(name):
        memory = "" if "barrier" in name else " memory(argmem: readwrite)"
        return f"{found[0]} convergent nounwind willreturn{memory}"
    if not _WITH_EFFECTS.search(found[0]):
        return f"{found[0]} nounwind willreturn speculatable memory(none)"
    is_ordered = "atomic" in name or "ptr" not in found[0]
    return f"{found[0]} nounwind willreturn" + ("" if is_ordered else " memory(argmem: readwrite)")
