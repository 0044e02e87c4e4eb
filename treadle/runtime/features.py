"""The CPU features that a target's code may use, so that an incompatible CPU can reject it."""

import platform
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Probe(NamedTuple):
    """Where a processor reports a feature: `struct treadle_feature` of standalone.h."""

    leaf: int
    """The `cpuid` leaf, or the argument of `getauxval`."""
    subleaf: int
    word: int
    bit: int
    state: int
    """The registers that the operating system must save, as bits of XCR0."""


def _make_probes(leaf: int, subleaf: int, word: int, state: int, **bits: int) -> dict[str, Probe]:
    return {name: Probe(leaf, subleaf, word, bit, state) for name, bit in bits.items()}


_EAX, _EBX, _ECX, _EDX = range(4)
_YMM, _ZMM = 0x6, 0xE6
_HWCAP, _HWCAP2 = 16, 26

_V3 = {
    **_make_probes(1, 0, _ECX, _YMM, avx=28, fma=12, f16c=29),
    **_make_probes(7, 0, _EBX, _YMM, avx2=5),
    **_make_probes(1, 0, _ECX, 0, movbe=22, popcnt=23),
    **_make_probes(7, 0, _EBX, 0, bmi1=3, bmi2=8),
    **_make_probes(0x80000001, 0, _ECX, 0, abm=5),
}
_V4 = _V3 | _make_probes(
    7, 0, _EBX, _ZMM, avx512f=16, avx512dq=17, avx512cd=28, avx512bw=30, avx512vl=31
)
PROBES = {
    "x86_64": {
        **_V4,
        **_make_probes(7, 0, _EBX, _ZMM, avx512ifma=21),
        **_make_probes(7, 0, _ECX, _ZMM, avx512vbmi=1, avx512_vbmi2=6, avx512_vnni=11),
        **_make_probes(7, 0, _ECX, _ZMM, avx512_bitalg=12, avx512_vpopcntdq=14),
        **_make_probes(7, 0, _ECX, 0, gfni=8),
        **_make_probes(7, 0, _EDX, _ZMM, avx512_fp16=23),
        **_make_probes(7, 1, _EAX, _ZMM, avx512_bf16=5),
        **_make_probes(7, 1, _EAX, _YMM, avx_vnni=4, avx_ifma=23),
        **_make_probes(7, 1, _EDX, _YMM, avx_vnni_int8=4, avx_ne_convert=5, avx_vnni_int16=10),
        **_make_probes(0x80000001, 0, _ECX, 0, sse4a=6, **{"3dnowprefetch": 8}),
    },
    "aarch64": {
        **_make_probes(_HWCAP, 0, 0, 0, asimd=1, fphp=9, asimdhp=10, asimdrdm=12, fcma=14, sha3=17),
        **_make_probes(_HWCAP, 0, 0, 0, asimddp=20, sve=22, asimdfhm=23),
        **_make_probes(_HWCAP2, 0, 0, 0, sve2=1, frint=8, i8mm=13, bf16=14, cssc=34),
    },
}
"""The optional features that generated code may use, by architecture and /proc/cpuinfo's name."""
FAMILY_FEATURES = {16: frozenset({"asimd"}), 32: frozenset(_V3), 64: frozenset(_V4)}
"""Keyed by vector width in bytes."""

_LLVM_NAMES = {
    "3dnowprefetch": "prfchw", "abm": "lzcnt", "bmi1": "bmi", "asimd": "neon", "asimddp": "dotprod",
    "asimdfhm": "fp16fml", "asimdhp": "fullfp16", "asimdrdm": "rdm", "fcma": "complxnum",
    "frint": "fptoint",
}  # fmt: skip
"""Any other feature has its name from /proc/cpuinfo, without the underscores."""
_LLVM_BASELINE = frozenset({
    "64bit", "cmov", "crc32", "cx16", "cx8", "evex512", "fxsr", "mmx", "sahf", "sse", "sse2",
    "sse3", "sse4.1", "sse4.2", "ssse3", "x87", "xsave", "fp-armv8", "outline-atomics", "v8a",
})  # fmt: skip
"""Features of every CPU with AVX2 or NEON, and features that are only code generation modes."""


@cache
def host_features() -> frozenset[str]:
    return frozenset(PROBES[platform.machine()].keys() & Path("/proc/cpuinfo").read_text().split())


def list_llvm_features(features: Iterable[str]) -> frozenset[str]:
    """Return the features, by LLVM's names, that a processor with `features` is sure to have."""
    return _LLVM_BASELINE.union(_LLVM_NAMES.get(name, name.replace("_", "")) for name in features)
