"""Descriptions of target processors."""

import platform
import re
from dataclasses import dataclass, replace
from functools import cache
from itertools import takewhile
from pathlib import Path

from treadle.errors import OptionError, UnsupportedError
from treadle.runtime.features import FAMILY_FEATURES, host_features, list_llvm_features
from treadle.runtime.files import digest, read_cache_file, write_cache_file
from treadle.runtime.threads import get_usable_cpus
from treadle.runtime.toolchain import find_toolchain

KIB = 1024
_CPU_FIELDS = ("model name", "cache size", "flags", "CPU implementer", "CPU part", "Features")


@dataclass(frozen=True)
class Target:
    name: str
    architecture: str
    vector_bytes: int
    registers: int
    l1_bytes: int
    l2_bytes: int
    clang_flags: tuple[str, ...]
    cores: int = 8
    """The thread count that tile sizes are chosen for. Results never depend on it."""
    l3_bytes: int = 32 * 1024 * KIB
    features: frozenset[str] = frozenset()
    """Its optional instructions, named as in /proc/cpuinfo."""
    slow_gathers: bool = False
    """Whether one scalar load per lane is faster than the gather instruction."""
    slow_l2: bool = False
    """Whether a matmul stalls on L2 unless it prefetches and uses wide tiles."""

    def lanes(self, itemsize: int) -> int:
        return self.vector_bytes // itemsize

    @property
    def dots(self) -> tuple[str, ...]:
        """The packed dot products that it has instructions for, fastest first."""
        if self.architecture == "aarch64":
            return ("dot4",) if "asimddp" in self.features else ()
        vnni = "avx512_vnni" if self.vector_bytes == 64 else "avx_vnni"
        return ("dot4u", "dot2") if vnni in self.features else ("dot4n", "dot2")


def _add_feature(base: Target, suffix: str, feature: str, *flags: str) -> Target:
    name, flags = f"{base.name}-{suffix}", (*base.clang_flags, *flags)
    return replace(base, name=name, clang_flags=flags, features=base.features | {feature})


_AVX2 = Target("x86-64-v3", "x86_64", 32, 16, 32 * KIB, 512 * KIB, ("-march=x86-64-v3",))
_AVX512 = Target(
    "x86-64-v4", "x86_64", 64, 32, 32 * KIB, 1024 * KIB,
    ("-march=x86-64-v4", "-mprefer-vector-width=512"),
)  # fmt: skip
_NEON = Target("aarch64", "aarch64", 16, 32, 64 * KIB, 1024 * KIB, ("-march=armv8-a",))
_WITH_DOTS = (
    _add_feature(_AVX2, "vnni", "avx_vnni", "-mavxvnni"),
    _add_feature(_AVX512, "vnni", "avx512_vnni", "-mavx512vnni"),
    _add_feature(_NEON, "dotprod", "asimddp", "-march=armv8.2-a+dotprod"),
)
TARGETS = {target.name: target for target in (_AVX2, _AVX512, _NEON, *_WITH_DOTS)}


def find_target(name: str = "host") -> Target:
    if name == "host":
        return _detect_host()
    if name not in TARGETS:
        raise OptionError(f"unknown target {name!r}; choose from host, {', '.join(TARGETS)}")
    return TARGETS[name]


def list_required_features(name: str) -> list[str]:
    """Return the features that a processor needs to run code built with `list_clang_flags`."""
    target = find_target(name)
    if name == "host":
        return sorted(host_features())
    return sorted(FAMILY_FEATURES[target.vector_bytes] | target.features)


def list_clang_flags(name: str) -> list[str]:
    """Return the flags that limit generated code to the target's `list_required_features`.

    `-march=native` selects the scheduling model, but also enables all that CPUID reports, which
    includes features that /proc/cpuinfo omits and features newer than our table.
    """
    flags = list(find_target(name).clang_flags)
    if name == "host":
        allowed = list_llvm_features(list_required_features(name))
        for feature in sorted(_query_clang_features(flags) - allowed):
            flags += ["-Xclang", "-target-feature", "-Xclang", f"-{feature}"]
    return flags


def _query_clang_features(flags: list[str]) -> set[str]:
    """Return each feature that clang enables or disables, given `flags`."""
    tools = find_toolchain()
    key = digest([tools.fingerprint, *flags, describe_processor()])
    if (feature_list := read_cache_file("features", key)) is None:
        arguments = *flags, "-S", "-emit-llvm", "-x", "c", "-", "-o", "-"
        text = tools.run(tools.clang, *arguments, input="void function(void) {}")
        write_cache_file(
            "features",
            key,
            feature_list := re.findall(r'"target-features"="(.*?)"', text)[0].encode(),
        )
    return {feature[1:] for feature in feature_list.decode().split(",")}


def check_host_supports_target(name: str) -> None:
    """Raise UnsupportedError if the host cannot execute code for the target `name`."""
    message = f"this processor cannot run code for the target {name}"
    if find_target(name).architecture != _detect_host().architecture:
        raise UnsupportedError(message)
    if missing := sorted(set(list_required_features(name)) - host_features()):
        raise UnsupportedError(f"{message}: it lacks {', '.join(missing)}")


@cache
def describe_processor() -> str:
    """Return the lines of /proc/cpuinfo that identify the first processor and its features."""
    with Path("/proc/cpuinfo").open() as lines:
        return "".join(line for line in takewhile(str.strip, lines) if line.startswith(_CPU_FIELDS))


@cache
def _detect_host() -> Target:
    features = set(Path("/proc/cpuinfo").read_text().split())
    flags: tuple[str, ...]
    if platform.machine() == "aarch64":
        family, flags = _NEON, ("-mcpu=native",)
    elif {"avx512f", "avx512bw", "avx512dq", "avx512vl"} <= features:
        family, flags = _AVX512, ("-march=native", *_AVX512.clang_flags[1:])
    elif {"avx2", "fma"} <= features:
        family, flags = _AVX2, ("-march=native",)
    else:
        raise UnsupportedError("this processor has none of AVX-512, AVX2 with FMA, and NEON")
    caches = _read_data_cache_sizes()
    return replace(
        family,
        name="host",
        clang_flags=flags,
        features=frozenset(x for target in TARGETS.values() for x in target.features & features),
        l1_bytes=caches.get(1, family.l1_bytes),
        l2_bytes=caches.get(2, family.l2_bytes),
        l3_bytes=caches.get(3, family.l3_bytes),
        cores=len(get_usable_cpus()),
        slow_gathers="AuthenticAMD" in features,
        slow_l2="GenuineIntel" in features,
    )


def _read_data_cache_sizes() -> dict[int, int]:
    """Return the bytes of each data cache level that the kernel reports."""
    return {
        int((size.parent / "level").read_text()): int(size.read_text().strip("K\n")) * KIB
        for size in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
        if (size.parent / "type").read_text().strip() != "Instruction"
    }
