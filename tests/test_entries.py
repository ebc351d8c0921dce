"""Which entry a picture, a note or a value belongs to."""

import re
import zipfile

import pytest
from fpdf import FontFace
from PIL import Image
from test_as_written import run, word_file
from test_passages import CASES, new_pdf, passages, said, written

from dietcoke_nb.data._markup import word_blocks

ENTRIES = [("Coach", "blue", 1967), ("Tram", "red", 1921), ("Tractor", "green", 1954)]
TEXT = "It is a fine old vehicle, and was built in {year}."


def laid_out(folder, name, entry, before="", after=""):
    texts = [entry.replace("TEXT", TEXT).format(name=n, file=f"{c}.png", year=y) for n, c, y in ENTRIES]
    return passages(written(folder, name, before + "".join(texts) + after))


def about(found, year):
    [passage] = [p for p in found if str(year) in " ".join(p.sentences)]
    return passage


@pytest.mark.parametrize(
    ("name", "entry", "before", "after"),
    [
        ("a.html", "<img src={file}><h3>{name}</h3><p>TEXT</p>", "<h1>Fleet</h1><p>Welcome.</p>", ""),
        ("a.html", "<h3>{name}</h3><p>TEXT</p><img src={file}>", "<h1>Fleet</h1>", ""),
        ("a.html", "<a href=x><div><img src={file}></div><i>New</i><div><h3>{name}</h3><p>TEXT</div></a>", "", ""),
        ("a.html", "<li><img src={file} alt=Photo><div>{name}</div><div>TEXT</div>", "<h1>Fleet</h1><ul>", ""),
        ("a.html", "<div><p><b>{name}</b></p><p>TEXT</p><img src={file}></div>", "<img src=logo.png>", ""),
        ("a.html", "<div><span>{name}</span><img src={file}><p>Built {year}</p></div>", "<h1>Fleet</h1>", ""),
        ("a.html", "<figure><img src={file}><figcaption>{name}, {year}</figcaption></figure>", "<p>Ours.", "<p>Bye."),
        ("a.html", "<td><img src={file}><br>{name}<br>TEXT", "<table><tr>", "<tr><td>a<td>b"),
        ("a.html", "<tr><td><img src={file}><td><h3>{name}</h3>TEXT", "<table>", ""),
        ("a.html", "<tr><td><img src={file}><td>{name}<td>{year}", "<table>", ""),
        ("a.html", "<tr><td><img src={file}><td>{name} of {year}", "<table>", ""),
        ("a.html", "<div><img src='{file}?v=2'><h3>{name}</h3>TEXT</div>", "", ""),
        ("a.md", "- {name}\n  - ![]({file})\n  - It is one of the finest that we have\n  - Built: {year}\n", "", ""),
        ("a.html", "<img src={file}>{name}: TEXT<br><br>", "", ""),
        ("a.md", "![]({file})\n\n## {name}\n\nTEXT\n\n", "# Fleet\n\n", ""),
        ("a.md", "## {name}\n![]({file})\nIt stands in the hall.\n\n- Built: {year}\n- Seats: 4\n\n", "", ""),
        ("a.md", "TEXT\n\n![]({file})\n\n{name}\n\n", "# Fleet\n\n", ""),
        ("a.md", "TEXT\n\n![]({file})\n\n**{name}**\n\n", "# Fleet\n\n", ""),
        ("a.md", "{name}\n\nTEXT\n\n![]({file})\n\n", "", ""),
        ("a.md", "{name}\n\n![]({file})\n\nTEXT\n\n", "", ""),
        ("a.md", "![]({file})\n\n{name}\n\nTEXT\n\n", "", ""),
        ("a.md", "- ![]({file}) {name}, {year}\n", "# Fleet\n", ""),
    ],
)
def test_a_picture_and_a_name_go_with_their_own_year(name, entry, before, after, tmp_path):
    found = laid_out(tmp_path, name, entry, before, after)
    for title, colour, year in ENTRIES:
        passage = about(found, year)
        assert passage.photos == (f"{colour}.png",)
        assert set(re.findall("Coach|Tram|Tractor", f"{passage.title} {passage.sentences}")) == {title}


@pytest.mark.parametrize("entry", ["## {name}\n\nTEXT\n\n![]({file})\n\n", "TEXT\n\n![]({file})\n\n"])
def test_a_picture_that_may_be_either_neighbours_is_neithers(entry, tmp_path):
    found = laid_out(tmp_path, "a.md", entry, after=entry.split("!")[0].format(name="Van").replace("TEXT", TEXT))
    assert len(found) == 4 and not any(passage.photos for passage in found)


def test_under_a_banner_no_entry_gets_its_neighbours_picture(tmp_path):
    found = laid_out(tmp_path, "a.md", "## {name}\n\nTEXT\n\n![]({file})\n\n", "# Fleet\n\n![](banner.png)\n\n")
    assert all(about(found, year).photos in [("banner.png",), (f"{colour}.png",)] for _, colour, year in ENTRIES)


def test_a_word_files_footer_is_no_last_entry(tmp_path):
    heading = '<w:p><w:pPr><w:pStyle w:val="Heading1"/></w:pPr>{}</w:p>'.format
    style = '<w:style w:type="paragraph" w:styleId="Heading1"><w:pPr><w:outlineLvl w:val="0"/></w:pPr></w:style>'
    with zipfile.ZipFile(path := word_file(tmp_path / "a.docx", heading(run("Bus")), style), "a") as archive:
        archive.writestr("word/footer1.xml", f"<w:ftr><w:p>{run('Quay Road')}</w:p></w:ftr>")
    assert [block.level for block in word_blocks(path)] == [3, 2, 0]


def test_what_follows_the_last_card_is_not_its_own(tmp_path):
    card = "<div><img src={file}><h3>{name}</h3><p>TEXT</p></div>"
    footer = about(laid_out(tmp_path, "a.html", card, "<h1>Fleet</h1>", "<p>Founded in 1888.</p>"), 1888)
    assert (footer.title, footer.photos) == ("Fleet", ())


@pytest.mark.parametrize("name", ["cards.html", "captions.docx", "footnotes.docx"])
def test_the_cases_pictures_are_their_entries(name):
    for n, (title, colour, year) in enumerate(ENTRIES):
        passage = about(passages(CASES / name), year)
        [photo] = passage.photos
        assert Image.open(CASES / photo).tobytes() == Image.open(CASES / f"img/{colour}.png").tobytes()
        assert title.lower() in passage.text and (name != "footnotes.docx" or str(1990 + n) in passage.sentences[-1])


def test_a_font_or_a_style_makes_a_heading(tmp_path):
    titles = ["Seaside coach", "City tram, Leeds", "Lot 3: Farm tractor"]
    assert [passage.title for passage in passages(CASES / "headings.pdf")] == titles
    style = '<w:style w:type="paragraph" w:styleId="Lot"><w:pPr><w:outlineLvl w:val="1"/></w:pPr></w:style>'
    body = "".join(f'<w:p><w:pPr><w:pStyle w:val="Lot"/></w:pPr>{run(t)}</w:p><w:p>{run("Old.")}</w:p>' for t in titles)
    assert [passage.title for passage in passages(word_file(tmp_path / "a.docx", body, style))] == titles


def test_large_letters_make_a_heading_in_word(tmp_path):
    lines = [
        (f"Lot {n}: {name}", '<w:sz w:val="36"/>', TEXT.format(year=year)) for n, (name, _, year) in enumerate(ENTRIES)
    ]
    body = "".join(f"<w:p>{run(title, look)}</w:p><w:p>{run(text)}</w:p>" for title, look, text in lines)
    assert [p.title for p in passages(word_file(tmp_path / "a.docx", body))] == [title for title, *_ in lines]


def test_a_row_of_pictures_goes_with_the_row_under_it(tmp_path):
    pictures = "".join(f"<td><img src={colour}.png>" for _, colour, _ in ENTRIES)
    texts = "".join(f"<td>{name}, {year}" for name, _, year in ENTRIES)
    found = passages(written(tmp_path, "a.html", f"<table><tr>{pictures}<tr>{texts}"))
    assert [(p.photos, p.sentences) for p in found] == [((f"{c}.png",), (f"{n}, {y}",)) for n, c, y in ENTRIES]


def test_a_table_of_words_runs_on_between_running_heads(tmp_path):
    pdf = new_pdf()
    for n, rows in enumerate(
        [[("Item", "Maker", "Town"), *[("Vase", "Potts", "Hull")] * 9], [("Jug", "Last", "Ruse")]], 1
    ):
        pdf.add_page()
        with pdf.use_font_face(FontFace(size_pt=8)):
            pdf.text(10, 5, "Harbour Museum")
            pdf.text(10, 290, f"Printed in May, sheet {n}")
        with pdf.table(rows, first_row_as_headings=False):
            pass
    assert said(written(tmp_path, "a.pdf", bytes(pdf.output())))[-1] == ["Item: Jug", "Maker: Last", "Town: Ruse"]


def noted_pdf():
    (pdf := new_pdf()).add_page()
    for n, (_, _, year) in enumerate(ENTRIES, 1):
        pdf.write_html(f"<p>{TEXT.format(year=year)}<sup>{n}</sup></p><br>")
    pdf.set_font(size=8)
    for n in (1, 2, 3):
        pdf.text(10, 270 + 4 * n, f"{n} Bought in 199{n}.")
    return bytes(pdf.output())


@pytest.mark.parametrize("kind", ["html", "md", "pdf"])
def test_a_footnote_belongs_where_it_is_cited(kind, tmp_path):
    forms = {
        "html": (
            "<p>{text}<sup><a id=r{n} href=#n{n}>{n}</a></sup>",
            "<li id=n{n}><a href=#r{n}>^</a> Bought in 199{n}.",
        ),
        "md": ("{text}[^{n}]\n\n", "[^{n}]: Bought in 199{n}.\n"),
    }
    parts = [(form, n, TEXT.format(year=e[2])) for form in forms.get(kind, ()) for n, e in enumerate(ENTRIES, 1)]
    text = "".join(form.format(n=n, text=text) for form, n, text in parts) or noted_pdf()
    found = passages(written(tmp_path, f"a.{kind}", text))
    assert [re.findall(r"19\d\d", str(p.sentences)) for p in found] == [
        ["1967", "1991"],
        ["1921", "1992"],
        ["1954", "1993"],
    ]


@pytest.mark.parametrize(
    ("second", "right"),
    [
        ([("Van", "Hull", "1991")], "Year: 1991"),
        ([("Clock", "Maker", "Price"), ("Tall", "Potts", "1991")], "Price: 1991"),
    ],
)
def test_a_table_runs_on_past_a_footer_unless_it_is_another(second, right, tmp_path):
    pdf = new_pdf()
    for rows in ([("Vehicle", "Town", "Year"), ("Bus", "Varna", "1969")], second):
        pdf.add_page()
        with pdf.table(rows, first_row_as_headings=False):
            pass
        pdf.text(10, 280, "Printed by the museum.")
    assert right in about(passages(written(tmp_path, "a.pdf", bytes(pdf.output()))), 1991).sentences


@pytest.mark.parametrize(
    ("name", "text", "right"),
    [
        ("a.csv", "Name:,Coach,Town:,Hull\nMaker:,Bedford,Owner:,Potts\n", "Maker: Bedford"),
        (
            "a.html",
            "<table><tr><th>Name<td>Coach<th>Town<td>Hull<tr><th>Maker<td>Bedford<th>By<td>Potts",
            "Maker: Bedford",
        ),
        ("a.csv", "Name,Maker,Town,Year\nCoach,Bedford,Hull,1967\nTram,unknown,Ruse,1921\n", "Maker: Bedford"),
        ("a.csv", "Vehicle,2019,2020\nBus,12,15\nAll,1200,1500\n", "2019: 12"),
        ("a.csv", "Updated,May\nOur fleet\nName,Maker,Year\nCoach,Bedford,1967\n", "Maker: Bedford"),
        ("a.csv", "Coach,blue,Bedford\nTram 4,red,Brush\nTractor,green,Ferguson\n", "Bedford"),
        ("a.csv", "Tram,Brush,Hull\nCoach,Bedford,Hull\n", "Bedford"),
        ("a.csv", "Tram,Brush,48\nCoach,Bedford,8\nBus,Skoda,64\n", "Bedford"),
    ],
)
def test_a_value_has_its_own_label_or_none(name, text, right, tmp_path):
    assert any(right in sentences for sentences in said(written(tmp_path, name, text)))
