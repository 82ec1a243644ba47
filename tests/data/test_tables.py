import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import estimand as es
from estimand.data.row_keys import Keys
from estimand.data.tables import read_codes, read_columns

CODES = np.random.default_rng(0).normal(size=(12, 3)).round(3)
KINDS = np.array(["cat", "dog", "sea bird"] * 4)
NAMES = [f"{at}.png" for at in range(12)]


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return tmp_path / "table.csv"

    return save


def labels(source, keys=None):
    return read_columns(source, "labels", 12, keys or Keys(), "codes")[0]


@given(
    arrays(float, (6, 3), elements=st.floats(-99, 99).map(lambda x: round(x, 2) + 0.125)),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), (",", ",")]),
    st.sampled_from([False, True, ["a", "b", "y"]]),
    st.booleans(),
    st.sampled_from(["", "My codes\n\n", "Run 7, June{0}{0}\n{0}{0}\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_codes_survive_any_spreadsheet(tmp_path_factory, codes, marks, header, index, title, code):
    index = index and bool(header)
    text = pd.DataFrame(codes).to_csv(sep=marks[0], decimal=marks[1], header=header, index=index)
    path = tmp_path_factory.mktemp("codes") / "codes.csv"
    text = title.format(marks[0]) + text + marks[0] * 2 + "\n\n"
    path.write_bytes(text.replace("\n", "\r\n").encode(code))
    np.testing.assert_allclose(read_codes(path).values, codes)


def test_codes_come_from_savetxt_archives_and_encode(tmp_path):
    np.savetxt(tmp_path / "a.txt", CODES, header="p q r")
    np.savez(tmp_path / "a.npz", codes=CODES, labels=KINDS, images=np.zeros((12, 2, 2)))
    frame = pd.DataFrame({"name": NAMES, "label": KINDS} | dict(zip("pqr", CODES.T, strict=True)))
    frame.to_csv(tmp_path / "a.csv", index=False)
    for source in (tmp_path / "a.txt", tmp_path / "a.npz", frame, tmp_path / "a.csv"):
        np.testing.assert_allclose((found := read_codes(source)).values, CODES)
    assert found.keys.names == [NAMES]
    assert list(found.labels["label"]) == list(labels(tmp_path / "a.npz")["label"]) == list(KINDS)


@pytest.mark.parametrize("above", ["", "label\n", "species\n", "Survey\n\nspecies\n"])
def test_a_column_of_words_has_any_heading_or_none(saved, above):
    (found,) = labels(saved(above + "\n".join(KINDS) + "\n\n")).values()
    assert list(found) == list(KINDS)


@pytest.mark.parametrize("gap", ["", '""', "NA"])
@pytest.mark.parametrize("at", [0, 5, 11])
def test_an_empty_row_is_a_missing_label_if_the_count_needs_it(saved, gap, at):
    cells = [gap if row == at else str(row % 3) for row in range(12)]
    found = labels(saved("digit\n" + "\n".join(cells) + "\n"))["digit"]
    np.testing.assert_array_equal(found, np.where(np.arange(12) == at, np.nan, np.arange(12) % 3))


def test_rows_are_matched_by_name_where_both_sides_have_names(saved):
    frame = pd.DataFrame({"kind": KINDS, "file": NAMES, "size": CODES[:, 0]})[::-1][1:]
    path = saved(frame.to_csv(sep=";", decimal=",", index=False))
    found, notes = read_columns(path, "labels", 12, Keys([NAMES]), "codes")
    assert list(found["kind"]) == [*KINDS[:11], ""]
    np.testing.assert_array_equal(found["size"], [*CODES[:11, 0], np.nan])
    assert "11.png" in notes[0]


@pytest.mark.parametrize("name", ["species", None])
@pytest.mark.parametrize("values", [KINDS.astype(object), np.arange(12.0) % 3])
def test_one_gap_under_any_heading_shifts_nothing(saved, name, values):
    series = pd.Series(values, name=name).where(np.arange(12) != 4)
    (found,) = labels(saved(series.to_csv(index=False))).values()
    assert list(np.delete(found, 4)) == list(np.delete(values, 4))


def test_ids_outrank_counters_and_a_counter_is_never_a_file_name(saved):
    ids, order = 100 + 7 * np.arange(12), np.random.default_rng(0).permutation(12)
    codes = read_codes(saved(pd.DataFrame(CODES).assign(patient_id=ids).to_csv()))
    words = Keys([[f"p{at}" for at in ids]])
    for source, keys in (
        (pd.DataFrame({"id": ids[order], "label": KINDS[order]}).to_csv(), codes.keys),
        (pd.DataFrame({"label": KINDS}).to_csv(), Keys([sorted(NAMES)])),
        (pd.DataFrame({"label": KINDS, "pid": words.names[0]}).iloc[order].to_csv(), words),
        (pd.Series(KINDS, NAMES, name="label").iloc[order], Keys([NAMES])),
    ):
        found = labels(saved(source) if isinstance(source, str) else source, keys)
        assert list(found) == ["label"] and list(found["label"]) == list(KINDS)


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("extra", [{"label": KINDS}, {"kind": KINDS}, {"class_id": [0, 1] * 6}])
def test_a_label_beside_the_codes_is_no_code(saved, extra, index):
    found = read_codes(saved(pd.DataFrame(CODES).assign(**extra).to_csv(index=index)))
    np.testing.assert_allclose(found.values, CODES)
    assert list(found.labels) == list(extra)


def test_tables_from_r_and_with_units_and_totals(saved):
    rows = [f"{at + 1}\t{kind if at else 'NA'}\t{at}.5%" for at, kind in enumerate(KINDS)]
    found = labels(saved("\n".join(["kind\tshare", *rows, "Total\t\t72%"])))
    assert list(found["kind"]) == ["", *KINDS[1:]]
    assert list(found["share"]) == list(np.arange(12) + 0.5)


def test_mistakes_are_named(saved):
    backwards = pd.DataFrame({"label": KINDS})[::-1]
    for read, message in (
        (lambda: labels(KINDS[:9]), "9 rows of labels for 12 codes"),
        (lambda: labels(saved("kind\n" + "cat\ndog\n" * 7)), "14 rows of labels for 12"),
        (lambda: labels(saved("0\n1\n" * 6 + "0\n")), "13 rows of labels for 12"),
        (lambda: labels(saved("size\n(a)\n" + "(b)\n(a)\n" * 6)), "13 rows of labels for 12"),
        (lambda: labels(saved(backwards.to_csv())), "out of order"),
        (
            lambda: labels({"id": range(1, 13), "y": KINDS}, Keys([list(map(str, range(12)))])),
            "from 1",
        ),
        (lambda: read_codes(saved("a,b\n1.5,2\n1.5,oops\n3.5,4\n5.5,6\n")), "'b' holds 'oops'"),
        (lambda: labels(saved("species\n" + "\n".join(KINDS[:11]))), "11 rows of labels for 12"),
        (lambda: labels(saved("0\n" + "1\n2\n" * 5 + '""\n1\n')), "may be a heading"),
        (lambda: labels(saved("price\n" + '950\n"1,200"\n' * 6)), "could be thousands"),
        (lambda: read_codes(saved("a,b\n1.5,#REF!\n" + "1.5,2.5\n" * 4)), "holds '#REF!'"),
        (lambda: read_codes(saved("a,b\n1.5,2\n2.5,3\n#N/A!,4\n3.5,5\n")), "'a' holds '#N/A!'"),
        (lambda: read_codes(saved("\n\n")), "empty"),
        (lambda: read_codes("nowhere.npy"), "no file"),
    ):
        with pytest.raises(es.InputError, match=message):
            read()


@pytest.mark.parametrize("units", [",,-,-,-", ",,mm,furlongs,", "[-],(kind),kg,°,m/s"])
@pytest.mark.parametrize("title", ["", "Survey\n"])
def test_a_row_of_units_is_neither_data_nor_the_header(saved, title, units):
    frame = pd.DataFrame({"name": NAMES, "label": KINDS} | dict(zip("pqr", CODES.T, strict=True)))
    path = saved(title + frame.to_csv(index=False).replace("\n", f"\n{units}\n", 1))
    codes, columns = read_codes(path), labels(path)
    np.testing.assert_allclose(codes.values, CODES)
    assert (codes.headings, codes.keys.names) == (["p", "q", "r"], [NAMES])
    assert list(columns) == ["label", "p", "q", "r"] and list(columns["label"]) == list(KINDS)


@pytest.mark.parametrize(("first", "rest"), [("-", "1.5"), ("(none)", "cat"), ("m", "xl")])
def test_a_first_value_that_looks_like_a_unit_is_kept(saved, first, rest):
    assert len(labels(saved(f"size\n{first}\n" + f"{rest}\n" * 11))["size"]) == 12


@pytest.mark.parametrize("form", ["```\n{}```", "Here it is:\n\n```csv\n{}```\n\nEnjoy, all!\n"])
def test_a_markdown_fence_is_taken_off(saved, form):
    text = form.format(pd.DataFrame(CODES).to_csv(index=False, header=False))
    np.testing.assert_allclose(read_codes(saved(text)).values, CODES)
    with pytest.raises(es.InputError, match="several Markdown code blocks"):
        read_codes(saved(f"{text}\n{text}"))


def test_neither_a_wide_title_nor_a_fenced_note_hides_the_header(saved):
    table = pd.DataFrame(CODES, columns=list("pqr")).to_csv()
    for text in (f"Run,seed one,beta four,final\n{table}", f"{table}\n```\nA note\n```\n"):
        assert read_codes(saved(text)).headings == ["p", "q", "r"]


def test_a_stray_word_in_the_first_row_does_not_make_it_the_header(saved):
    found = labels(saved("label,weight\ncat,#DIV/0!\n" + "cat,1.5\n" * 11))
    assert list(found["label"]) == ["cat"] * 12
