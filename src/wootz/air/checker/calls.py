"""Rules on calls that leave the module: LLVM's intrinsics, AIR's, and anything else."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from wootz.air import intrinsics
from wootz.air.assembly import Assembly, ParsedFunction
from wootz.air.checker import rules
from wootz.air.checker.rules import Breach, Breaches, Rule
from wootz.air.syntax import opaque, readable

_BY_NAME = {
    r"llvm\.(trap|debugtrap|ubsantrap)$": rules.TRAP,
    r"llvm\.(experimental\.)?vector\.reduce\.": rules.VECTOR_REDUCTION,
    r"(air\.(fabs|fmin|fmax)|llvm\.(fabs|minnum|maxnum))\.(v\d+)?bf16$": rules.BFLOAT_MATHS,
    r"llvm\.(minimum|maximum)\.": rules.NAN_MINIMUM,
    r"llvm\.copysign\.": rules.COPYSIGN,
    r"llvm\.(sqrt|fma|floor|ceil|trunc|rint|round|fabs|abs|minnum|maxnum|ctlz|cttz|ctpop"
    r"|bitreverse|sin|cos|pow|exp|exp2|log|log2|log10)\.": rules.LLVM_MATHS,
    r"llvm\.([su](min|max)\.|lifetime\.|assume$|experimental\.noalias\.scope\.decl$)": (
        rules.OPTIMISER_INTRINSIC
    ),
    r"air\.(simd|quad)_shuffle\w*\.[su]\.(v\d+)?i64$": rules.WIDE_SHUFFLE,
}


def external_calls(module: Assembly) -> Breaches:
    """Report each call of a function that is forbidden, and each wrong declaration once."""
    callees: dict[str, list[Rule]] = {}
    versions = _versions(module)
    for function in module.functions.values():
        for call in function.having("call"):
            callee = module.functions.get(call.callee)
            if not call.callee.startswith("@") or (callee and callee.blocks):
                continue
            name = readable(call.callee)
            if name not in callees:
                callees[name] = [r for pattern, r in _BY_NAME.items() if re.match(pattern, name)]
                if callee and not any(rule.severity == "error" for rule in callees[name]):
                    yield from _declaration(module, callee, name, versions)
                elif not callee and not name.startswith("llvm."):
                    yield Breach(rules.UNKNOWN_FUNCTION, function, call, f"`{name}` is undeclared")
            for rule in callees[name][:1]:
                yield Breach(rule, function, call, f"`{name}` is called")


def _versions(module: Assembly) -> Sequence[intrinsics.Version]:
    """The version of AIR that the module states; if it states none, all that it could be."""
    for node in module.node("!air.version"):
        match module.items(node):
            case [int(major), int(minor), *_]:
                return [(major, minor)]
    return intrinsics.VERSIONS


def _declaration(
    module: Assembly, callee: ParsedFunction, name: str, versions: Sequence[intrinsics.Version]
) -> Breaches:
    external = module.has_attribute(callee.attributes, '"air.externally_defined"')
    if name.startswith(("llvm.", "air.os_log")) or external:
        return
    known = [found for version in versions if (found := intrinsics.find(name, version))]
    air = "AIR" if len(versions) > 1 else "AIR {}.{}".format(*versions[0])
    if not known:
        cause = f"`{name}` is not a known intrinsic of {air}"
        yield Breach(rules.UNKNOWN_FUNCTION, None, callee, cause)
        return
    declared = _spell(callee.result, (parameter.type for parameter in callee.parameters))
    expected = [
        _spell(signature.result.text, (parameter.text for parameter in signature.parameters))
        for signature, _ in known
    ]
    if declared not in expected:
        cause = f"`{name}` is declared as `{declared}`, but in {air} it is `{expected[0]}`"
        yield Breach(rules.SIGNATURE, None, callee, cause)
    convergent = module.has_attribute(callee.attributes, "convergent")
    if "convergent" in known[0].attributes and not convergent:
        yield Breach(rules.NOT_CONVERGENT, None, callee, f"`{name}` is not `convergent`")


def _spell(result: str, parameters: Iterable[str]) -> str:
    return f"{opaque(result)} ({', '.join(map(opaque, parameters))})"
