"""Every visible character of a document reaches a passage, in order, and nothing invisible does."""

import re
import zipfile
from html import escape

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from PIL import Image
from test_passages import CASES, new_pdf, passages, said, written

from dietcoke_nb.data._index import Documents
from dietcoke_nb.data._readers import passages_of
from dietcoke_nb.support.values import BLANK, InputError, Region

WORDS = ["tram", "Bus", "1931", "-", "-18", "250.", "1.", "20*30*40", ">", "50 kg", "<b>", "a_b_c", "#", "|", "&amp;"]
WORDS += ["*", "£12", "`x`", "\\", "[1](a)", "AB-x200", "+", "well-known", "Ends.", "Note:", "±3%"]
RUN = st.tuples(st.sampled_from(WORDS), st.sampled_from(["plain", "plain", "bold", "raised", "hidden"]))
TEXTS = st.lists(st.lists(RUN, min_size=1, max_size=14), min_size=1, max_size=4)
SPACES = " ".join(
    f'xmlns:{prefix}="http://schemas.openxmlformats.org/{name}"'
    for prefix, name in [
        ("w", "wordprocessingml/2006/main"),
        ("m", "officeDocument/2006/math"),
        ("mc", "markup-compatibility/2006"),
    ]
)


def word_file(path, body, styles=""):
    with zipfile.ZipFile(CASES / "field.docx") as given, zipfile.ZipFile(path, "w") as archive:
        for name in set(given.namelist()) - {"word/document.xml"}:
            archive.writestr(name, given.read(name))
        archive.writestr("word/document.xml", f"<w:document {SPACES}><w:body>{body}</w:body></w:document>")
        archive.writestr("word/styles.xml", f"<w:styles {SPACES}>{styles}</w:styles>")
    return path


def run(text, look=""):
    return f'<w:r><w:rPr>{look}</w:rPr><w:t xml:space="preserve">{escape(text)}</w:t></w:r>'


def as_word(path, texts):
    looks = {"plain": "", "bold": "<w:b/>", "raised": '<w:vertAlign w:val="superscript"/>', "hidden": "<w:vanish/>"}
    word_file(path, "".join(f"<w:p>{''.join(run(text, looks[look]) for text, look in runs)}</w:p>" for runs in texts))


def as_html(path, texts):
    tags = {"plain": "{}", "bold": "<b>{}</b>", "raised": "<sup>{}</sup>", "hidden": "<i class=gone>{}</i>"}
    body = "".join("<p>" + "".join(tags[look].format(escape(text)) for text, look in runs) for runs in texts)
    path.write_text("<style>p .gone { display: none }</style>" + body, encoding="utf-8")


def as_pdf(path, texts):
    (pdf := new_pdf()).add_page()
    pdf.set_right_margin(130)
    for runs in texts:
        for text, look in runs:
            pdf.set_font(style="B" * (look == "bold"))
            pdf.set_text_color(255 * (look == "hidden"))
            pdf.char_vpos = "SUP" if look == "raised" else "LINE"
            if look == "hidden":
                pdf.text(150, pdf.y, text)
                continue
            if look != "raised" and pdf.x > 60:
                pdf.ln(5)
            pdf.cell(pdf.get_string_width(text), 5, text)
        pdf.ln(12)
    pdf.output(path)


def as_excel(path, texts):
    book, fonts = openpyxl.Workbook(), {"bold": InlineFont(b=True), "raised": InlineFont(vertAlign="superscript")}
    for runs in texts:
        shown = [TextBlock(fonts[look], text) if look in fonts else text for text, look in runs if look != "hidden"]
        book.active.append([CellRichText(shown), "1800"])
    book.active.column_dimensions["B"].hidden = True
    book.save(path)


WRITERS = {"docx": as_word, "html": as_html, "pdf": as_pdf, "xlsx": as_excel}


@pytest.mark.filterwarnings("ignore:.*hidden rows")
@pytest.mark.parametrize("kind", WRITERS)
@settings(max_examples=40)
@given(TEXTS)
def test_what_is_shown_is_what_is_read(tmp_path_factory, kind, texts):
    paragraphs, shown = [], ""
    for runs in texts:
        paragraphs.append([("it ", "plain")])
        for word, look in runs:
            paragraphs[-1] += (
                [("10", "plain"), ("6", look), (" ", "plain")] if look == "raised" else [(word + " ", look)]
            )
        shown += "it" + "".join({"raised": "10⁶", "hidden": ""}.get(look, word) for word, look in runs)
    WRITERS[kind](path := tmp_path_factory.getbasetemp() / f"a.{kind}", paragraphs)
    found = passages(path)
    for read in (" ".join(s for p in found for s in p.sentences), " ".join(p.text for p in found)):
        assert "".join(read.split()) == shown.replace(" ", "")
        assert re.findall(r"\d+", read) == re.findall(
            r"\d+", " ".join(t for p in paragraphs for t, look in p if look in ("plain", "bold"))
        )


def math(text):
    return f"<m:r><m:t>{text}</m:t></m:r>"


BOX = f"<w:txbxContent><w:p>{run('a box')}</w:p></w:txbxContent>"
FIELD = '<w:r><w:fldChar w:fldCharType="{}"/></w:r>'.format


@pytest.mark.parametrize(
    ("xml", "right"),
    [
        (f"<m:oMath><m:sSup><m:e>{math(10)}</m:e><m:sup>{math(6)}</m:sup></m:sSup></m:oMath>", "10⁶"),
        (f"<m:oMath>{math(2)}<m:f><m:num>{math(1)}</m:num><m:den>{math('a+b')}</m:den></m:f></m:oMath>", "2 1/(a+b)"),
        (run("1931", '<w:vanish w:val="0"/>') + run("1800", '<w:rStyle w:val="Aside"/>'), "1931"),
        (run("30", "<w:strike/>") + run("24") + run("2", '<w:rStyle w:val="Up"/>'), "24²"),
        (f"{FIELD('begin')}<w:r><w:instrText>X</w:instrText></w:r>{FIELD('separate')}{run('7')}{FIELD('end')}", "7"),
        (
            f"<w:r><mc:AlternateContent><mc:Choice><w:drawing>{BOX}</w:drawing></mc:Choice>"
            f"<mc:Fallback><w:pict>{BOX}</w:pict></mc:Fallback></mc:AlternateContent></w:r>",
            "a box",
        ),
    ],
)
def test_word_as_it_is_shown(xml, right, tmp_path):
    style = '<w:style w:type="character" w:styleId="{}"><w:rPr>{}</w:rPr></w:style>'.format
    styles = style("Aside", "<w:vanish/>") + style("Up", '<w:vertAlign w:val="superscript"/>')
    assert said(word_file(tmp_path / "a.docx", f"<w:p>{xml}</w:p>", styles)) == [[right]]


@pytest.mark.parametrize(
    ("name", "text", "right"),
    [
        (
            "a.html",
            "<style>p{display:none} .on{display:block} a::x{display:none}</style><p>1800<p class=on>1931",
            "1931",
        ),
        ("a.html", '<span style="text-decoration: line-through">30</span>24<!-- 9 --><b hidden>7</b>', "24"),
        ("a.html", "<style>.c{vertical-align:super}</style>10<span class=c>6</span> H<sub>2</sub>O", "10⁶ H₂O"),
        ("a.html", "<math><msup><mn>10</mn><mn>6</mn></msup></math> on the 21<sup>st</sup>", "10⁶ on the 21st"),
        ("a.html", "<input type=radio checked>red<select><option>7<option selected>8</select>", "☒ red 8"),
        ("a.html", "<ol start=12><li>Bed&shy;ford</ol>", "12) Bedford"),
        ("a.html", f"<!--{' ' * 5000}--><meta charset=windows-1251>Варна".encode("cp1251"), "Варна"),
        ("a.html", "Варна".encode("utf-16"), "Варна"),
        ("a.md", "*It* is 20*30*40 by 10<sup>6</sup>, `<Q>` <Q><!-- 9 -->", "It is 20*30*40 by 10⁶, <Q> <Q>"),
        ("a.html", "<p style='display:flex'><i>1931</i><i>48</i><i style='left:-9999px'>9</i>", "1931 48"),
        ("a.html", "1931<svg><title>cart</title></svg><dialog>9</dialog><noscript>7</noscript>", "1931"),
        ("a.md", "It costs ~~30~~ 24", "It costs 24"),
        ("a.txt", "- 18 degrees", "- 18 degrees"),
        ("a.csv", "> 50 kg", "> 50 kg"),
    ],
)
def test_markup_as_it_is_shown(name, text, right, tmp_path):
    assert said(written(tmp_path, name, text)) == [[right]]


def test_a_fonts_own_raised_figures_stay_raised():
    assert said(CASES / "raised-figures.pdf") == [["It was built in 1967 ¹ and ran 10⁶ miles.", "¹Bought in 1991."]]


def test_a_page_that_declares_no_encoding_is_not_guessed(tmp_path):
    with pytest.raises(InputError, match="--encoding"):
        passages(written(tmp_path, "a.html", "<p>Варна".encode("cp1251")))


def test_what_cannot_be_read_is_named(tmp_path):
    with pytest.raises(InputError, match="the sheet 'Sheet' is damaged"):
        Documents([CASES / "damaged-sheet.xlsx"])
    with pytest.raises(InputError, match="nested too deeply"):
        passages(written(tmp_path, "a.html", "<div>a" * 600))
    book = openpyxl.Workbook()
    for row in [("Item", "Price"), ("Kettle", "=2*12"), ("Teapot", 30)]:
        book.active.append(row)
    book.active.row_dimensions[3].hidden = True
    book.save(tmp_path / "a.xlsx")
    with pytest.warns(UserWarning, match="hidden rows"), pytest.warns(UserWarning, match=r"never calculated \(B2\)"):
        assert said(tmp_path / "a.xlsx")[0] == ["Item: Kettle"] and "Teapot" not in str(said(tmp_path / "a.xlsx"))
    with zipfile.ZipFile(word_file(tmp_path / "a.docx", f"<w:p>{run('Sales')}</w:p>"), "a") as archive:
        archive.writestr("word/charts/chart1.xml", "<chart/>")
    with pytest.warns(UserWarning, match="its charts is not read"):
        passages(tmp_path / "a.docx")


@pytest.mark.parametrize("typed", ["", "This receipt is kept for the insurers of the shed."])
def test_a_scan_is_read_alone_or_beside_typed_text(typed, tmp_path):
    def read(photo):
        return [Region((0, 0, 90, 9), "The serial number of the drill is 88412.")]

    (scan := Image.new("RGB", (200, 200), "white")).paste("black", (0, 0, 40, 40))
    (pdf := new_pdf()).add_page(format=(200, 220 if typed else 200))
    pdf.image(scan, 0, 20 if typed else 0, 100 if typed else 200)
    pdf.text(10, 10, typed)
    found = passages_of(written(tmp_path, "a.pdf", bytes(pdf.output())), None, read)
    assert [p.text for p in found] == [typed] * bool(typed) + ["The serial number of the drill is 88412."]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "number"), [("text-and-scan.pdf", "88412"), ("turned-scan.pdf", "1931")])
def test_the_real_reader_reads_a_scan_beside_text_or_turned(name, number):
    assert number in Documents([CASES / name]).search({number: 1}, BLANK, 1)[0].text
