import json
import random

import jsonschema
import numpy as np
import pytest
from click.testing import CliRunner
from ruamel.yaml import YAML

from sparsebeam_cli.cli.main import main
from sparsebeam_cli.config.loading import load_config
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.estimators.registry import METHODS
from tests.commands import ROOT, succeed

CLEAN = """\
input:
  calibration: 1e-3
array:
  positions: geometry/mics.csv
grid:
  kind: broadside
  angle_deg: {start: -90, stop: 90, step: 1}
spectrum:
  window: rectangular
  frequencies_hz: [4000]
  bands: third-octave
method:
  name: fused-lasso
  mu_1: 10%
"""


@pytest.fixture
def load(tmp_path):
    (tmp_path / "geometry").mkdir()
    (tmp_path / "geometry/mics.csv").write_text("0,0,0\n0.1,0,0\n")

    def loaded(text, *overrides):
        (tmp_path / "c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(tmp_path / "c.yaml", overrides).config

    return loaded


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("third-octave", "Third_Octave").replace("fused-lasso", "Fused-LASSO"),
        CLEAN.replace("method", "Method").replace("name", "NAME").replace("_hz", "_Hz"),
        "---\n# 20 °C\n\n" + CLEAN + "medium:\nregions:\n",
        CLEAN.replace("  kind: broadside\n", ""),
        CLEAN.replace("[4000]", "4000"),
    ],
)
def test_a_config_as_users_save_it_is_the_clean_one(load, text):
    assert load(text) == load(CLEAN)
    assert load(text).array.positions == [[0, 0, 0], [0.1, 0, 0]]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("window", "windw", ["line 9", "spectrum.windw", "did you mean window?"]),
        ("spectrum:", "spectra:", ["line 8", "did you mean spectrum?"]),
        ("step:", "stpe:", ["line 7", "did you mean step?"]),
        (", step: 1", "", ["line 7", "grid.angle_deg.step is missing"]),
        ("step: 1", "step: 0", ["line 7", "greater than 0"]),
        ("stop: 90", "stop: -91", ["line 7", "stop is below start"]),
        ("stop: 90", "stop: 180", ["between -90 and 90"]),
        ("{start: -90, stop: 90, step: 1}", "-90:1:45", ["line 7", "'-90:1:45'", "a number"]),
        ("angle_deg", "azimuth_deg", ["azimuth_deg belongs to kind: directions"]),
        ("fused-lasso", "fused-laso", ["line 12", "did you mean fused-lasso?"]),
        ("fused-lasso", "cbf", ["line 14", "cbf does not use method.mu_1"]),
        ("mu_1", "mu1", ["line 14", "did you mean mu_1?"]),
        ("  mu_1: 10%", "block_size: 64", ["line 14", "did you mean spectrum.block_size?"]),
        ("rectangular", "kaiser", ["line 9", "'hann'"]),
        ("[4000]", "[4000, .nan]", ["line 10", "finite"]),
        ("[4000]", "[true]", ["line 10", "a number"]),
        ("[4000]", "[4000", ["line 11", "YAML"]),
        ("  window", "\twindow", ["line 9", "not tabs"]),
        ("  bands", "  window: hann\n  bands", ["line 11", "duplicate"]),
        ("  bands", "  Window: hann\n  bands", ["window is given twice"]),
        ("1e-3", "2024-13-01", ["quotes"]),
        ("1e-3", '"0.5"', ["line 2", "without quotes"]),
        ("1e-3", "0,5", ["line 2", "decimal point"]),
        ("kind: ", "kind:\N{NO-BREAK SPACE}", ["no-break spaces"]),
        ("mics.csv", "gone.csv", ["gone.csv"]),
    ],
)
def test_a_mistake_gets_its_line_and_its_fix(load, old, new, words):
    with pytest.raises(InputError) as refusal:
        load(CLEAN.replace(old, new))
    assert all(word in str(refusal.value) for word in words), refusal.value
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("# 20 °C".encode("cp1252"), "UTF-8"),
        ("#" * 2**21, "limit"),
        ("a: " + "[" * 5000 + "]" * 5000, "depth"),
        ("a: &a [*a]", "limit"),
        (
            "a0: &a0 [1]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
            "limit",
        ),
        ("- a list", "key: value"),
    ],
    ids=lambda value: value[:8] if isinstance(value, str) else "",
)
def test_files_that_are_no_config_are_refused(load, text, word):
    with pytest.raises(InputError, match=word):
        load(text)


def test_overrides_replace_keys_and_name_files_from_the_working_folder(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path / "geometry")
    config = load(CLEAN, "array.positions=mics.csv", "spectrum.range_hz=[1, 2]", "method.mu_1=2")
    assert (config.spectrum.frequencies_hz, config.spectrum.range_hz) == (None, [1, 2])
    assert len(config.array.positions) == config.method.mu_1 == 2
    with pytest.raises(InputError, match=r"^--set spectrum\.overlap=2: "):
        load(CLEAN, "spectrum.overlap=2")


@pytest.mark.parametrize("name", METHODS)
def test_the_resolved_config_loads_to_itself_and_fits_the_schema(name, schema):
    own = {"weights": [1.0, 2.0]} if name == "weighted-lasso" else {}
    given = {"array": {"positions": np.eye(3)}, "grid": {"azimuth_deg": 0}}
    config = load_config(given | {"method": {"name": name, **own}}).config
    resolved = config.model_dump(mode="json", exclude_none=True)
    assert load_config(resolved).config == config
    schema.validate(resolved)


@pytest.fixture(scope="module")
def schema():
    return jsonschema.Draft202012Validator(json.loads(succeed("schema").stdout))


def test_the_schema_takes_the_quick_start_and_marks_mistakes(schema):
    schema.validate(YAML(typ="safe").load(ROOT / "configs/quickstart.yaml"))
    schema.validate(YAML(typ="safe").load(succeed("init").stdout))
    assert not schema.is_valid({"method": {"name": "cbf", "mu_1": 1}})
    assert not schema.is_valid({"spectrum": {"blocksize": 1}})


def test_the_shell_completes_commands():
    asked = {
        "_SPARSEBEAM_COMPLETE": "bash_complete",
        "COMP_WORDS": "sparsebeam lo",
        "COMP_CWORD": "1",
    }
    assert CliRunner().invoke(main, prog_name="sparsebeam", env=asked).stdout == "plain,localize\n"


@pytest.mark.parametrize("seed", range(4))
def test_any_damage_to_a_config_is_loaded_or_refused_in_one_line(load, seed):
    rng = random.Random(seed)
    pieces = [*":-[]{},#&*!|>'\"% \n\t0e.~", "null", "1e999", "true", "? ", "!!binary ", "<<: "]
    messages = []
    for _ in range(100):
        start = rng.randrange(len(CLEAN))
        text = CLEAN[:start] + rng.choice(pieces) + CLEAN[start + rng.randrange(6) :]
        try:
            load(text)
        except InputError as error:
            messages.append(str(error))
    assert len(messages) > 50
    assert not [message for message in messages if "\n" in message]


def test_an_override_that_merely_holds_a_files_name_does_not_move_it(load, tmp_path, monkeypatch):
    (tmp_path / "work/geometry").mkdir(parents=True)
    (tmp_path / "work/geometry/mics.csv").write_text("0,0,0\n9,0,0\n")
    (tmp_path / "work/geometry/mics.csv.gains").write_text("2\n3\n")
    monkeypatch.chdir(tmp_path / "work")
    config = load(CLEAN, "input={calibration: geometry/mics.csv.gains}")
    assert config.array.positions == [[0, 0, 0], [0.1, 0, 0]]
    assert config.input.calibration == [2, 3]


def test_overriding_a_key_keeps_a_method_that_is_given_by_its_bare_name(load):
    method = load("method: bbf", "method.noise=white").method
    assert (method.name, method.noise) == ("bbf", "white")


def test_region_names_stay_as_they_were_typed(load):
    names = ["007", "1.10", "1.1", "1e3", "true", "null", "2024-01-01", "0x10"]
    text = "regions:\n" + "".join(f"  {name}: {{x_m: [0, 1]}}\n" for name in names)
    assert list(load(text).regions) == names
    assert list(load("", "regions={007: {x_m: [0, 1]}}").regions) == ["007"]


def test_array_units_serves_a_geometry_that_does_not_say(load, tmp_path):
    (tmp_path / "bare.csv").write_text("0,0\n100,0\n")
    (tmp_path / "said.csv").write_text("x_mm,y_mm\n0,0\n100,0\n")
    for positions in ("bare.csv", "said.csv", "[[0, 0], [100, 0]]"):
        config = load(f"array: {{positions: {positions}, units: mm}}")
        assert config.array.positions == [[0, 0, 0], [0.1, 0, 0]]
        assert load_config(config.model_dump(exclude_none=True)).config == config
    with pytest.raises(InputError, match=r"in mm by its own account, but array\.units is cm"):
        load("array: {positions: said.csv, units: cm}")


@pytest.mark.parametrize(
    ("table", "override", "cause"),
    [
        ("0,0\n45,0", "spectrum.range_hz=[100, 2000]", "45 m across .* millimetres"),
        ("0,0\n4.5,0", "medium.fluid=air", "centimetres"),
        ("x_mm,y_mm\n0,0\n0.5,0", "medium.fluid=air", "only 0.5 mm across"),
        ("0,0\n0.002,0", "medium.fluid=air", "only 2 mm across"),
        ("0,0\n0.002,0", "array.units=m", None),
        ("0,0\n45,0", "array.units=m", None),
        ("x_m,y_m\n0,0\n45,0", "medium.fluid=air", None),
        ("0,0\n45,0", "spectrum.range_hz=[1, 5]", None),
        ("0,0\n10,0", "medium.fluid=water", None),
    ],
)
def test_an_implausible_size_is_named(load, tmp_path, table, override, cause):
    (tmp_path / "m.csv").write_text(table.replace(",", " "))
    if cause is None:
        assert len(load("array: {positions: m.csv}", override).array.positions) == 2
        return
    with pytest.raises(InputError, match=cause):
        load("array: {positions: m.csv}", override)
