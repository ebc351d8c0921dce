"""What the released methods and batch functions return on stand-in models. It uses the released names alone.

Usage, with that release importable:  PYTHONPATH=RELEASE:tests python tests/release/behaviour.py > COMMIT/behaviour.json
"""

import dataclasses
import hashlib
import json

import numpy as np
from fakes import Fake, fake_vqa, noise

import dietcoke_nb as dc
from dietcoke_nb import attribution, candidates, captions, ensemble, knowledge, memory, objects
from dietcoke_nb.core import Candidate, Context, Example, Scene, Trace

METHODS = ["combined", "dietcoke", "oad", "glance", "rerank", "direct", "img2llm", "pica", "kgen"]
CHANGES = [
    *({"method": method} for method in METHODS),
    *({"rationales": kind} for kind in ("automatic", "mechanistic", "random", "none")),
    *({"selector": kind} for kind in ("vote", "random", "evidence")),
    *({"method": "oad", name: value} for name, value in [("oeg", False), ("mka", False), ("layout", "ccc")]),
    {"strategies": ("concatenated", "captions2"), "explain_choice": True, "wording": "paper"},
    {"caption_samples": 12, "writer_prompt": "img2llm", "layers": "last", "normalise": "softmax"},
    {"strategies": ("captions", "direct"), "skip_agreed": True, "attribution": "deletion"},
    {"method": "combined", "explain": False, "check_pairs": True, "region_examples": 3},
]
PHOTOS = [dc.load_photo(noise(n)) for n in range(5)]
QUESTIONS = [dc.Question(photo, f"What is thing {n}?", ("cup", "Dog") * (n > 2)) for n, photo in enumerate(PHOTOS)]


class Guided(Fake):
    def trace_patches(self, questions):
        return [Trace(*np.random.default_rng(len(q.text)).random((2, 1, 1, 2, 36)), grid=(6, 6)) for q in questions]

    def caption(self, views):
        return super().caption([dataclasses.replace(v, subject=v.subject + str(v.patches)) for v in views])


class Batchwise:
    name = "mine"

    def propose(self, scenes, models, settings):
        contexts = [Context(scene, self.name, (*scene.captions[:2], f"One of {len(scenes)}.")) for scene in scenes]
        return candidates.propose(contexts, models.answerer, settings)


class Shouting(candidates.FromText):
    def propose(self, scenes, models, settings):
        return [dataclasses.replace(c, answer=c.answer + "s") for c in super().propose(scenes, models, settings)]


def plain(value):
    if isinstance(value, dc.Photo):
        return value.digest
    if dataclasses.is_dataclass(value):  # a field that a later release adds may stay empty, or be a label
        return {
            name: held for name, held in vars(value).items() if held and name not in ("settings", "confidence_kind")
        }
    return value.tolist()


def digest(value):
    rounded = json.loads(json.dumps(value, default=plain), parse_float=lambda text: round(float(text), 5))
    return hashlib.sha256(json.dumps(rounded, sort_keys=True).encode()).hexdigest()[:16]


def batch_functions(models, settings):
    model, found = models.answerer, {}
    scenes = found["describe"] = captions.describe(QUESTIONS, models, settings)
    found["write_captions"] = captions.write_captions(QUESTIONS, model, settings)
    answers = [captions.extract_answers(scene.captions, "pattern") for scene in scenes]
    written = found["write_questions"] = captions.write_questions(answers[0], model, settings)
    found["check_pairs"] = captions.check_pairs(written, model)
    found["make_pairs"] = captions.make_pairs(answers, 3, model, settings)
    found["opening_chat"] = knowledge.opening_chat(["A cup."], [Example("", "Red?", "yes")], "Why?")
    contexts = found["write_knowledge"] = knowledge.write_knowledge(scenes, "long", model, settings)
    proposed = found["propose"] = candidates.propose(contexts, model, settings)
    found["answer_prompts"] = candidates.answer_prompts(contexts, [c.prompt for c in proposed], model, settings)
    found["complete"] = candidates.complete(["A:", "B:"], [(), ("x", "y")], model, settings)
    found["strategies"] = [s.propose(scenes, models, settings) for s in ensemble.strategies_of(settings)]
    found["Direct"] = candidates.Direct().propose(scenes, models, settings)
    items = [(c.prompt, " cup") for c in proposed]
    found["deletion_relevance"] = attribution.deletion_relevance(items, model)
    found["gradcam_relevance"] = attribution.gradcam_relevance(items, model, settings)
    found["attribute"] = attribution.attribute(proposed, models, settings)
    regions = found["caption_regions"] = objects.caption_regions(PHOTOS, models, settings)
    found["object_examples"] = objects.object_examples(regions, models, settings)
    seen = found["observe"] = memory.observe(QUESTIONS, models, settings)
    recalled = [Scene(q, recall=o.recall) for q, o in zip(QUESTIONS, seen, strict=True)]
    found["FromObjects"] = objects.FromObjects().propose(recalled, models, settings)
    found["rationalise"] = ensemble.rationalise(list(zip(scenes, proposed, strict=True)), model, settings)
    pairs = [(scene, [c, Candidate("other", "dog")]) for scene, c in zip(scenes, proposed, strict=True)]
    found["fuse"] = ensemble.fuse(pairs, model, settings)
    found["answer_questions"] = ensemble.answer_questions(
        QUESTIONS, models, settings.change(strategies=("oad", "pica")), recalls=[o.recall for o in seen], shots=written
    )
    return found


def behaviour(**as_released):
    """A digest of each outcome. `as_released` holds the later settings that restore the release's ways."""
    found = {
        str(changes): fake_vqa(model=Guided(), **changes, **as_released).ask_many(QUESTIONS) for changes in CHANGES
    }
    own = fake_vqa(strategies=(Batchwise(), Shouting("loud", ("captions",)), "short"), **as_released)
    found["batch-style strategies"] = own.ask_many(QUESTIONS)
    found |= batch_functions(own.models, own.settings.change(strategies=("captions", "long")))
    return {name: digest(value) for name, value in found.items()}


if __name__ == "__main__":
    print(json.dumps(behaviour(), indent=1))
