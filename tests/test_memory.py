import numpy as np
import pytest
from fakes import Fake, fake_vqa, noise
from hypothesis import given
from hypothesis import strategies as st

from dietcoke_nb import InputError, Memory
from dietcoke_nb.memory import select_examples, unit
from dietcoke_nb.support.values import Example, Region


@given(st.integers(0, 999), st.integers(0, 30), st.integers(0, 40), st.sampled_from(["positive", "negative"]))
def test_selection_equals_a_full_sort(seed, rows, n, mode):
    rng = np.random.default_rng(seed)
    F, f = unit(rng.integers(-1, 2, (rows, 3))), rng.integers(-2, 3, 3)  # many ties
    exclude, cosine = list(range(0, rows, 4)), F @ unit(f)
    ranked = sorted(set(range(rows)) - set(exclude), key=lambda i: (cosine[i] * (-1 if mode == "positive" else 1), i))
    assert select_examples(F, f, mode, n, exclude) == ranked[:n]


def test_growing_keeps_every_row_and_seldom_copies_them():
    memory, blocks, copies = Memory(), unit(np.random.default_rng(0).normal(size=(200, 3, 8))), 0
    for photo, block in enumerate(blocks):
        before = memory.features
        memory.add(str(photo), [Example("c", "q", "a")] * 3, block)
        copies += not np.shares_memory(before, memory.features)
    assert copies <= 8 and np.array_equal(memory.features, blocks.reshape(600, 8))


def test_a_memory_file_carries_over_and_refuses_another_model(tmp_path):
    path = tmp_path / "memory"
    first = fake_vqa("oad", memory=path).ask(noise(0), "What?")
    assert not fake_vqa("oad", memory=path).ask(noise(0), "And why?").memory.examples  # the same photo
    assert set(fake_vqa("oad", memory=path).ask(noise(1), "What?").memory.examples) < set(first.memory.objects)
    before = path.read_bytes()
    with pytest.raises(InputError, match="come from fake@1, not from other@1"):
        fake_vqa("oad", model=Fake("other"), memory=path).ask(noise(2), "What?")
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "harm", [lambda b: b[:-40], lambda b: b"", lambda b: b"text", lambda b: b[:300] + b"X" + b[301:]]
)
def test_a_damaged_file_is_reported_and_kept(tmp_path, cli, harm):
    fake_vqa("oad", memory=(path := tmp_path / "memory.npz")).ask(noise(0), "What?")
    path.write_bytes(damaged := harm(path.read_bytes()))
    status, _, err = cli("ask", "sample:coffee", "What?", "--method", "oad", "--memory", path)
    assert status == 2 and err.count("\n") == 1 and "memory.npz: damaged" in err
    with pytest.raises(InputError):
        Memory().save(path)
    assert path.read_bytes() == damaged


@pytest.mark.parametrize("found", [[], [Region((50, 50, 90, 90), "outside")]])
def test_a_photo_with_no_detection_still_works(found):
    model = Fake()
    model.detect = lambda photos: [found]
    result = fake_vqa("oad", model=model).ask(noise(0), "What?")
    assert result.answer and result.memory.objects and result.memory.regions[0].box == (0, 0, 16, 16)


def test_table_5s_switches():
    full, no_oeg, no_mka = (
        fake_vqa("oad", **s).ask(noise(0), "What?").memory for s in ({}, {"oeg": False}, {"mka": False})
    )
    assert no_oeg.objects == fake_vqa().ask(noise(0), "What?").pairs and not no_oeg.regions
    assert no_mka.mode == "off" != full.mode and no_mka.objects == full.objects
