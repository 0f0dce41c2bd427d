import json
import time

import h5py
import meshio
import numpy as np
import openpyxl
import pandas
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.tables.geometry import in_metres, read_geometry, read_points
from sparsebeam_cli.io.tables.numbers import read_numbers

CLEAN_M = [[0.1, -0.25, 0], [0.5, 0.125, 0], [-1.5, 0, 0], [0, 0.75, 0]]


def read_positions(path):
    return in_metres(read_geometry(path))


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return tmp_path / "table.csv"

    return save


def as_a_user_saves_it(rng, mics_m):
    """The text of a geometry table, with every habit drawn at random."""

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    separator = pick(",", ", ", ";", "\t", "\t\t", " ", "   ")
    mark = pick(".", ",") if "," not in separator else "."
    has_header = pick(True, True, False)
    unit, scale = pick(("", 1), ("m", 1), ("mm", 1000), ("cm", 100)) if has_header else ("", 1)
    axes = list(range(pick(2, 3) if not mics_m[:, 2].any() else 3))
    if has_header:
        axes = pick(axes, axes[::-1])
    style = (
        pick("{}_{}", "{} [{}]", "{} ({})", "{}/{}", "{} in {}") if unit else pick("{}", "pos_{}")
    )
    names = [style.format(pick(str.lower, str.upper)("xyz"[axis]), unit) for axis in axes]
    number = pick("{:.6f}", "{:.8e}", "{:+.9g}", '"{:.6f}"')
    rows = [
        [number.format(scale * mic_m[axis]).replace(".", mark) for axis in axes] for mic_m in mics_m
    ]
    label = pick(None, "{}", "M{}", '"Point {}"')
    if label and (has_header or len(axes) == 3 or label != "{}"):
        first = pick(0, 1)
        names = [pick("name", "channel", "Mic", "No.", "id"), *names]
        rows = [[label.format(first + at), *row] for at, row in enumerate(rows)]
    if pick(False, False, True):
        names, rows = [*names, "description"], [[*row, '"left, 2 up"'] for row in rows]
    lines = [separator.join(row) + pick("", "", " ") for row in rows]
    for extra in ("", "# moved on 3 May, by 2 mm", separator * 2):
        if pick(False, True):
            lines.insert(rng.integers(len(lines) + 1), extra)
    if has_header:
        lines.insert(0, pick("", "", "# ") + separator.join(names))
    title = pick([], ["Array 7, 500 mm ring"], ["Measured 2024-03-01", ""], ["% 64 microphones"])
    return (
        pick("", "\ufeff") + pick("\n", "\r\n", "\r").join(title + lines) + pick("", "\n", "\n\n")
    )


def test_any_mix_of_habits_gives_the_clean_geometry(saved):
    for seed in range(1500):
        rng = np.random.default_rng(seed)
        mics_m = rng.uniform(-2, 2, (rng.integers(2, 12), 3)).round(5) * [1, 1, seed % 2]
        text = as_a_user_saves_it(rng, mics_m)
        assert_allclose(read_positions(saved(text)), mics_m, atol=1e-9, err_msg=text)


@pytest.mark.parametrize("fault", ["", "nan", "#N/A", "0.1.2", "O.5", "abc", "12 mm", "1e999"])
@pytest.mark.parametrize("header", ["", "x,y,z\n"])
def test_a_faulty_cell_anywhere_is_refused_and_its_row_never_dropped(saved, header, fault):
    for row, column in np.ndindex(4, 3):
        cells = [[str(value) for value in mic_m] for mic_m in CLEAN_M]
        cells[row][column] = fault
        with pytest.raises(InputError, match=f"Line {row + 1 + bool(header)} "):
            read_positions(saved(header + "\n".join(map(",".join, cells))))


@pytest.mark.parametrize(
    "text",
    [
        "Positions in cm\n10 -25\n50 12.5\n-150 0\n0 75",
        "x;y\nmm;mm\n100;-250\n500;125\n-1500;0\n0;750",
        "x,y,z (mm)\n100,-250,0\n500,125,0\n-1500,0,0\n0,750,0",
        "x,y,unit\n10,-25,cm\n50,12.5,cm\n-150,0,cm\n0,75,cm",
        ",x,y\n0,0.1,-0.25\n1,0.5,0.125\n2,-1.5,0\n3,0,0.75",
        '"y" "x"\n"1" -0.25 0.1\n"2" 0.125 0.5\n"3" 0 -1.5\n"4" 0.75 0',
        "name y x\nMic 1 -0.25 0.1\nMic 2 0.125 0.5\nMic 3 0 -1.5\nMic 4 0.75 0",
        "x,y,gain\n0.1,\N{MINUS SIGN}0.25,2\n.5,.125,2  # new\n-1.5,0,2\n0,0.75,1\nEnd of list",
        "0.1 0.5 -1.5 0\n-0.25 0.125 0 0.75\n0 0 0 0",
        "x,0.1,0.5,-1.5,0\ny,-0.25,0.125,0,0.75",
        "4\n0.1 -0.25 0\n0.5 0.125 0\n-1.5 0 0\n0 0.75 0",
        "a,0.1,-0.25\nb,0.5,0.125\nc,-1.5,0\nd,0,0.75\nTotal,-0.9,0.625",
        "mic,arm,x_mm,y_mm,diameter_mm\n0,0,100,-250,4\n1,0,500,125,4\n2,1,-1500,0,6\n3,1,0,750,6",
        "serial,x,y,delay\n13,0.1,-0.25,3\n11,0.5,0.125,1\n12,-1.5,0,2\n10,0,0.75,0",
        "mic,channel,x,y\nM4,1,0.1,-0.25\nM1,2,0.5,0.125\nM3,3,-1.5,0\nM2,5,0,0.75",
        "x,y,capsule,unit\n0.1,-0.25,4,mm\n0.5,0.125,4,mm\n-1.5,0,4,mm\n0,0.75,4,mm",
        "name,x,y\nR1,0.1,-0.25\nR2,0.5,0.125\nL1,-1.5,0\nL2,0,0.75",
        "mic,M1,M2,M3,M4\nx [cm],10,50,-150,0\ny [cm],-25,12.5,0,75",
        json.dumps({"units": "cm", "microphones": (100 * np.array(CLEAN_M)).tolist()}),
        '<A unit="cm">'
        + "".join(f'<pos x="{100 * x}" y="{100 * y}"/>' for x, y, _ in CLEAN_M)
        + "</A>",
        json.dumps({"speed": 343, "microphones": CLEAN_M}),
        "<MicArray>" + "".join(f'<pos X="\t{x} " Y="{y}"/>' for x, y, _ in CLEAN_M) + "</MicArray>",
    ],
)
def test_other_forms(saved, text):
    assert_allclose(read_positions(saved(text)), CLEAN_M, atol=1e-12)


def test_a_line_in_whole_metres_is_no_index(saved):
    assert read_positions(saved("0,0,0\n1,0,0\n2,0,0"))[:, 0].tolist() == [0, 1, 2]
    assert read_positions(saved("x_cm\n0\n2,5\n5"))[:, 0].tolist() == [0, 0.025, 0.05]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,0.1,0.2\n2,0.3,0.5\n3,0.7,0.1", "an index or x"),
        ("channel,x,y\n2,0.1,0.2\n1,0.3,0.5\n3,0.7,0.1", "not in the order"),
        ("mic,DAQ channel,x,y\n1,2,0.1,0.2\n2,3,0.3,0.5\n3,1,0.7,0.1", "not in the order"),
        ("x,y,z,Buchse\n0.1,0.2,0,5\n0.3,0.5,0,17\n0.7,0.1,0,9", "not in the order"),
        ("x,y,port\n0.1,0.2,Dev1/ai1\n0.3,0.5,Dev1/ai0\n0.7,0.1,Dev1/ai2", "not in the order"),
        ("M1 0.1 0.2\nM10 0.3 0.5\nM2 0.7 0.1", "not in the order"),
        ("left2,0.1,0.2\ntop1,0.3,0.5\nright3,0.7,0.1", "not in the order"),
        ("ch,x,y\n1.2,0.1,0.2\n1.1,0.3,0.5\n2.1,0.7,0.1", "not in the order"),
        ("x,y,z,plug\n0.1,0.2,0,2\n0.3,0.5,0,\n0.7,0.1,0,1", "not in the order"),
        ("x,y,z,sensor\n0.1,0.2,0,2\n0.3,0.5,0,1", "not in the order"),
        ("# units: um\n100,200\n300,500", "not known"),
        ("B,0.1,0.2\nA,0.3,0.5\nC,0.7,0.1", "not in the order"),
        ("2 0.1 0.2 0\n1 0.3 0.5 0\n3 0.7 0.1 0", "not in the order"),
        ("channel,2,1,3\nx,0.1,0.3,0.7\ny,0.2,0.5,0.1", "not in the order"),
        ('<A><pos Name="P2" x="0" y="1"/><pos Name="P1" x="1" y="0"/></A>', "not in the order"),
        ("Frequency,Level\n100,0.5\n200,0.7", "curve"),
        ("10.5 0.1\n200.5 -0.3\n4000.5 0.2", "curve"),
        ("x,y,height\n0,1,2.5\n1,0,2.5", "could be a coordinate"),
        ("x;y\n1,250;300\n-1,100;0.5", "decimal mark"),
        ("x_mm\ty_mm\n1,250\t300\n-1,100\t-450", "thousands"),
        ("0,1,0,2,0,3\n0,4,0,5,0,6", "columns of numbers"),
        ("x,y\n0,1,0,2\n0,4,0,5", "columns"),
        ("x,y,z\n0.1,0.2,0\n0,3,0.4,0\n0.5,0.6,0", "Line 3"),
        ("x y z coordinates\n1 0.1 0.2 0.5\n2 0.3 0.1 0.7\n3 0 0 0", "could be a coordinate"),
        ("radius,azimuth\n0.5,0\n0.5,90", "angles"),
        ("x [yd],y [yd]\n0,1\n1,0", "unit"),
        ("0.67\n0.85\n0.71", "1 column"),
        ("x,y,z\n", "no table"),
        ('<Calib><pos factor="1"/></Calib>', "no number as its x"),
        ("<MicArray><pos x=", "not valid XML"),
    ],
)
def test_what_is_ambiguous_gets_its_cause(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_positions(saved(text))


def test_owners_files(real_data):
    apertures_m = {
        "array_64.xml": (64, 0.371),
        "array_84_10_9.xml": (84, 4.251),
        "tub_vogel64.xml": (64, 1.465),
        "HW90D240_f10.xml": (90, 2.714),
        "acousticam_2c.xml": (32, 1.300),
        "gfai_ring32.xml": (32, 0.726),
        "minidsp_uma-16.xml": (16, 0.178),
    }
    for name, truth in apertures_m.items():
        mics_m = read_positions(real_data / "geometry-files" / name)
        aperture_m = np.linalg.norm(mics_m[:, None] - mics_m, axis=-1).max()
        assert (len(mics_m), round(aperture_m, 3)) == truth


def test_lists_and_matrices(saved):
    assert read_numbers(saved("weight\n0,5\n1,25\n")) == [0.5, 1.25]
    assert read_numbers(saved("1, 2, 3")) == [1, 2, 3]
    assert read_numbers(saved("index,weight\n0,5\n1,7")) == [5, 7]
    assert read_numbers(saved("1,-1,0\n0,1,-1")) == [[1, -1, 0], [0, 1, -1]]


@pytest.mark.parametrize("suffix", ["stl", "obj", "ply", "off", "vtk", "vtu", "msh", "inp", "bdf"])
def test_a_mesh_has_each_corner_once(tmp_path, suffix):
    corners_m = np.array([[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1.0]])
    faces = [[0, 1, 2], [0, 2, 3]]
    path = tmp_path / f"plate.{suffix}"
    apart = np.arange(6, dtype=np.int32).reshape(2, 3)
    mesh = meshio.Mesh(corners_m[faces].reshape(6, 3), [("triangle", apart)])
    mesh.write(path, "gmsh22" if suffix == "msh" else None)
    points_m, read_faces = read_points(path)
    assert_allclose(points_m, corners_m)
    assert read_faces == faces
    path.write_text("no mesh")
    with pytest.raises(InputError, match="not a valid"):
        read_points(path)


def test_a_title_in_the_windows_code_page_changes_nothing(tmp_path):
    (tmp_path / "m.csv").write_bytes("Größe\r\nx;y\r\n0,5;1\r\n2;3\r\n".encode("cp1252"))
    assert read_positions(tmp_path / "m.csv").tolist() == [[0.5, 1, 0], [2, 3, 0]]


@pytest.mark.parametrize(
    ("line", "metres"),
    [
        *((line, 1e-3) for line in ("# Units: mm", "[mm]", "% x, y in millimetres", "unit=mm,")),
        *((line, 1e-2) for line in ("Rig B, positions in cm", "Hall 2: coordinates (cm)")),
        ("# All dimensions are in inches. Capsules of 4 mm", 0.0254),
        ("# Capsule diameter (mm): 4", 1),
        ("# Capsule diameter, in mm", 1),
        ("# Cable lengths in cm", 1),
        ("# Source position in mm: 200", 1),
        ("Array dimensions (mm),500,400", 1),
        ("# units: in", 0.0254),
        ("# Positions relative to the centre, in mm", 1e-3),
        ("# Tolerance [mm]", 1),
        ("# measured with a tape marked in inches", 1),
        ("# 500 mm ring", 1),
        ("# speed in m/s\n# positions in mm", 1e-3),
    ],
)
def test_only_a_statement_of_the_unit_rescales(saved, line, metres):
    assert_allclose(
        read_positions(saved(f"{line}\nx,y\n0.5,2\n3,4.5"))[0], [metres / 2, 2 * metres, 0]
    )


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-16-le", "utf-8-sig"])
def test_excels_unicode_text(tmp_path, encoding):
    text = "Größe\t\r\nx [cm]\ty [cm]\r\n10\t-25\r\n50\t12,5\r\n-150\t0\r\n0\t75\r\n"
    (tmp_path / "m.txt").write_bytes(text.encode(encoding))
    assert_allclose(read_positions(tmp_path / "m.txt"), CLEAN_M)


@pytest.mark.parametrize("columns", [None, list("xyz")])
@pytest.mark.parametrize("options", [{}, {"index": False}, {"header": False}, {"sep": "\t"}])
def test_pandas(saved, columns, options):
    text = pandas.DataFrame(CLEAN_M, columns=columns).to_csv(**options)
    assert_allclose(read_positions(saved(text)), CLEAN_M)


def test_a_workbook(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "mics.xlsx"
    for row in (["Humidity", 40], ["Temperature", 21.5]):
        book.active.append(row)
    sheet = book.create_sheet("Array")
    for row in (["Spiral 4"], [], [None, "Channel", "X (cm)", "Y (cm)", "Note"]):
        sheet.append(row)
    for at, (x, y, _) in enumerate(CLEAN_M):
        sheet.append([None, at + 1, 100 * x + 0.125, 100 * y, "new,\nsince May"])
    book.save(path)
    assert_allclose(read_positions(path), np.add(CLEAN_M, [0.00125, 0, 0]))
    sheet["C5"] = None
    book.save(path)
    with pytest.raises(InputError, match=r"Line 5 .* column 3"):
        read_positions(path)
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(InputError, match="several sheets"):
        read_positions(path)
    pandas.DataFrame(CLEAN_M).to_excel(path)
    assert_allclose(read_positions(path), CLEAN_M)


@pytest.mark.parametrize("kind", ["mat", "npz", "7.3"])
@pytest.mark.parametrize(
    "variables",
    [
        {"Pmic": np.array(CLEAN_M), "corners": np.eye(3), "c": 343, "p": np.ones((50000, 4))},
        {"a": np.transpose(CLEAN_M)[:2]},
        {"positions_mm": 1000 * np.array(CLEAN_M)},
        dict(zip("xyz", np.transpose(CLEAN_M), strict=True)),
    ],
)
def test_positions_among_variables(tmp_path, kind, variables):
    with (tmp_path / "mics").open("w+b") as file:
        if kind == "7.3":
            with h5py.File(file, "w") as hdf5:
                for name, values in variables.items():
                    hdf5[name] = np.atleast_2d(values).T
                    hdf5[name].attrs["MATLAB_class"] = np.bytes_("double")
        else:
            savemat(file, variables) if kind == "mat" else np.savez(file, **variables)
    assert_allclose(read_positions(tmp_path / "mics"), CLEAN_M)


def test_npy_and_arrays_that_are_no_geometry(tmp_path):
    path = tmp_path / "ring_50_mm.npy"
    for stored in (CLEAN_M, np.transpose(CLEAN_M), np.rec.fromrecords(CLEAN_M, names="x,y,z")):
        np.save(path, stored)
        assert_allclose(read_positions(path), CLEAN_M)
    for stored in (np.ones(5), np.ones((5, 5)), np.full((5, 3), np.nan), np.array([{}])):
        np.save(path, stored)
        with pytest.raises(InputError, match=r"holds no positions|not a valid NPY"):
            read_positions(path)
    np.savez(tmp_path / "two.npz", old=CLEAN_M, new=CLEAN_M)
    with pytest.raises(InputError, match="several variables"):
        read_positions(tmp_path / "two.npz")


def test_a_table_of_100_mb_is_refused_at_once(saved):
    path = saved("0.123456,0.234567,0.345678\n" * 3_700_000)
    start_s = time.process_time()
    with pytest.raises(InputError, match="limit"):
        read_positions(path)
    assert time.process_time() - start_s < 0.2
    path.unlink()


def test_a_grids_points_may_come_in_any_order(saved):
    assert read_points(saved("node,x,y\n2,0.5,1\n1,2,3"))[0].tolist() == [[0.5, 1, 0], [2, 3, 0]]


def test_blenders_obj(tmp_path):
    corners = "v 0 0 1\nv 1 0 1\nv 1 1 1\nv 0 1 1\nv 2 0 1\n"
    text = (
        f"# Blender\nmtllib a.mtl\no Plane\n{corners}vn 0 0 1\nvt 0 0\nvt 1 0\ns 0\nusemtl Grün\n"
    )
    (tmp_path / "a.obj").write_bytes(
        f"{text}f 1/1/1 2/2/1 3/1/1 4/2/1\nf 2//1 5//1 3//1\n".encode()
    )
    points_m, faces = read_points(tmp_path / "a.obj")
    assert points_m.tolist() == [[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1], [2, 0, 1]]
    assert faces == [[0, 1, 2, 3], [1, 4, 2]]


PART = "*Part, name=P\n*Node\n1,0,0,1\n2,1,0,1\n3,0,1,1\n*Element, type=S3\n1,1,2,3\n*End Part\n"
INSTANCE = "*Instance, name=P-1, part=P\n{}*End Instance\n*Node Output\nU\n"
BULK = "BEGIN BULK\n{}GRID,1,{},0,0,1\nGRID,2,,1,0,1\nGRID,3,,0,1,1\nCTRIA3,1,1,1,2,3\nENDDATA"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.inp", PART + INSTANCE.format(""), None),
        ("a.inp", PART + INSTANCE.format(" 0., 0., 0.\n"), None),
        ("a.inp", PART + INSTANCE.format("** moved\n 0., 0., 0.5\n"), "moves or turns"),
        ("a.inp", PART + INSTANCE.format("0,0,0\n0,0,0,0,0,1,90\n"), "moves or turns"),
        ("a.inp", 2 * PART, "several parts"),
        ("a.inp", "*System\n0., 0., 2.\n" + PART, "local coordinate"),
        ("a.bdf", BULK.format("", 0), None),
        ("a.bdf", BULK.format("CORD2R,5,,0.,0.,2.,0.,0.,3.\n", 5), "local coordinate"),
        ("a.bdf", BULK.format("GRDSET,,5\n", ""), "local coordinate"),
        ("a.bdf", BULK.format("GRDSET                 5\n", ""), "local coordinate"),
    ],
)
def test_a_mesh_is_never_read_without_its_offset(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    if cause is None:
        assert read_points(tmp_path / name)[0].tolist() == [[0, 0, 1], [1, 0, 1], [0, 1, 1]]
        return
    with pytest.raises(InputError, match=cause):
        read_points(tmp_path / name)


@pytest.mark.parametrize("header", ["r,phi,z", "x,rho,psi", "Radius (m),Winkel,Z"])
def test_cylindrical_coordinates_are_not_taken_for_a_line(saved, header):
    with pytest.raises(InputError, match="seems to hold angles"):
        read_positions(saved(f"{header}\n0.1,0.5,0.2\n0.2,1.5,0.3\n0.3,2.5,0.5"))
