"""Builds a copy of examples/consumer against the package, outside the checkout."""

import json
import os
import shlex
import shutil

import pytest
from commands import ROOT, run

COUNTED = "3 4 6 7 END_ID\n"
COMPONENTS = ROOT / "tests/package/components"
PRINTED = {
    "lm_head": "2\n",
    "ops": "2 0 1 3\n",
    "mpi": "MPI failed while duplicating the communicator: "
    "it is not initialized, or already finalized\n",
    "nccl": "communicator is null\n",
}
# As if the machine had none of the vendors' libraries.
NO_VENDORS = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("MPI", "PkgConfig")]
LIBRARY_ALONE = [f"-DTOKENDRAW_{part}=OFF" for part in ("CUDA", "TESTS", "EXAMPLES", "BENCHMARKS")]


@pytest.fixture
def consumer(tmp_path):
    return shutil.copytree(ROOT / "examples/consumer", tmp_path / "consumer")


def unpacked(build, folder):
    run("cpack", "--config", f"{build}/CPackConfig.cmake", "-B", folder / "archive")
    (archive,) = (folder / "archive").glob("tokendraw-*.tar.gz")
    run("tar", "-xf", archive, "-C", folder)
    (prefix,) = folder.glob("tokendraw-*")
    return prefix


@pytest.fixture(scope="module", params=["this build", "shared"])
def prefix(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    if request.param == "this build":
        return unpacked(os.environ["TOKENDRAW_BUILD"], folder)
    build = folder / "build"
    run("cmake", "-S", ROOT, "-B", build, "-DBUILD_SHARED_LIBS=ON", *LIBRARY_ALONE)
    run("cmake", "--build", build)
    prefix = unpacked(build, folder)
    shutil.rmtree(build)
    assert list(prefix.rglob("libtokendraw.so"))
    return prefix


def build_and_test(consumer, *options):
    build = consumer / "build"
    # The scan would add flags that are not ours.
    visible = ("-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", "-DCMAKE_CXX_SCAN_FOR_MODULES=OFF")
    run("cmake", "-S", consumer, "-B", build, *visible, *options)
    run("cmake", "--build", build)
    assert "100% tests passed out of 2" in run("ctest", "--test-dir", build, "--output-on-failure")
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if entry["file"].startswith(f"{consumer}/count."):
            forced = [flag for flag in shlex.split(entry["command"]) if flag[:2] in ("-W", "-f")]
            assert not forced
    return build


def test_find_package(prefix, consumer):
    build_and_test(consumer, f"-DCMAKE_PREFIX_PATH={prefix}", *NO_VENDORS)


def test_find_package_with_components(prefix, tmp_path):
    run("cmake", "-S", COMPONENTS, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    for component, printed in PRINTED.items():
        if component != "nccl" or list(prefix.rglob("libtokendraw_nccl.*")):
            assert run(tmp_path / component) == printed


def test_a_component_names_what_it_lacks(prefix, tmp_path):
    with pytest.raises(AssertionError, match=r"tokendraw::mpi\s+needs\s+MPI"):
        run("cmake", "-S", COMPONENTS, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", *NO_VENDORS)


def test_missing_vendors_matter_only_to_a_target_that_is_asked_for(tmp_path):
    configure = ("cmake", "-S", ROOT, "-B", tmp_path, *LIBRARY_ALONE, *NO_VENDORS)
    assert "Leaving out tokendraw::ops, which needs lapacke, openblas" in run(*configure)
    with pytest.raises(AssertionError, match="TOKENDRAW_MPI is on"):
        run(*configure, "-DTOKENDRAW_MPI=ON")


def pkg_config(prefix, monkeypatch, name):
    (description,) = prefix.rglob(f"{name}.pc")
    monkeypatch.setenv("PKG_CONFIG_PATH", os.fspath(description.parent), prepend=":")
    monkeypatch.setenv("LD_LIBRARY_PATH", os.fspath(description.parents[1]), prepend=":")
    return shlex.split(run("pkg-config", "--cflags", "--libs", name))


@pytest.mark.parametrize(
    ("compiler", "source"),
    [("cc -std=c23 -pedantic-errors", "count.c"), ("c++ -std=c++20", "count.cpp")],
)
def test_pkg_config(prefix, consumer, monkeypatch, compiler, source):
    flags = pkg_config(prefix, monkeypatch, "tokendraw")
    run(*compiler.split(), source, "-o", "count", *flags, cwd=consumer)
    assert run(consumer / "count") == COUNTED


@pytest.mark.parametrize(
    ("compiler", "source"),
    [
        ("c++ -std=c++20", "lm_head.cpp"),
        ("cc -std=c99 -pedantic-errors", "ops.c"),
        ("mpicxx -std=c++20", "mpi.cpp"),
    ],
)
def test_pkg_config_with_a_component(prefix, tmp_path, monkeypatch, compiler, source):
    component = source.split(".")[0]
    flags = pkg_config(prefix, monkeypatch, f"tokendraw-{component}")
    run(*compiler.split(), COMPONENTS / source, "-o", tmp_path / component, *flags)
    assert run(tmp_path / component) == PRINTED[component]


def test_fetch_content_leaves_the_parent_alone(repository, consumer, monkeypatch):
    monkeypatch.delenv("CMAKE_BUILD_TYPE")
    url = repository.as_uri()
    build = build_and_test(consumer, f"-DTOKENDRAW_GIT_URL={url}", "-DTOKENDRAW_CUDA=OFF")
    assert "\nCMAKE_BUILD_TYPE:STRING=\n" in (build / "CMakeCache.txt").read_text()
    run("cmake", "--install", build, "--prefix", consumer / "installed")
    assert not (consumer / "installed").exists()
