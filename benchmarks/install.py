"""Install the last commit as a stranger would, and try it. Needs git and uv.

python -m benchmarks.install [wheel] [git] [lowest]
"""

import argparse
import re
import shlex
import shutil
import socket
import sqlite3
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.installation import CHECKOUT, STUDY, Installation, clone, passed, require, run

_SHOWN = ("scikit-learn", "numpy", "fastapi", "pydantic")


def from_wheel(source: Path, folder: Path) -> None:
    (source / "cohort.csv").write_text("left,lying,about")
    run(
        "uv", "build", "--out-dir", folder.parent / "dist", source
    )  # the sdist, and from it the wheel
    (wheel,), (sdist,) = (folder.parent.glob(f"dist/*.{end}") for end in ("whl", "tar.gz"))
    check_archives(source, wheel, sdist)
    installed = Installation.with_pip(folder, sys.executable, wheel)
    check_basics(installed, "pip, from the wheel")
    check_missing_extras(installed)


def from_git(source: Path, folder: Path) -> None:
    installed = Installation.with_uv(folder, sys.executable, f"git+{source.as_uri()}")
    check_basics(installed, "uv, from a git URL")
    check_missing_extras(installed)


def at_lower_bounds(source: Path, folder: Path) -> None:
    # Only what pyproject.toml itself lists counts as direct.
    lowest = ("--resolution", "lowest-direct", "--all-extras", "-r", source / "pyproject.toml")
    installed = Installation.with_uv(folder, sys.executable, *lowest)
    run("uv", "pip", "install", "--python", installed.python, "--no-deps", source)
    check_basics(installed, "every dependency at its lower bound")
    for extra in _EXTRAS:
        check_extra(installed, extra)


def check_archives(source: Path, wheel: Path, sdist: Path) -> None:
    tracked = set(run("git", "ls-files", "service", folder=source)[0].split())
    with zipfile.ZipFile(wheel) as archive:
        in_wheel = {f"service/{name}" for name in archive.namelist() if ".dist-info/" not in name}
    with tarfile.open(sdist) as tar:
        in_sdist = {name.partition("/")[2] for name in tar.getnames()}
    in_sdist -= {"PKG-INFO", "pyproject.toml", "README.md", ".gitignore"}
    for path, found in ((wheel, in_wheel), (sdist, in_sdist)):
        require(found == tracked, f"stray in {path.name}, or missing: {sorted(found ^ tracked)}")
    passed(f"the wheel and the sdist hold the package's {len(tracked)} files and nothing stray")


def check_basics(installed: Installation, how: str) -> None:
    passed(f"{how}: {installed.versions(*_SHOWN)}")
    installed.check_demo()
    installed.check_report()
    old = shutil.copy(CHECKOUT / "tests/fixtures/records/format-0001.db", installed.folder)
    before = _revision(old)
    listing, _ = installed.reticent("records", "list", "--records", old)
    require(_revision(old) > before and listing, "old records were not migrated")
    passed(f"records migrate from format {before} to {_revision(old)}")


def check_missing_extras(installed: Installation) -> None:
    for extra, use in _EXTRAS.items():
        said = use(installed)
        named = re.search(rf"needs the {extra} extra\. Run: (.*\")", said)
        require(named, f"no install command for {extra} in: {said}")
        command = shlex.split(named[1] if named else "")
        require(not any(word.startswith("reticent") for word in command), "it asks an index for us")
        run(*command, folder=installed.folder)
        check_extra(installed, extra, f", after {shlex.join(command)}")


def check_extra(installed: Installation, extra: str, after: str = "") -> None:
    said = _EXTRAS[extra](installed)
    require(re.search(_WORKING[extra], said) and " extra. Run" not in said, f"{extra}: {said}")
    passed(f"the {extra} extra is in use{after.replace(f'{installed.folder}/', '')}")


def _dask(installed: Installation) -> str:
    with _closed_port() as port:
        flags = ("--scheduler", f"tcp://127.0.0.1:{port}", "--out", "unwritten")
        return installed.reticent("evaluate", STUDY, "--quick", *flags, status=1)[1]


def _postgres(installed: Installation) -> str:
    with _closed_port() as port:
        url = f"postgresql://reticent@127.0.0.1:{port}/reticent"
        return installed.reticent("records", "list", "--records", url, status=1)[1]


_EXTRAS = {"dask": _dask, "postgres": _postgres}
# No cluster or database is started. Their clients show that they work by finding none.
_WORKING = {"dask": "No Dask scheduler answers", "postgres": "refused"}


@contextmanager
def _closed_port() -> Iterator[int]:
    """A loopback port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def _revision(records: str | Path) -> str:
    with closing(sqlite3.connect(records)) as database:
        return str(database.execute("SELECT version_num FROM alembic_version").fetchone()[0])


def main() -> None:
    ways = {"wheel": from_wheel, "git": from_git, "lowest": at_lower_bounds}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ways", nargs="*", metavar="|".join(ways), default=list(ways))
    chosen = parser.parse_args().ways
    require(set(chosen) <= set(ways), f"choose among {', '.join(ways)}")
    with tempfile.TemporaryDirectory(prefix="reticent-install-") as scratch:
        source = clone(Path(scratch))
        for name in chosen:
            ways[name](source, Path(scratch) / name)


if __name__ == "__main__":
    main()
