import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import estimand as es

NAMES = ["a/001.png", "a/002.png", "b/cÉté 3.PNG", "b/x,y.png"]
LABELS = ["cat", "café; noir", "cat", "dog, small"]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    for shade, name in enumerate(NAMES):
        (folder / name).parent.mkdir(exist_ok=True)
        Image.new("L", (4, 4), shade).save(folder / name)
    return es.load_images(folder)


SPELLINGS = [
    str,
    str.upper,
    lambda name: name.split("/")[1],
    lambda name: name.split("/")[1][:-4].lstrip("0"),
    lambda name: "C:\\Users\\me\\" + name.replace("/", "\\"),
    lambda name: f" ./{name} ",
]


@settings(max_examples=150)
@given(
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(SPELLINGS),
    st.sampled_from([None, ("file", "label"), ("Image Name", "CLASS"), ("Datei", "Art")]),
    st.permutations(range(4)),
    st.sets(st.sampled_from(["title", "blank rows", "swapped", "trailing column"])),
)
def test_a_table_means_the_same_however_it_is_saved(
    images, tmp_path_factory, separator, encoding, ending, spell, header, order, quirks
):
    rows = ([list(header)] if header else []) + [[spell(NAMES[at]), LABELS[at]] for at in order]
    rows = [row[::-1] if "swapped" in quirks else row for row in rows]
    rows = [[*row, ""] if "trailing column" in quirks else row for row in rows]
    if "blank rows" in quirks:
        rows = [[], *rows[:2], ["", ""], *rows[2:], []]
    if "title" in quirks:
        rows = [["My pets, 2026"], *rows]
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator=ending).writerows(rows)
    path = tmp_path_factory.mktemp("labels") / "labels.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    found = es.load_images(images, labels=path)
    assert (found.labels.tolist(), found.notes) == (LABELS, ())


def labelled(images, tmp_path, text):
    (tmp_path / "labels.csv").write_text(text)
    return es.load_images(images, labels=tmp_path / "labels.csv")


def test_missing_and_stray_rows_are_noted(images, tmp_path):
    found = labelled(
        images, tmp_path, ",file,label,note\n0,001.png,NA,x\n1,002.png,2.0,y\n2,gone.png,1,z\n"
    )
    assert found.labels.tolist() == ["", "2", "", ""]
    assert "2 images" in found.notes[0]
    assert "gone.png" in found.notes[1]


def test_a_row_of_units_hides_no_heading(images, tmp_path):
    text = "file,label,age,note\n,,years,\n001.png,cat,3,old\n002.png,dog,1,\n"
    assert labelled(images, tmp_path, text).labels.tolist() == ["cat", "dog", "", ""]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("file,label\nother.png,cat\n", "none of its cells names an image"),
        ("file,age,kind\n001.png,3,cat\n", "heading 'label'"),
        ("001.png,cat\n001.png,dog\n", "both 'cat' and 'dog'"),
        ("file,label\n001.png,cat\n002.png,dog, small\n", "more cells than the header"),
    ],
)
def test_an_unclear_table_names_the_cause(images, tmp_path, text, message):
    with pytest.raises(es.InputError, match=message):
        labelled(images, tmp_path, text)


def test_a_name_that_two_folders_share_is_refused(images, tmp_path):
    twins = es.Images(images.pixels[:2], ["a/1.png", "b/1.png"], images.preparation)
    with pytest.raises(es.InputError, match=r"could be a/1\.png or b/1\.png"):
        labelled(twins, tmp_path, "1.png,cat\n")


@pytest.mark.parametrize(
    "text",
    [
        "7\n5\n7\n",
        "label\n7\n5\n7\n\n",
        "digit\n7\n5\n7",
        "My set\nid;Label\n1;7\n2;5\n3;7",
        "0,7.0\n1,5.0\n2,7.0",
        "label,weight\n-,kg\n7,1.5\n5,2.5\n7,0.5",
        "```csv\nlabel\n7\n5\n7\n```\n",
    ],
)
def test_labels_for_an_array_go_by_row(tmp_path, text):
    assert labelled(np.zeros((3, 5, 5)), tmp_path, text).labels.tolist() == [7, 5, 7]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("7\n5\n", "2 labels, but there are 3"),
        ("digit\n7\n5", "2 labels"),
        ("7\n5\n7\n4", "4 labels"),
        ("id,label\n2,a\n0,b\n1,c", "out of order"),
    ],
)
def test_labels_that_would_be_out_of_step_are_refused(tmp_path, text, message):
    with pytest.raises(es.InputError, match=message):
        labelled(np.zeros((3, 5, 5)), tmp_path, text)


def test_labels_from_an_array_must_match_in_number(images, tmp_path):
    np.save(tmp_path / "y.npy", [1.0, np.nan, 2.0, 1.0])
    assert es.load_images(images, labels=tmp_path / "y.npy").labels.tolist() == ["1", "", "2", "1"]
    with pytest.raises(es.InputError, match="3 labels for 4 images"):
        es.load_images(images, labels=[1, 2, 3])


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["3.000000000000000000e+00", "1.2E+01", "3,00"], [3, 12, 3]),
        (["3", "NaN", "n/a"], ["3", "", ""]),
        (["Cat", "cat", " cat"], ["cat", "cat", "cat"]),
        (["A", "a", "007"], ["A", "a", "007"]),
    ],
)
def test_one_class_has_one_spelling(written, meant):
    assert es.load_images(np.zeros((3, 5, 5)), labels=written).labels.tolist() == meant


@pytest.mark.parametrize(
    ("names", "text"),
    [
        (["0.png", "1.png", "2.png"], ",id,label\n0,2,c\n1,0,a\n2,1,b"),
        (["1.png", "2.png", "3.png"], "No,Bild,label\n1,3,c\n2,1,a\n3,2,b"),
        (["a #1.png", "a #2.png", "a #3.png"], "a #3.png,c\na #1.png,a\na #2.png,b"),
        (["a.tif#1", "a.tif#2", "b.tif#1"], "b.tif#1,c\na.tif#1,a\na.tif#2,b"),
    ],
)
def test_row_order_is_not_taken_for_the_names(images, tmp_path, names, text):
    named = es.Images(images.pixels[:3], names, images.preparation)
    assert labelled(named, tmp_path, text).labels.tolist() == ["a", "b", "c"]
