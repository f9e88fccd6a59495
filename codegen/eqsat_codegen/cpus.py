"""The processors that EQSAT_TARGET_CPU can name, with the instructions that generated code may use on each."""

from eqsat.errors import unknown_name

_V1 = ("64bit", "cmov", "cx8", "fxsr", "mmx", "sse", "sse2")
_SSSE3 = (*_V1, "sse3", "ssse3", "cx16", "sahf")
_V2 = (*_SSSE3, "sse4.1", "sse4.2", "crc32", "popcnt")
_AVX = (*_V2, "avx", "xsave")
_V3 = (*_AVX, "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe")
_V4 = (*_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")
_ICE_LAKE = (*_V4, "avx512vbmi", "avx512vbmi2", "avx512vnni", "avx512bitalg", "avx512vpopcntdq", "gfni")

_FAMILIES = (
    ("x86_64", _V1, "x86-64 k8 opteron athlon64 nocona amdfam10 barcelona"),
    ("x86_64", _SSSE3, "core2 penryn bonnell atom btver1"),
    ("x86_64", _V2, "x86-64-v2 nehalem corei7 westmere silvermont goldmont goldmont-plus tremont"),
    ("x86_64", _AVX, "sandybridge corei7-avx bdver1"),
    ("x86_64", (*_AVX, "f16c"), "ivybridge core-avx-i btver2"),
    ("x86_64", (*_AVX, "f16c", "fma"), "bdver2 bdver3"),
    ("x86_64", _V3, "x86-64-v3 haswell core-avx2 broadwell skylake bdver4 znver1 znver2 znver3"),
    ("x86_64", _V3, "alderlake raptorlake meteorlake arrowlake lunarlake pantherlake gracemont sierraforest"),
    ("x86_64", _V4, "x86-64-v4 skylake-avx512 skx cascadelake cooperlake cannonlake"),
    ("x86_64", _ICE_LAKE, "icelake-client icelake-server tigerlake rocketlake znver4 znver5"),
    ("x86_64", _ICE_LAKE, "sapphirerapids emeraldrapids graniterapids"),
    ("aarch64", ("neon", "fp-armv8"), "cortex-a53 cortex-a55 cortex-a57 cortex-a72 cortex-a76 cortex-a78 cortex-x1"),
    ("aarch64", ("neon", "fp-armv8"), "neoverse-n1 neoverse-n2 neoverse-v1 neoverse-v2 ampere1 a64fx grace"),
    ("aarch64", ("neon", "fp-armv8"), "apple-m1 apple-m2 apple-m3 apple-m4"),
)
CPUS = {name: (family, features) for family, features, names in _FAMILIES for name in names.split()}


def describe(cpu: str) -> tuple[str, tuple[str, ...]]:
    """A processor's architecture and features."""
    if cpu not in CPUS:
        raise unknown_name("EQSAT_TARGET_CPU", cpu, CPUS)
    return CPUS[cpu]


def architecture(triple: str) -> str:
    return triple.partition("-")[0].replace("arm64", "aarch64")
