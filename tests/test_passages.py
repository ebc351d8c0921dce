"""Reading and indexing the user's documents."""

import re
from pathlib import Path

import openpyxl
import pytest
from fakes import noise
from fpdf import FPDF
from hypothesis import given
from hypothesis import strategies as st
from test_documents import BUS, TRAIN, YEAR, reading

import dietcoke_nb as dc
from dietcoke_nb.data import _index
from dietcoke_nb.data._index import Documents
from dietcoke_nb.data._passages import markdown_blocks, prose_passages, text_blocks
from dietcoke_nb.support.values import BLANK

LAYOUTS = {
    "headings.md": "# Fleet\n\n## Train\nIt joined in 1997.\n\n## Bus\nIt came from Varna. It joined in 1969.\n",
    "list.md": f"- {TRAIN}\n- {BUS}\n",
    "fields.md": "## Train\n- Year: 1997\n\n## Bus\n\n- Town: Varna\n- Year: 1969\n",
    "table.md": "| name | year |\n|---|---|\n| Train | 1997 |\n| Bus | 1969 |\n",
    "paragraphs.txt": f"{TRAIN}\r\n\r\nThe bus joined the\r\nfleet in 1969. It came from Varna.\r\n",
    "lines.txt": f"{TRAIN}\n{BUS}\n",
    "titles.txt": "TRAIN\nIt joined in 1997.\nBUS\nIt joined in 1969.\n",
    "records.txt": "Name: Train\nYear: 1997\n\nName: Bus\nYear: 1969\n",
    "rows.csv": 'Our fleet;;\nname;year;note\nTrain;1997;"two\nlines"\nBus;1969;red\n',
    "strings.jsonl": f'"The \\"Arrow\\", a train, is green."\n"{BUS}"\n',
    "string.jsonl": f'"{BUS}"\n',
    "rows.jsonl": '{"name": "Train", "year": 1997}\n{"name": "Bus", "year": 1969}\n',
}


def write_pdf(path, *pages):
    pdf = FPDF()
    pdf.set_font("helvetica", size=12)
    for page in pages:
        pdf.add_page()
        pdf.multi_cell(80, 6, page) if page else pdf.image(noise(0))
    pdf.output(path)
    return path


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_answer_and_cites_it_verbatim(name, tmp_path):
    (path := tmp_path / name).write_bytes(LAYOUTS[name].encode())
    result = reading(tmp_path).ask(noise(0), YEAR)
    [source] = result.sources
    assert (result.answer, source.file, result.unsure) == ("1969", str(path), False)
    assert source.text in path.read_text() and "1969" in source.sentence and "1997" not in source.text
    assert path.read_text().splitlines()[int(source.place.split()[1]) - 1] == source.text.splitlines()[0]
    assert dc.Result.from_json(result.to_json()).sources == result.sources
    for view in (repr(result), result._repr_html_()):
        assert "quoted from a document" in view and name in view and "1969" in view.partition("Source")[2]


def test_a_pdf_and_a_workbook(tmp_path):
    result = reading(write_pdf(tmp_path / "a.pdf", "Our fleet", f"{TRAIN}\n\n{BUS}")).ask(noise(0), YEAR)
    assert (result.answer, result.sources[0].place, result.sources[0].text.split()) == ("1969", "page 2", BUS.split())
    book = openpyxl.Workbook()
    for sheet, row in [(book.active, ["Train", 1997]), (book.create_sheet(), ["Bus", 1969])]:
        sheet.append(["name", "year"])
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert reading(tmp_path / "a.xlsx").ask(noise(0), YEAR).sources[0].place == "sheet 2, row 2"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "file,kind,year\nphotos\\IMG 1.JPG,bus,1903\nmy 1.jpg,bus,1911\n1.jpg,bus,1922\n"),
        ("a.csv", "photo,year\nimg 1,1903\nimg 11,1911\n"),
        ("a.txt", "img 11.jpg: the bus of 1911\nIMG 1.jpg: bought in 1903\n"),
        ("a.md", "## 2.jpg\nA bus of 1911.\n\n## img 1.jpg\nBought in 1903.\n"),
    ],
)
def test_a_passage_that_names_a_photo_belongs_to_it(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    vqa = reading(tmp_path)
    assert vqa.ask(dc.load_photo(noise(0), "img 1.jpg"), YEAR).answer == "1903"
    assert not vqa.ask(dc.load_photo(noise(0), "another.jpg"), YEAR).sources


def test_what_is_skipped_is_named_with_its_cause_every_time(tmp_path):
    (folder := tmp_path / "docs").mkdir()
    for name, content in [("a.txt", BUS), ("b.docx", "x"), ("c.pdf", "x"), ("d.txt", " "), (".hidden", "x")]:
        (folder / name).write_text(content)
    write_pdf(folder / "scan.pdf", "")
    write_pdf(folder / "half.pdf", TRAIN, "")
    for _ in range(2):
        with pytest.warns(UserWarning) as said:
            assert len(Documents([folder], cache=tmp_path)) == 2
        notes = "\n".join(str(warning.message) for warning in said)
        for words in ["b.docx: only text", "c.pdf: it is damaged", "d.txt: it has no", "scan.pdf: .*OCR", "page 2"]:
            assert re.search(words, notes)
        assert "hidden" not in notes


def test_bad_documents_give_one_line(cli, tmp_path, monkeypatch):
    (tmp_path / "big.txt").write_text(f"{BUS}\n" * 9)
    (tmp_path / "empty").mkdir()
    write_pdf(tmp_path / "scan.pdf", "")
    monkeypatch.setattr(_index, "MAX_PASSAGES", 8)
    for name, cause in [
        ("lost", "no such file"),
        ("empty", "no document"),
        ("scan.pdf", "a scan"),
        ("big.txt", "limit of 8"),
    ]:
        status, out, err = cli("ask", "sample:coffee", "Why?", "--documents", tmp_path / name)
        assert (status, out, err.count("\n")) == (2, "", 1) and cause in err
    monkeypatch.setattr(_index, "MAX_TEXT_BYTES", 10)
    assert "the limit is" in cli("ask", "sample:coffee", "Why?", "--documents", tmp_path / "big.txt")[2]


def test_the_index_is_kept_follows_edits_and_survives_damage(tmp_path, monkeypatch):
    (path := tmp_path / "a.txt").write_text(BUS)
    builds, build = [], _index._build
    monkeypatch.setattr(_index, "_build", lambda *args: builds.append(1) or build(*args))
    first, second = (Documents([path], cache=tmp_path / "cache") for _ in range(2))
    assert len(builds) == 1 and first.search({"bus": 1}, BLANK, 5) == second.search({"bus": 1}, BLANK, 5) != []
    for file in sorted(tmp_path.glob("cache/*/*/*")):
        file.write_bytes(file.read_bytes()[:9])
        assert Documents([path], cache=tmp_path / "cache").search({"bus": 1}, BLANK, 5) == first.search(
            {"bus": 1}, BLANK, 5
        )
    vqa = reading(path)
    path.write_text(BUS.replace("1969", "1970"))
    assert vqa.ask(noise(0), YEAR).answer == "1970"


def test_a_document_in_another_encoding_is_refused_until_it_is_named(tmp_path):
    (folder := tmp_path / "docs").mkdir()
    (folder / "a.txt").write_text(TRAIN)
    (folder / "b.txt").write_bytes("The bus came from Варна.".encode("cp1251"))
    with pytest.raises(dc.InputError, match=r"b\.txt: .*--encoding"):
        Documents([folder], cache=tmp_path)
    assert "Варна" in Documents([folder], "cp1251", tmp_path).search({"bus": 1}, BLANK, 1)[0].text


def test_an_index_made_by_older_readers_is_rebuilt(tmp_path, monkeypatch):
    (path := tmp_path / "a.txt").write_text("The bus stops at the café.", encoding="utf-8")
    with monkeypatch.context() as older:
        older.setattr(_index, "_READERS_VERSION", 1)
        older.setattr("dietcoke_nb.data._passages.read_text", lambda path, _: path.read_text("cp1252"))
        assert "cafÃ©" in Documents([path], cache=tmp_path).search({"bus": 1}, BLANK, 1)[0].text
    assert "café" in Documents([path], cache=tmp_path).search({"bus": 1}, BLANK, 1)[0].text


@given(
    st.lists(st.sampled_from(["# A", "Bus", "- one", "", "| a | b |", "|-|-|", BUS, "x: 1", "```", "> q", "w " * 700]))
)
def test_every_passage_is_a_slice_of_its_file(lines):
    lines = [line + "\n" for line in lines]
    for blocks in (text_blocks, markdown_blocks):
        passages = list(prose_passages("a", lines, blocks(lines)))
        assert all(passage.text in "".join(lines) for passage in passages)
        assert sum(passage.text.count("Varna") for passage in passages) >= (f"{BUS}\n" in lines)


def test_the_catalogue_splits_into_its_entries():
    documents = Documents([Path(__file__).parent / "cases/catalogue/documents"])
    assert len(documents) == 20 and documents.search({"buses": 1, "bus": 1}, BLANK, 1)[0].title == "Vehicles, Bus"
