import ast
import os
import subprocess
import sys
import sysconfig
import zipfile
from graphlib import TopologicalSorter

from tests.commands import ROOT

PACKAGE = ROOT / "sparsebeam_cli"
LAYERS = [
    {"__main__"},
    {"cli"},
    {"__init__", "api"},
    {"pipeline"},
    {"views"},
    {"config"},
    {"sources"},
    {"estimators", "levels", "checks"},
    {"fitting"},
    {"spectra"},
    {"io"},
    {"problem"},
    {"physics"},
    {"solvers"},
    {"settings"},
    {"limits", "datatypes"},
    {"errors", "version"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def test_imports_point_one_way():
    upward = []
    for path in PACKAGE.rglob("*.py"):
        home = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("sparsebeam_cli."):
                target = node.module.split(".")[1]
                if DEPTH[target] < DEPTH[home]:
                    upward.append(f"{path.relative_to(PACKAGE)} imports {node.module}")
    assert not upward


def test_the_wheel_is_whole_and_localizes_the_sample_from_elsewhere(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        packed = {name for name in archive.namelist() if name.startswith("sparsebeam_cli/")}
    files = (path for path in PACKAGE.rglob("*") if path.is_file())
    assert packed == {p.relative_to(ROOT).as_posix() for p in files if "__pycache__" not in p.parts}
    # Without `site`, the dependencies are found and an editable install of the checkout is not.
    search_path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("platlib")])
    sample = [ROOT / "sample_data/quickstart.wav", "-c", ROOT / "configs/quickstart.yaml"]
    table = subprocess.check_output(
        [sys.executable, "-S", "-m", "sparsebeam_cli", "localize", *sample],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": search_path},
        text=True,
    )
    assert abs(float(table.splitlines()[2].split()[4]) - 70) < 0.5


def test_no_modules_import_each_other_in_a_circle():
    imports = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): {
            module
            for node in ast.parse(path.read_text(encoding="utf-8")).body
            if isinstance(node, ast.ImportFrom)
            for module in (node.module, *(f"{node.module}.{each.name}" for each in node.names))
        }
        for path in PACKAGE.rglob("*.py")
    }
    assert set(TopologicalSorter(imports).static_order()) >= set(imports)  # raises on a circle
