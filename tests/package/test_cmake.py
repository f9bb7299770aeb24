"""Builds a copy of examples/consumer against the package, outside the checkout."""

import json
import os
import shlex
import shutil

import pytest
from commands import ROOT, run

COUNTED = "3 4 6 7 END_ID\n"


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
    left_out = [f"-DTOKENDRAW_{part}=OFF" for part in ("CUDA", "TESTS", "EXAMPLES", "BENCHMARKS")]
    run("cmake", "-S", ROOT, "-B", build, "-DBUILD_SHARED_LIBS=ON", *left_out)
    run("cmake", "--build", build)
    prefix = unpacked(build, folder)
    shutil.rmtree(build)
    assert list(prefix.rglob("libtokendraw.so"))
    return prefix


def build_and_test(consumer, *options):
    build = consumer / "build"
    run("cmake", "-S", consumer, "-B", build, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", *options)
    run("cmake", "--build", build)
    assert "0 tests failed out of 2" in run("ctest", "--test-dir", build, "--output-on-failure")
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if entry["file"].startswith(f"{consumer}/count."):
            forced = [flag for flag in shlex.split(entry["command"]) if flag[:2] in ("-W", "-f")]
            assert not forced
    return build


def test_find_package(prefix, consumer):
    build_and_test(consumer, f"-DCMAKE_PREFIX_PATH={prefix}")


@pytest.mark.parametrize(
    ("compiler", "source"),
    [("cc -std=c99 -pedantic-errors", "count.c"), ("c++ -std=c++20", "count.cpp")],
)
def test_pkg_config(prefix, consumer, monkeypatch, compiler, source):
    (description,) = prefix.rglob("tokendraw.pc")
    monkeypatch.setenv("PKG_CONFIG_PATH", os.fspath(description.parent), prepend=":")
    monkeypatch.setenv("LD_LIBRARY_PATH", os.fspath(description.parents[1]), prepend=":")
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "tokendraw"))
    run(*compiler.split(), source, "-o", "count", *flags, cwd=consumer)
    assert run(consumer / "count") == COUNTED


def test_fetch_content_leaves_the_parent_alone(repository, consumer, monkeypatch):
    monkeypatch.delenv("CMAKE_BUILD_TYPE")
    url = repository.as_uri()
    build = build_and_test(consumer, f"-DTOKENDRAW_GIT_URL={url}", "-DTOKENDRAW_CUDA=OFF")
    assert "\nCMAKE_BUILD_TYPE:STRING=\n" in (build / "CMakeCache.txt").read_text()
    run("cmake", "--install", build, "--prefix", consumer / "installed")
    assert not (consumer / "installed").exists()
