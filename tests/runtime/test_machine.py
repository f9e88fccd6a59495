import json
import os
import platform

import numpy as np
import pytest

from eqsat.cli import main
from eqsat.errors import ProgramError, UnsupportedError
from eqsat.ir.scalar_ops import SCALAR_OPS
from eqsat.ir.types import F16, F32
from eqsat_codegen import cpus, host
from eqsat_codegen.machine import current_machine, forget_machine, named_machine, uncalibrated_machine
from eqsat_codegen.native import calibration, jit
from eqsat_codegen.native.entry import load
from written_kernels import binary_program


@pytest.fixture
def profile(tmp_path, monkeypatch):
    monkeypatch.setenv("EQSAT_PROFILE", str(tmp_path / "my profile.json"))
    return tmp_path / "my profile.json"


@pytest.mark.parametrize(
    ("cpu", "width", "fma"),
    [("x86-64", 16, False), ("sandybridge", 32, False), ("haswell", 32, True), ("skx", 64, True)],
)
def test_a_named_cpu_has_its_features(cpu, width, fma, monkeypatch):
    monkeypatch.setenv("EQSAT_TARGET_CPU", cpu)
    assert (current_machine().vector_bytes, current_machine().has("fma")) == (width, fma)


def test_llvm_knows_each_name(capfd):
    assert all(jit.compile_object("define void @f() {ret void}", named_machine(cpu)) for cpu in cpus.CPUS)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [("EQSAT_TARGET_CPU", "haswel", "Did you mean 'haswell'"), *(("EQSAT_NUM_THREADS", n, "whole") for n in "0x")],
)
def test_a_bad_setting_is_named(name, value, words, monkeypatch):
    monkeypatch.setenv(name, value)
    with pytest.raises(ProgramError, match=f"{name}.*{words}"):
        current_machine()


def test_code_for_another_processor_does_not_run():
    with pytest.raises(UnsupportedError, match="cannot run"):
        load(binary_program(4), named_machine("neoverse-n1" if platform.machine() == "x86_64" else "haswell"))


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_threads_follow_the_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert host.usable_cpus() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return root


@pytest.mark.parametrize(
    ("group", "files", "quota"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 2.5),
        (
            "3:cpu,cpuacct:/gone",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            0.5,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, np.inf),
    ],
)
def test_the_quota_of_a_control_group(group, files, quota, tmp_path):
    tree(tmp_path, {"proc/self/cgroup": group} | {f"sys/fs/cgroup/{name}": text for name, text in files.items()})
    assert host.cpu_quota(tmp_path) == quota and 1 <= host.usable_cpus(tmp_path) <= max(quota, 1)


def test_cache_sizes_come_from_the_system(tmp_path):
    caches = [("Data", "1", "64K"), ("Instruction", "1", "32K"), ("Unified", "2", "2M")]
    files = {
        f"sys/devices/system/cpu/cpu0/cache/index{k}/{name}": text
        for k, cache in enumerate(caches)
        for name, text in zip(("type", "level", "size"), cache)
    }
    assert host.cache_sizes(tree(tmp_path, files)) == (64 << 10, 2 << 20, 2 << 20)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_profile_sets_what_it_names(profile, encoding):
    text = json.dumps({"version": 1, "vector_rate": 3e9, "op_flops": {"float32": {"exp": 99}}}, indent=1)
    profile.write_text(text, encoding, newline="\r\n")
    machine = current_machine()
    assert (machine.vector_rate, machine.op_flops("exp", F32)) == (3e9, 99)
    assert machine.op_flops("exp", F16) == uncalibrated_machine().op_flops("exp", F16)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "json:1:1"),
        ('{"version": 1,\n "cpu" 3}', "json:2:8"),
        ("[]", "must be an object"),
        ('{"version": 2}', "'version'"),
        ('{"version": 1, "vector_rat": 1}', "Did you mean 'vector_rate'"),
        ('{"version": 1, "wake_seconds": NaN}', "'wake_seconds'"),
        ('{"version": 1, "bandwidth": {"l1": 1}}', "bandwidth.l2"),
        ('{"version": 1, "op_flops": {"float32": {"exp": "3"}}}', "op_flops.float32.exp"),
    ],
)
def test_a_malformed_profile_names_the_key_or_line(profile, text, words):
    profile.write_text(text)
    with pytest.raises(ProgramError, match=words):
        current_machine()


def test_calibrate_replaces_even_a_malformed_profile(profile, monkeypatch, capsys):
    monkeypatch.setattr(calibration, "SCALAR_OPS", {name: SCALAR_OPS[name] for name in ("add", "lt", "exp")})
    monkeypatch.setattr(calibration, "_LARGEST_FOOTPRINT", 8 << 20)
    profile.write_text("{")
    assert main(["calibrate", "--seconds", "0"]) == 0 and str(profile) in capsys.readouterr().out
    saved, machine = json.loads(profile.read_text()), current_machine()
    assert machine.bandwidth == tuple(saved["bandwidth"].values())
    assert machine.op_flops("exp", F32) == saved["op_flops"]["float32"]["exp"]
    forget_machine()
