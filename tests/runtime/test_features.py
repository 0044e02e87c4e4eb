"""clang may use only the features that saved programs and C libraries check for."""

import re
from dataclasses import replace

import pytest

from treadle.errors import UnsupportedError
from treadle.runtime import target
from treadle.runtime.features import FAMILY_FEATURES, PROBES, list_llvm_features
from treadle.runtime.toolchain import find_toolchain

BFLOAT_CONVERSION = """
define <8 x bfloat> @convert(<8 x float> %x) {
  %y = fptrunc <8 x float> %x to <8 x bfloat>
  ret <8 x bfloat> %y
}"""


def run_clang(flags, language, source):
    tools = find_toolchain()
    return tools.run(tools.clang, *flags, "-S", "-x", language, "-", "-o", "-", input=source)


def list_enabled_features(flags):
    text = run_clang([*flags, "-emit-llvm"], "c", "void function(void) {}")
    features = re.search(r'"target-features"="(.*?)"', text)[1].split(",")
    return {feature[1:] for feature in features if feature[0] == "+"}


def simulate_host(monkeypatch, family, native_flag, features):
    """clang finds the processor `native_flag`, and /proc/cpuinfo names only `features`."""
    host = target.TARGETS[family]
    flags = (native_flag, f"--target={host.architecture}-linux-gnu")
    monkeypatch.setattr(
        target, "_detect_host", lambda: replace(host, name="host", clang_flags=flags)
    )
    monkeypatch.setattr(target, "host_features", lambda: frozenset(features))
    return flags


@pytest.mark.parametrize("name", ["host", "x86-64-v3", "x86-64-v3-vnni", "x86-64-v4-vnni"])
def test_clang_enables_exactly_the_required_features(name):
    triple = f"--target={target.find_target(name).architecture}-linux-gnu"
    enabled = list_enabled_features([triple, *target.list_clang_flags(name)])
    baseline = list_llvm_features([])
    assert enabled - baseline == list_llvm_features(target.list_required_features(name)) - baseline


@pytest.mark.parametrize(
    ("family", "native_flag"),
    [("x86-64-v4", "-march=diamondrapids"), ("aarch64", "-mcpu=neoverse-v2")],
)
def test_host_build_of_a_newer_processor_uses_only_listed_features(
    monkeypatch, family, native_flag
):
    features = PROBES[target.TARGETS[family].architecture].keys() - {"avx_ifma", "sve2"}
    native_flags = simulate_host(monkeypatch, family, native_flag, features)
    allowed = list_llvm_features(target.list_required_features("host"))
    enabled = list_enabled_features(target.list_clang_flags("host"))
    assert enabled <= allowed and {"avx512vnni", "dotprod"} & enabled
    assert {"egpr", "sve2"} & (list_enabled_features(native_flags) - allowed)


def test_host_build_emits_no_instruction_that_cpuinfo_omits(monkeypatch):
    native_flags = simulate_host(monkeypatch, "x86-64-v3", "-march=arrowlake", FAMILY_FEATURES[32])
    instruction = "vcvtneps2bf16"  # Of AVX-NE-CONVERT.
    assert instruction in run_clang(native_flags, "ir", BFLOAT_CONVERSION)
    assert instruction not in run_clang(target.list_clang_flags("host"), "ir", BFLOAT_CONVERSION)


def test_named_target_is_rejected_with_the_missing_feature(monkeypatch):
    simulate_host(monkeypatch, "x86-64-v3", "-march=native", FAMILY_FEATURES[32] - {"movbe"})
    with pytest.raises(UnsupportedError, match="target x86-64-v3: it lacks movbe"):
        target.check_host_supports_target("x86-64-v3")
