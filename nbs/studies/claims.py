"""Record one of the papers' tables with any model, and print it. The same command resumes."""

import json
import random
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from recording import AS_PUBLISHED, SETS, against, batches, data, keep, marks_of, publish, read_kept, results
from tqdm import tqdm

import dietcoke_nb as dc
from dietcoke_nb.bench._meter import machine
from dietcoke_nb.captions import look
from dietcoke_nb.data.datasets import read_questions
from dietcoke_nb.ensemble import by_likelihood, by_writing, dietcoke, may_skip, vote
from dietcoke_nb.evaluation import Estimate, best_of, difference, estimate
from dietcoke_nb.memory import observe_question
from dietcoke_nb.objects import FromObjects
from dietcoke_nb.runs._pipeline import identities
from dietcoke_nb.support._sentences import split_sentences
from dietcoke_nb.support.values import BLANK, Candidate, DietCokeError, InputError, Question, Recall, Scene

Answers = dict[str, str]  # one question's, by row
Marks = dict[str, dict[str, float]]  # by row, and then by question id
THREE = {"captions": "cap", "short": "short", "long": "long"}  # each strategy, as the authors' files spell it
MODULES = {"neither": (False, False), "OEG": (True, False), "MKA": (False, True), "both": (True, True)}
BATCH = 16


def sample(count: int) -> list[Question]:
    "A seeded sample of A-OKVQA's validation questions, with no photos. A larger one holds every smaller one."
    items = read_questions(data(SETS["aokvqa-val"][0])).items
    random.Random(0).shuffle(items)
    return [Question(BLANK, item.question, id=item.id) for item in items[:count]]


@cache
def released(file: Path) -> dict[str, str]:
    "One of the authors' files, by question id."
    found = json.loads(file.read_text(encoding="utf-8"))
    return found if isinstance(found, dict) else {entry["question_id"]: entry["answer"] for entry in found}


def theirs(name: str, key: str) -> str:
    "What the authors' model wrote for one question."
    return released(data(f"released/{name}.json"))[key]


def table2(question: Question, vqa: dc.VQA) -> Answers:
    "Each strategy's answer, and each judge's choice among them."
    result = dietcoke(Scene(question), vqa.models, vqa.settings)
    answers = {candidate.strategy: candidate.answer for candidate in result.candidates}
    scene = Scene(question, result.captions, result.pairs)
    answers["vote"] = vote(list(answers.values()))
    answers["likelihood"] = by_likelihood(scene, result.candidates, vqa.models, vqa.settings).answer
    answers[vqa.settings.judge] = result.answer
    return answers


def table3(question: Question, vqa: dc.VQA) -> Answers:
    "The judge's choice among the authors' candidates, with each kind of their rationales."
    scene, key = look(Scene(question), vqa.models, vqa.settings), question.id
    short = theirs("short_knowledge", key)
    contexts = {"captions": scene.captions, "short": [short], "long": split_sentences(theirs("long_knowledge", key))}
    candidates = []
    for strategy, name in THREE.items():
        candidate = Candidate(
            strategy,
            theirs(f"candidate_{name}", key),
            context=tuple(contexts[strategy]),
            automatic_rationale=theirs(f"AR_{name}", key),
            mechanistic_rationale=short if strategy == "short" else theirs(f"MR_{name}", key),
        )
        candidates.append(candidate)

    def judged(kind: str) -> str:
        if may_skip(candidates, vqa.settings):
            return candidates[0].answer
        return by_writing(scene, candidates, vqa.models, vqa.settings.change(rationales=kind)).answer

    kinds = ["none", "mechanistic", "automatic", "random", "both"]
    return dict(zip(kinds, dc.each(judged, kinds), strict=True))


def from_captions(args: Namespace, vqa: dc.VQA, done: dict[str, Any]) -> Iterator[dict[str, Answers]]:
    "DietCoke's rows for each batch of the sample that is not `done`."
    questions = [question for question in sample(args.questions) if question.id not in done]
    rows = partial(table3 if args.table == "table3" else table2, vqa=vqa)
    for start in range(0, len(questions), BATCH):
        batch = questions[start : start + BATCH]
        with vqa.batch():
            found = dc.each(rows, batch)
        yield {question.id: answers for question, answers in zip(batch, found, strict=True)}


def table5(question: Question, recalls: dict[bool, Recall], vqa: dc.VQA) -> Answers:
    "OAD-Promoter's answer with each module on and off, as printed and with the caption restated."
    cases = {}
    for restate, way in [(False, "printed"), (True, "restated")]:
        for name, (oeg, mka) in MODULES.items():
            recall = recalls[oeg] if mka else replace(recalls[oeg], examples=())
            settings = vqa.settings.change(oeg=oeg, mka=mka, restate_caption=restate)
            cases[f"{name}, {way}"] = Scene(question, recall=recall), vqa.models, settings
    return dict(zip(cases, dc.each(lambda case: FromObjects().answer(*case).answer, cases.values()), strict=True))


def from_photos(args: Namespace, vqa: dc.VQA, done: dict[str, Any]) -> Iterator[dict[str, Answers]]:
    "OAD-Promoter's rows for each batch. Finished batches are observed too, to fill the memories."
    for name in ("aokvqa", "okvqa"):
        memories = {False: dc.Memory(), True: dc.Memory()}  # with OEG off, and on
        for batch in batches(name, size=BATCH):
            recalls: dict[str, dict[bool, Recall]] = {question.id: {} for question in batch}
            with vqa.batch():
                for oeg, memory in memories.items():
                    observe = partial(observe_question, models=vqa.models, settings=vqa.settings.change(oeg=oeg))
                    for question, seen in zip(batch, dc.each(observe, batch), strict=True):
                        recalls[question.id][oeg] = memory.recall(seen, vqa.settings.memory_examples)
                due = [(question, recalls[question.id], vqa) for question in batch if question.id not in done]
                found = dc.each(lambda case: table5(*case), due)
            yield {case[0].id: answers for case, answers in zip(due, found, strict=True)}


def pipeline(args: Namespace) -> dc.VQA:
    "The models and settings of one table."
    options = AS_PUBLISHED | {role: name for role in ("answerer", "explainer") if (name := getattr(args, role))}
    if args.table == "table5":
        return dc.load(args.preset, method="oad", explain=False, **options)
    options |= {"captioner": data("aokvqa/guided_captions.json"), "captions": args.captions, "pairs": args.pairs}
    options |= {"wording": "code", "explain": args.table == "table2", "skip_agreed": args.table == "table3"}
    if args.table == "knowledge":
        options |= {name: data(f"released/{name}.json") for name in ("short_knowledge", "long_knowledge")}
        options["judge"] = "likelihood"
    return dc.load(args.preset, method="dietcoke", **options)


def record(args: Namespace, vqa: dc.VQA, name: str, wanted: Sequence[str]) -> None:
    "Add the `wanted` questions that the records `name` lack."
    done = read_kept(name)
    if not (missing := len(set(wanted) - set(done))):
        return
    if done:
        then = json.loads(results(name).with_suffix(".json").read_text(encoding="utf-8"))
        if (then["models"], then["settings"]) != (identities(vqa), vqa.settings.to_dict()):
            raise InputError(f"{results(name)} was begun with other models or settings; give another --name")
    with tqdm(total=len(wanted), initial=len(wanted) - missing, unit="question") as bar:
        for found in (from_photos if args.table == "table5" else from_captions)(args, vqa, done):
            hardware = machine()["hardware"]
            keep(name, [{"question_id": key, "answers": found[key], "hardware": hardware} for key in found], vqa)
            bar.update(len(found))


def marked(answers: dict[str, Answers], sets: Sequence[str] = ("aokvqa-val",)) -> Marks:
    "Each row's marks, by the metric of the set that holds each question."
    marks: Marks = {}
    for row in next(iter(answers.values())):
        marks[row] = {}
        for name in sets:
            marks[row] |= marks_of({key: found[row] for key, found in answers.items()}, name)
    return marks


def their_answers(key: str) -> Answers:
    "The authors' candidates for one question, and the choices among them."
    answers = {strategy: theirs(f"candidate_{name}", key) for strategy, name in THREE.items()}
    return answers | {"vote": vote(list(answers.values())), "writing": theirs("final_ans", key)}


def by_chance(marks: Marks) -> dict[str, float]:
    "What a candidate that is drawn at random scores, on average."
    return {key: sum(marks[strategy][key] for strategy in THREE) / 3 for key in marks["captions"]}


def ensemble_figures(answers: dict[str, Answers]) -> dict[str, Any]:
    "Each row against captions alone, and each judge against chance."
    marks = marked(answers)
    judges = {row: found for row, found in marks.items() if row not in THREE}
    marks |= {"chance": by_chance(marks), "best of three": best_of({strategy: marks[strategy] for strategy in THREE})}
    return {"rows": against(marks, marks["captions"]), "judges": against(judges, marks["chance"])}


def length_figures(answers: dict[str, Answers]) -> dict[str, Any]:
    "How often each strategy writes several words, and the rows where none does. An exact match punishes length."
    wordy = {s: asdict(estimate([" " in found[s] for found in answers.values()])) for s in THREE}
    brief = {key: found for key, found in answers.items() if not any(" " in found[s] for s in THREE)}
    return {"several words": wordy, "one word": ensemble_figures(brief)["rows"] if brief else {}}


def module_figures(answers: dict[str, Answers]) -> dict[str, Any]:
    "Each row against neither module, and what restating the caption adds to it."
    marks = marked(answers, ["aokvqa", "okvqa"])
    restated = {name: marks[f"{name}, restated"] for name in MODULES}
    return {
        "rows": against(marks, marks["neither, printed"]),
        "restated": against(restated, restated["neither"]),
        "restating": {name: asdict(difference(restated[name], marks[f"{name}, printed"])) for name in MODULES},
    }


def figures(table: str, answers: dict[str, Answers]) -> dict[str, Any]:
    "Each row's score and its paired gain over the first, with the comparisons that the table calls for."
    if table == "table5":
        return module_figures(answers)
    if table == "table3":
        marks, authors = marked(answers), marked({key: their_answers(key) for key in answers})
        marks = {"chance": by_chance(authors), **marks, "vote": authors["vote"], "their judge": authors["writing"]}
        return {"rows": against(marks, marks["chance"]), "rationales": asdict(difference(marks["both"], marks["none"]))}
    everything = {key: their_answers(key) for key in released(data("released/final_ans.json"))}
    authors = ensemble_figures(everything) | length_figures(everything)
    return ensemble_figures(answers) | length_figures(answers) | {"authors": authors}


def make_parser() -> ArgumentParser:
    "The command's options. Their defaults are those of the published tables."
    parser = ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("table", choices=["table2", "knowledge", "table3", "table5"])
    add("--answerer", required=True, help="a base model: a hub name, a folder or NAME@URL")
    add("--explainer", help="table2: its instruction-tuned version (default: the preset's)")
    add("--preset", default="small", help="the other models and settings (default: small)")
    add("--questions", type=int, default=600, help="DietCoke: how many of the 1,145 (default: 600)")
    add("--captions", type=int, default=10, help="DietCoke: captions in a prompt (default: 10)")
    add("--pairs", type=int, default=3, help="DietCoke: QA pairs in a prompt (default: 3)")
    add("--name", help="what the files in results/ are called after (default: the answerer)")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    "Record, score and print one table."
    args = make_parser().parse_args(argv)
    name = f"claims-{args.table}-{args.name or Path(args.answerer.partition('@')[0]).name}"
    if args.table == "table5":
        wanted = [item.id for kind in ("aokvqa", "okvqa") for item in read_questions(data(SETS[kind][0])).items]
    else:
        wanted = [question.id for question in sample(args.questions)]
    record(args, pipeline(args), f"records/{name}.jsonl", wanted)

    kept = read_kept(f"records/{name}.jsonl")
    found = figures(args.table, {key: kept[key]["answers"] for key in wanted})
    publish(f"{name}.json", found | {"hardware": sorted({kept[key]["hardware"] for key in wanted})})
    for row, figure in found["rows"].items():
        gain = Estimate(**figure.pop("gain"))
        print(f"{row:20}{Estimate(**figure)}; gain over the first row {gain}")


if __name__ == "__main__":
    try:
        main()
    except DietCokeError as error:
        sys.exit(str(error))
