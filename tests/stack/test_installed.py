"""The package works away from its checkout."""

import json
import subprocess
import sys
import venv

import pytest

from support.paths import ROOT


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=900, **options)


def build_wheel(folder):
    # By way of a source archive, so that nothing stale in the checkout's build folder gets in.
    run(sys.executable, "-m", "build", "--outdir", folder / "dist", ROOT)
    (wheel,) = (folder / "dist").glob("*.whl")
    return wheel


def demo(folder, *arguments):
    program = folder / "env/bin/peerloom"
    return json.loads(run(program, "demo", "--json", *arguments, cwd=folder).stdout)


def test_the_wheel_runs_the_demo_on_a_text_file(alone, tmp_path):
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    wheel = build_wheel(tmp_path)
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", wheel)
    # Borrows the dependencies. A folder named here brings no editable install with it.
    (packages,) = (tmp_path / "env/lib").glob("*/site-packages")
    borrowed = [path for path in sys.path if path.endswith("site-packages")]
    (packages / "borrowed.pth").write_text("\n".join(borrowed))
    source = run(python, "-c", "import peerloom.cli as c; print(c.__file__)", cwd=tmp_path)
    assert source.stdout.decode().startswith(str(packages))

    (tmp_path / "poem.txt").write_text("one\n\nzwei\r\n三", "utf-8")
    report = demo(tmp_path, "--input", "poem.txt")
    assert (report["converged"], report["peers"], report["messages"]) == (True, 8, 3)
    source, orphan = report["cut"]
    assert source in report["suppliers_before"][orphan]
    assert source not in report["suppliers_after"][orphan] != []


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_fresh_install_with_its_dependencies_runs_the_demo(alone, tmp_path, origin):
    venv.create(tmp_path / "env", with_pip=True)
    package = build_wheel(tmp_path) if origin == "wheel" else f"git+{ROOT.as_uri()}"
    run(tmp_path / "env/bin/pip", "install", "--quiet", package)
    assert demo(tmp_path)["converged"]
