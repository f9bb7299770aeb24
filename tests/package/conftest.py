import shutil

import pytest
from commands import ROOT, run


@pytest.fixture(scope="session", autouse=True)
def build_environment():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        patch.setenv("CMAKE_GENERATOR", "Ninja")
        patch.setenv("CMAKE_BUILD_TYPE", "Release")
        if shutil.which("ccache"):
            patch.setenv("CMAKE_CXX_COMPILER_LAUNCHER", "ccache")
        yield


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A git repository with the files of the working tree, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    listing = run("git", "-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard")
    for name in listing.splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com")
    run(*git, "init", "--initial-branch=main")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message=Snapshot")
    return folder
