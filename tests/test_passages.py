"""Reading documents as people keep them."""

import base64
import io
import json
import re
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from fakes import noise
from fpdf import FPDF
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from dietcoke_nb.data._index import Documents
from dietcoke_nb.data._pages import in_order, lines_of
from dietcoke_nb.data._readers import passages_of
from dietcoke_nb.data.photos import load_photo
from dietcoke_nb.support.values import BLANK, Region

CASES = Path(__file__).parent / "cases/documents"
BUS, TRAIN = "The bus joined the fleet in 1969. It came from Varna.", "The train joined the fleet in 1997. It is green."
LAYOUTS = {
    "headings.md": "# Fleet\n\n## Train\nIt joined in 1997.\n\n## Bus\nIt came from Varna.\nIt joined in 1969.\n",
    "list.md": f"- {TRAIN}\n- {BUS}\n",
    "fields.md": "## Train\n- Year: 1997\n\n## Bus\n\n- **Town:** Varna\n- **Year:** 1969\n",
    "table.md": "| name | year | year |\n|---|---|---|\n| Train | 1997 | |\n| Bus | 1969 | 1970 |\n",
    "paragraphs.txt": f"{TRAIN}\r\n\r\nThe bus came from\r\nVarna.\r\nIt joined the\r\nfleet in 1969.\r\n",
    "lines.txt": f"{TRAIN}\n{BUS}\n",
    "titles.txt": "TRAIN\nIt joined in 1997.\nBUS\nIt joined in 1969.\n",
    "subtitles.txt": "Our fleet\n\nBus\n\nIt joined in 1969.\n\nTrain\n\nIt joined in 1997.\n",
    "numbered.txt": "1. Train\n\nIt joined in 1997.\n\n2. Bus\n\nIts history:\nIt joined in 1969.\n",
    "bold.md": "**Train**\n\nIt joined in 1997.\n\n**Bus**\n\nIt joined in 1969.\n",
    "unmarked.md": f"{TRAIN}\n\nSeaside bus\n\nIt joined our fleet in the summer of 1969.\n",
    "records.txt": "Name: Train\nYear: 1997\n\nName: Bus\nYear: 1969\n",
    "pasted.txt": "Name\tTown\tYear\nTrain\tRuse\t1997\nBus\tVarna\t1969\n",
    "aligned.txt": "Name    Town    Year\nTrain   Ruse    1997\nBus     Varna   1969\n",
    "padded.txt": "Train\nIt is green.\nYear:   1997\n\nBus\nIt is red.\nYear:   1969\nSeats:  40\n",
    "fields.txt": "Name:\tTrain\nYear:\t1997\n\nName:\tBus\nYear:\t1969\n",
    "rows.csv": 'Our fleet;;\nname;year;note\nTrain;1997;"two\nlines"\nBus;1969;red\n',
    "no header.csv": "Train,1997\nBus,1969\n",
    "one column.csv": f"{BUS}\n{TRAIN}\n",
    "strings.jsonl": f'"The \\"Arrow\\", a train, is green."\n"{BUS}"\n',
    "string.jsonl": f'"{BUS}"\n',
    "rows.jsonl": '{"name": "Train", "year": 1997}\n{"name": "Bus", "dates": {"joined": [1969]}}\n',
}


def passages(path):
    return list(passages_of(path, None, lambda photo: []))


def said(path):
    return [list(passage.sentences) for passage in passages(path)]


def written(folder, name, text):
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def new_pdf():
    (pdf := FPDF()).set_font("helvetica", size=12)
    return pdf


def write_pdf(path, *pages):
    pdf = new_pdf()
    for page in pages:
        pdf.add_page()
        pdf.multi_cell(80, 6, page) if isinstance(page, str) else pdf.image(page, 0, 0, pdf.w, pdf.h)
    pdf.output(path)
    return path


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_keeps_its_entries_apart_and_each_sentences_line(name, tmp_path):
    [bus] = Documents([path := written(tmp_path, name, LAYOUTS[name])]).search({"bus": 1}, BLANK, 5)
    assert bus.text in path.read_text() and "1997" not in repr(bus.sentences) and "*" not in repr(bus.sentences)
    lines, places = path.read_text().splitlines(), bus.places or [bus.place] * len(bus.sentences)
    assert lines[int(bus.place.split()[1]) - 1] == bus.text.splitlines()[0]
    [(sentence, place)] = [pair for pair in zip(bus.sentences, places, strict=True) if "1969" in pair[0]]
    assert ("joined" if "joined" in sentence else "1969") in lines[int(place.split()[1]) - 1]


JOINED = ["The bus joined the fleet in 1969."]
TRAM = "The green tram was built in 1931 at the river works."
BUILT = [["Vehicle: green tram", "Built: 1931"], ["Vehicle: red bus", "Built: 1958"]]
RIGHT = {
    "two-columns.pdf": [
        ["The train joined the fleet in 1997 and is still running."],
        ["The bus joined the fleet in 1969 and is now retired."],
    ],
    "rotated.pdf": [JOINED],
    "encrypted-no-password.pdf": [JOINED],
    "form.pdf": [["This bus joined the fleet in the year: 1969"]],
    "table.pdf": [
        ["These are the vehicles that stand in our main hall today."],
        ["Vehicle: Train", "Year: 1997"],
        ["Vehicle: Bus", "Year: 1969"],
    ],
    "short-lines.txt": [["Bus joined in 1969"], ["Train joined in 1997"]],
    "front-matter.md": [["title: Bus", "year: 1969"], ["This bus is red, and it stands in the main hall."]],
    "two-lists.json": [["vehicle: Train", "joined: 1997"], ["vehicle: Bus", "joined: 1969"]],
    "merged-cells.xlsx": [
        ["Vehicle: Bus", "Event: repainted", "Year: recently"],
        ["Vehicle: Bus", "Event: joined", "Year: 1969"],
    ],
    "two-row-header.xlsx": [["Vehicle: Bus", "Dates Built: 1950", "Dates Joined: 1969"]],
    "title-row.xlsx": [["Vehicle: Bus", "Town: Varna", "Year: 1969"]],
    "unnamed-column.xlsx": [["Vehicle: Bus", "Year: 1969", "red"]],
    "semicolons.csv": [["Vehicle: Bus", "Price, EUR: 1250,50"]],
    "field.docx": [[TRAM]],
    "equation.docx": [["The green tram has a gauge of 1435 mm between its rails."]],
    "text-box.docx": [[TRAM], ["The red bus joined the collection in 1988."]],
    "ticks.docx": [["The colour of the tram: ☐ red ☒ green ☐ blue"]],
    "hidden-text.docx": [[TRAM]],
    "tracked-header.docx": [[TRAM], ["Depot opened in 1931"], ["Harbour Museum", "Quay Road"]],
    "superscript.docx": [["The green tram was built in 1931 ² and its floor covers 24 m².", "It ran 10⁶ miles."]],
    "superscript.html": [
        ["The green kettle costs £24.00 in our shop this week."],
        ["The blue teapot costs £12⁹⁹ in our shop this week."],
        ["The green tram was built in 1931 ⁴ at the river works."],
    ],
    "signs.pdf": [
        ["The freezer in the cellar must always be kept at - 18 degrees or colder than that."],
        ["The old lathe in the shed was sold at auction for 250.", "It is not ours any more."],
        ["The part number of the pump is AB-x200 and the pump is a well-known make."],
    ],
    "typed-on.pdf": [["The green tram joined the collection in the year 1986"]],
    "chart-sheet.xlsx": BUILT,
    "long-sheet-name.xlsx": [*BUILT, ["note", "none"]],
    "far-cell.xlsx": [["Item: Kettle", "Year: 1950", "stray"]],
    "form.docx": [
        ["Name: Seaside coach", "Number: B-17", "Maker: Bedford", "Built: 1967", "Colour: blue", "Seats: 41"]
    ],
    "nested-table.docx": [
        ["Vehicle: green tram", "Details: Built: 1931", "Seats: 48"],
        ["Vehicle: red bus", "Details: Built: 1958", "Seats: 64"],
    ],
    "no-header.xlsx": [["Coach", "blue", "Bedford"], ["Tram", "red", "Brush"], ["Tractor", "green", "Ferguson"]],
    "long-table.pdf": [[f"Item: Vase {n}", f"Bought: {1950 + n}", f"Price: {n}.50"] for n in range(42)],
    "plain-entries.md": [
        ["The bus came to us in 1969, from a garage in Hull."],
        ["The train came to us in 1982, from a quarry in Wales."],
        ["The boat came to us in 1995, from a yard in Cowes."],
    ],
}


@pytest.mark.parametrize("name", RIGHT)
def test_the_cases_read_right(name):
    assert said(CASES / name) == RIGHT[name]


@pytest.mark.parametrize("name", ["catalogue.docx", "catalogue.html"])
def test_word_and_html_give_markdowns_passages(name):
    ours, markdown = passages(CASES / name), passages(CASES / "catalogue.md")
    assert [(p.text, p.sentences) for p in ours] == [(p.text.lstrip("# "), p.sentences) for p in markdown]
    assert len(ours) == 9 and "Its accession number is TM-1984.12a." in ours[0].sentences


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("Updated,May\nVehicle,Town,Year\nBus,Varna,1969\n", ["Vehicle: Bus", "Town: Varna", "Year: 1969"]),
        ("Our fleet, May\n\nVehicle;Price, EUR\nBus;1250,50\n", ["Vehicle: Bus", "Price, EUR: 1250,50"]),
        ("Vehicle, Note\nBus, red; old\n", ["Vehicle: Bus", "Note: red; old"]),
        ("Vehicle,Note,Note\nBus,red,old\n", ["Vehicle: Bus", "Note: red", "Note: old"]),
        ("Vehicle,Town,Year\n\nTram,Ruse,\nBus,Varna,1969\n", ["Vehicle: Bus", "Town: Varna", "Year: 1969"]),
        ("Vehicle,2019,2020\n\nBus,12,15\n", ["Vehicle: Bus", "2019: 12", "2020: 15"]),
        ("Vehicle,Price,Town\nTram,900,Ruse\nBus,1,250,Varna\n", ["Bus", "1", "250", "Varna"]),
    ],
)
def test_a_value_stands_under_its_own_heading_or_none(text, right, tmp_path):
    assert said(written(tmp_path, "a.csv", text))[-1] == right


def test_a_workbook_gives_every_sheet_with_its_name_and_comments(tmp_path):
    book = openpyxl.Workbook()
    for sheet, row in [(book.active, ["Arrow", 1997]), (book.create_sheet("Buses"), ["Gull", 1969])]:
        sheet.append(["name", "year"])
        sheet.append(row)
    book.copy_worksheet(sheet).sheet_state = "hidden"
    sheet["B2"].comment = openpyxl.comments.Comment("From Varna", "")
    book.save(tmp_path / "a.xlsx")
    with pytest.warns(UserWarning, match="'Buses Copy' .* is hidden"):
        [bus] = Documents([tmp_path / "a.xlsx"]).search({"buses": 1}, BLANK, 5)
    assert (bus.place, bus.sentences) == ("sheet 2, row 2", ("name: Gull", "year: 1969", "(comment): From Varna"))


def test_html_as_it_is_written(tmp_path):
    page = """<meta charset="windows-1252"><title>Our café</title><script>var bus</script>
    <table><tr><td><h2>Tram</h2><table><tr><th>Town<td>Ruse<tr><th>Mark<td>a_b | 2*3*4 &lt;b&gt;</table><td></table>
    <h2>Train</h2><dl><dt>Town<dd>Vidin<dt>Year:<dd>1997</dl><h2>Others</h2>
    <table><tr><td>Vehicle<td>Event<td>Year<tr><td rowspan=2>Bus<td>built<td>1950<tr><td>joined<td>1969"""
    tram, train, _, bus = passages(written(tmp_path, "a.html", page.encode("cp1252")))
    assert (tram.title, tram.sentences) == ("Our café, Tram", ("Town: Ruse", "Mark: a_b | 2*3*4 <b>"))
    assert train.sentences == ("Town: Vidin", "Year: 1997")
    assert bus.sentences == ("Vehicle: Bus", "Event: joined", "Year: 1969")


def test_a_picture_inside_a_document_is_its_entrys(tmp_path):
    noise(0).save(png := io.BytesIO(), "PNG")
    source = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    written(tmp_path, "a.html", f'<h1>Bus</h1><p><img src="{source}"></p><p>{BUS}</p><h1>Train</h1><p>{TRAIN}</p>')
    pd.DataFrame({"picture": [{"bytes": png.getvalue(), "path": None}], "name": ["Bus"]}).to_parquet(
        tmp_path / "b.parquet"
    )
    documents = Documents([tmp_path])
    assert [p.sentences[0] for p in documents.pictured()] == [JOINED[0], "name: Bus"]
    for passage in documents.pictured():
        assert load_photo(passage.pictures[0]).image == noise(0) and len(passage.text) < 80


def test_a_word_files_footer_is_read(tmp_path):
    with zipfile.ZipFile(path := written(tmp_path, "a.docx", (CASES / "catalogue.docx").read_bytes()), "a") as archive:
        archive.writestr("word/footer1.xml", "<w:ftr><w:p><w:t>Potts &amp; </w:t><w:t>Sons</w:t></w:p></w:ftr>")
    assert said(path)[-1] == ["Potts & Sons"]


def test_a_pdfs_sentences_cross_lines_and_pages(tmp_path):
    pages = [
        "Our fleet",
        f"{TRAIN}\n\nThe bus is a single deck vehi-\ncle, and it joined",
        "the fleet in 1969. It is red.",
    ]
    _, bus = passages(write_pdf(tmp_path / "a.pdf", *pages))
    assert bus.sentences == ("The bus is a single deck vehicle, and it joined the fleet in 1969.", "It is red.")
    assert (bus.title, bus.places) == ("Our fleet", ("page 2", "page 3"))


@pytest.mark.parametrize("align", ["MIDDLE", "TOP"])
def test_a_pdf_tables_cell_may_take_several_lines(align, tmp_path):
    (pdf := new_pdf()).add_page()
    with pdf.table(v_align=align, line_height=5) as table:
        for row in [("Vehicle", "Note", "Year"), ("Bus", BUS, "1969"), ("Tram", "Green", "1921")]:
            table.row(row)
    pdf.output(tmp_path / "a.pdf")
    bus, tram = said(tmp_path / "a.pdf")
    assert bus == ["Vehicle: Bus", f"Note: {JOINED[0]}", "It came from Varna.", "Year: 1969"]
    assert tram == ["Vehicle: Tram", "Note: Green", "Year: 1921"]


@pytest.mark.parametrize(("text", "end"), [("señora{} ", ""), ("It is No{}. ", "."), ("a b\nc{} ", "b"), ("{}", "")])
def test_a_long_text_is_cut_at_the_best_place_and_loses_nothing(text, end, tmp_path):
    whole = "".join(map(text.format, range(3000)))
    parts = [passage.text for passage in passages(written(tmp_path, "a.txt", whole))]
    assert all(900 < len(part) <= 1001 and part.endswith(end) for part in parts[:-1])
    assert (" " * (" " in text)).join(parts).split() == whole.split()


@pytest.mark.parametrize(
    ("style", "right"), [("S", "It costs 24 euros today."), ("U", "It costs 30 or 24 euros today.")]
)
def test_a_pdf_loses_what_is_struck_out_and_not_what_is_underlined(style, right, tmp_path):
    (pdf := new_pdf()).add_page()
    for own, words in [("", "It costs "), (style, "30 or"), ("", " 24 euros today.")]:
        pdf.set_font(style=own)
        pdf.write(6, words)
    pdf.output(tmp_path / "a.pdf")
    assert said(tmp_path / "a.pdf") == [[right]]


def test_a_pdf_tables_columns_may_stand_one_em_apart(tmp_path):
    (pdf := new_pdf()).add_page()
    for n, row in enumerate([("Exhibit", "Count", "Year"), ("Shuttle", "4", "1950"), ("Reed", "2", "1962")]):
        lefts = [20, 20 + pdf.get_string_width("Shuttle") + 4.2, 20 + pdf.get_string_width("ShuttleCount") + 8.4]
        for left, cell in zip(lefts, row, strict=True):
            pdf.text(left, 20 + 7 * n, cell)
    pdf.output(tmp_path / "a.pdf")
    assert said(tmp_path / "a.pdf")[0] == ["Exhibit: Shuttle", "Count: 4", "Year: 1950"]


@pytest.mark.parametrize("number", ["Page {}", "- {} -", "{}/3"])
def test_a_running_head_takes_no_entrys_title(number, tmp_path):
    texts = [TRAIN, "Bus\nIt joined in", "the year 1969."]
    pages = [f"Our fleet\n\n{text}\n\n{number.format(n)}" for n, text in enumerate(texts, 1)]
    _, bus = passages(write_pdf(tmp_path / "a.pdf", *pages))
    assert (bus.title, bus.sentences) == ("Bus", ("It joined in the year 1969.",))


def test_a_scanned_table_is_read_by_rows():
    rows = [["Vehicle", "Note"], ["Bus", "It came here from Varna"], ["Train", "It came here from Ruse"]]
    cells = [Region((90 * x, 20 * y, 90 * x + 60, 20 * y + 10), rows[y][x]) for x in (0, 1) for y in (0, 1, 2)]
    assert [line.text for line in lines_of(in_order(cells))] == ["\t".join(row) for row in rows]


@pytest.mark.slow
def test_a_scan_and_a_label_are_read_by_the_real_reader(tmp_path):
    page = Image.new("RGB", (840, 1188), "white")
    for left, text in [
        (40, "The train joined the fleet\nin the year 1997."),
        (440, "The bus joined the fleet\nin the year 1969."),
    ]:
        ImageDraw.Draw(page).text((left, 60), text, fill="black", font_size=26, spacing=8)
    page.crop((400, 0, 840, 200)).save(tmp_path / "label.png")
    write_pdf(tmp_path / "scan.pdf", page)
    found = Documents([tmp_path]).search({"bus": 1}, BLANK, 5)
    assert [(p.place, p.sentences) for p in found] == [("page 1", ("The bus joined the fleet in the year 1969.",))] * 2


def test_the_catalogue_splits_into_its_entries():
    documents = Documents([CASES.parent / "catalogue/documents"])
    assert len(documents) == 20 and documents.search({"buses": 1, "bus": 1}, BLANK, 1)[0].title == "Vehicles, Bus"


def numbered(text):
    """`text` with a word of its own for each @, and those words."""
    first, *rest = text.split("@")
    words = [f"Q{n}x" for n in range(len(rest))]
    return first + "".join(word + part for word, part in zip(words, rest, strict=True)), words


def assert_no_word_is_lost(folder, name, template):
    text, words = numbered(template)
    path = written(folder, name, text)
    found = passages(write_pdf(path, text.expandtabs(16)) if name.endswith("pdf") else path)
    assert set(words) <= set(re.findall(r"Q\d+x", " ".join(f"{p.title} {' '.join(p.sentences)}" for p in found)))
    assert all(len(p.places) in (0, len(p.sentences)) for p in found)
    return found, text


LINES = [
    "",
    "",
    "# @",
    "### @ @",
    "**@**",
    "@:",
    "@",
    "@ 1969",
    "- @",
    "  - @: @",
    "1. @",
    "> @",
    "===",
    "---",
    "```",
    "title: @",
]
LINES += [
    "| @ | @ |",
    "| @ | @ | @ |",
    "|-|-|",
    "| @ | |",
    "@\t@",
    "@\t@\t7",
    "![@](a.png)",
    "[^@]: @",
    "*@* <@>",
    "    @",
]
LINES += ["@ joined the fleet in the year of @.", "@ w " * 200]


@pytest.mark.parametrize("name", ["a.md", "a.txt", "a.pdf"])
@given(st.lists(st.sampled_from(LINES), min_size=1), st.sampled_from(["", "---\ntitle: @\n@: @\n---\n"]))
def test_every_word_of_a_text_is_in_a_passage(tmp_path_factory, name, lines, front):
    found, text = assert_no_word_is_lost(tmp_path_factory.getbasetemp(), name, front + "\n".join(lines))
    is_quoted = name == "a.txt" or (name == "a.md" and " w " not in text)  # a long block's parts have no markup
    assert not is_quoted or all(passage.text in text for passage in found)


TAGS = ["<h1>@</h1>", "<h3>@</h3>", "<p>@ @.", "<ul><li>@", "<table>", "</table>", "<tr>", "<td>@", "<th>@", "<br>@"]
TAGS += [
    "<td rowspan=2>@",
    "<td colspan=2>@",
    "<caption>@",
    "<pre>@\n@</pre>",
    "<dl><dt>@<dd>@</dl>",
    "<a href=x>@</a>",
]


@given(st.lists(st.sampled_from(TAGS)))
def test_every_word_of_a_page_is_in_a_passage(tmp_path_factory, tags):
    assert_no_word_is_lost(tmp_path_factory.getbasetemp(), "a.html", "<title>@</title>" + "".join(tags))


@given(st.lists(st.lists(st.sampled_from(["@", "@ @", "", "1969"]), max_size=4), max_size=6), st.sampled_from(",;\t"))
def test_every_word_of_a_table_is_in_a_passage(tmp_path_factory, rows, separator):
    text = "\n".join(map(separator.join, [*rows, ["@"]]))
    assert_no_word_is_lost(tmp_path_factory.getbasetemp(), "a.csv", text)


VALUES = st.recursive(
    st.sampled_from(['"@"', '"@ ' + "w " * 30 + '"', "1969"]),
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(lambda parts: f"[{', '.join(parts)}]")
        | st.lists(inner, min_size=1, max_size=3).map(lambda parts: '{"@": ' + ', "@": '.join(parts) + "}")
    ),
    max_leaves=8,
)


@given(VALUES)
def test_every_word_of_json_is_in_a_passage(tmp_path_factory, value):
    assert_no_word_is_lost(tmp_path_factory.getbasetemp(), "a.json", f'{{"@": {value}, "@": ["@"]}}')


def test_a_nested_entry_keeps_its_subject(tmp_path):
    value = {"name": "Bus", "events": [{"joined": 1969}], "a.jpg": "Seen in Varna"}
    _, event, note = passages(written(tmp_path, "a.json", json.dumps(value)))
    assert (event.title, event.sentences, note.photos) == ("Bus events", ("joined: 1969",), ("a.jpg",))
