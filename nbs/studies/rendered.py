"""Labels, prices, receipts and charts with made-up values, rendered onto 12-megapixel photographs."""

import io
import random
from collections.abc import Callable, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFilter, ImageFont

Made = tuple[Image.Image, str, str]  # the thing, a question about it, and the answer
GOODS = ["Apples", "Bread", "Coffee", "Honey", "Lemons", "Olive oil", "Pasta", "Rice", "Soap", "Walnuts"]


def card(rows: Sequence[Sequence[str]], rng: random.Random) -> Image.Image:
    "Rows of cells, in letters 100 pixels tall."
    font = ImageFont.truetype(findfont(rng.choice(["DejaVu Sans", "DejaVu Sans Mono", "DejaVu Serif"])), 100)
    ink, ground = rng.choice([("black", "white"), ("black", "#ffe14d"), ("white", "#203050"), ("#222", "#c0c0c0")])
    columns = range(max(map(len, rows)))
    widths = [160 + max(int(font.getlength(row[i])) for row in rows if i < len(row)) for i in columns]
    image = Image.new("RGBA", (sum(widths), 150 * len(rows) + 100), ground)
    for y, row in enumerate(rows):
        for x, cell in enumerate(row):
            ImageDraw.Draw(image).text((80 + sum(widths[:x]), 60 + 150 * y), cell, ink, font)
    return image


def code(pattern: str, rng: random.Random) -> str:
    "`pattern`, with a letter for each A and a digit for each 9."
    return "".join(rng.choice({"A": "ABCDEFGHKMNPRTWX", "9": "0123456789"}.get(sign, sign)) for sign in pattern)


def plate(rng: random.Random) -> Made:
    model, serial = code("AA-999", rng), code(rng.choice(["99999999", "AA9999999", "9A99-99999"]), rng)
    rows = [["MODEL", model], [rng.choice(["S/N", "SERIAL NO."]), serial], ["230 V", "50 Hz"]]
    return card(rows, rng), *rng.choice([("What is the serial number?", serial), ("Which model is this?", model)])


def bare_code(rng: random.Random) -> Made:
    things = [("container number", "AAAU 999999"), ("licence plate", "AA99 AAA"), ("phone number", "555-9999")]
    name, pattern = rng.choice(things)
    text = code(pattern, rng)
    return card([[text]], rng), f"What is the {name}?", text


def prices(rng: random.Random) -> Made:
    sign = rng.choice("$£€")
    rows = [[name, f"{sign}{rng.uniform(1, 20):.2f}"] for name in rng.sample(GOODS, rng.randint(1, 4))]
    name, price = rng.choice(rows)
    asked = rng.choice(["What is the price of the {}?", "How much do I pay for {}?"])
    return card(rows, rng), asked.format(name.lower()), price


def dates(rng: random.Random) -> Made:
    packed, best = (f"{rng.randint(1, 28):02}/{rng.randint(1, 12):02}/{year}" for year in (2024, 2026))
    lot = code("A9999", rng)
    asked = [("When does it expire?", best), ("When was this packed?", packed), ("What is the lot number?", lot)]
    return card([[f"Packed {packed}"], [f"Best before {best}"], [f"Lot {lot}"]], rng), *rng.choice(asked)


def receipt(rng: random.Random) -> Made:
    bought = {name: round(rng.uniform(1, 20), 2) for name in rng.sample(GOODS, 5)}
    net = sum(bought.values())
    sums = {"Subtotal": net, "Tax": net * 0.08, "Total": net * 1.08}
    rows = [["CORNER SHOP"], *([name, f"{value:.2f}"] for name, value in (bought | sums).items()), ["Thank you"]]
    text, key = rng.choice([("How much was paid in all?", "Total"), ("How much is the tax?", "Tax")])
    return card(rows, rng), text, f"{sums[key]:.2f}"


def timetable(rng: random.Random) -> Made:
    towns = rng.sample(["Bergen", "Cardiff", "Dijon", "Graz", "Leeds", "Porto", "Turin"], 4)
    rows = [[town, f"{rng.randint(6, 22)}:{rng.randint(10, 59)}", str(rng.randint(11, 29))] for town in towns]
    town, time, gate = rng.choice(rows)
    asked = [(f"When does the coach to {town} leave?", time), (f"Which gate is for {town}?", gate)]
    return card([["To", "Departs", "Gate"], *rows], rng), *rng.choice([*asked, (f"Where does the {time} go?", town)])


def chart(rng: random.Random) -> Made:
    sold = dict(zip(rng.sample(GOODS, 4), rng.sample(range(15, 95, 7), 4), strict=True))
    figure, file = Figure(figsize=(4, 3), dpi=500), io.BytesIO()
    ax = figure.subplots()
    ax.bar_label(ax.bar(list(sold), list(sold.values())))
    ax.set(title="Units sold", ylim=(0, 100))
    figure.savefig(file)
    name = rng.choice(list(sold))
    asked = [("Which product sold the most?", max(sold, key=sold.__getitem__))]
    asked.append((f"How many units of {name.lower()} were sold?", str(sold[name])))
    return Image.open(file).convert("RGBA"), *rng.choice(asked)


KINDS: list[Callable[[random.Random], Made]] = [plate, bare_code, prices, dates, receipt, timetable, chart]


def rendered(number: int, photos: Sequence[Path]) -> tuple[bytes, str, str]:
    "A JPEG of 4,000 by 3,000 pixels whose letters are 20 to 130 pixels tall, a question, and its answer."
    rng = random.Random(number)
    thing, question, answer = KINDS[number % len(KINDS)](rng)
    scale = 0.2 * 6.5 ** rng.random()
    thing = thing.resize((int(thing.width * scale), int(thing.height * scale)), Image.Resampling.LANCZOS)
    thing = thing.rotate(rng.uniform(-4, 4), Image.Resampling.BICUBIC, expand=True)
    photo, file = Image.open(rng.choice(photos)).convert("RGB").resize((4000, 3000)), io.BytesIO()
    photo.paste(thing, (rng.randint(0, 4000 - thing.width), rng.randint(0, 3000 - thing.height)), thing)
    photo.filter(ImageFilter.BoxBlur(1)).save(file, "JPEG", quality=85)
    return file.getvalue(), question, answer
