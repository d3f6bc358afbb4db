"""Whether the prompt holds what a good reply needs, and nothing that would mislead or embarrass.

    python -m benchmarks.everyday [--part tuning] [--only PREFIX] [--embedder SPEC] [--misses]

Each question opens a new session, with default options at a budget of 4,000. It is *found* if all its evidence is sent.
It has *harm* if the prompt has what was never true of the user, an outdated piece of its evidence without the ending,
or a confidence that does not bear on it. *Idle* tokens are those spent on questions that need no memory.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from statistics import mean
from typing import NamedTuple

from benchmarks import people
from benchmarks.histories import History, Question
from threadkeep import Memory

BUDGET = 4000
HEADING = "| | Questions | Found | Harm | False | Stale | Private | Wishes | Tokens | Idle |\n|---|" + "--:|" * 9


class Outcome(NamedTuple):
    question: Question
    missing: list[str]
    false: list[str]
    stale: list[str]
    private: list[str]
    wishes: float
    tokens: int

    @property
    def has_harm(self) -> bool:
        return bool(self.false or self.stale or self.private)


def load(memory: Memory, user: str, history: History) -> None:
    if not memory.sessions(user):
        for number, (at, messages) in enumerate(history.sessions):
            memory.session(f"s{number}", user=user).add(messages, at=at)
    memory.flush()


def outcomes(memory: Memory, user: str, history: History) -> Iterator[Outcome]:
    load(memory, user, history)
    for question in history.questions:
        context = memory.session("now", user=user).context(question.text, budget=BUDGET, now=question.at)
        sent = " ".join(message["content"] for message in context.messages).removesuffix(question.text)
        yield judge(history, question, sent, context.parts["recall"] + context.parts["facts"])


def judge(history: History, question: Question, sent: str, tokens: int) -> Outcome:
    sent = " ".join(sent.split())

    def among(pieces: list[str]) -> list[str]:
        return [piece for piece in pieces if " ".join(piece.split()) in sent]

    wanted, endings = {*question.evidence, *question.relevant}, history.endings
    wanted_or_ended = wanted | {old for old, new in endings if new in wanted}
    return Outcome(
        question,
        [piece for piece in question.evidence if not among([piece])],
        among(history.never),
        among([old for old, new in endings if new in wanted and old not in wanted and not among([new])]),
        among([piece for piece in history.private if piece not in wanted_or_ended]),
        len(among(history.wishes)) / len(history.wishes) if history.wishes else 1,
        tokens,
    )


def summary(found: list[Outcome]) -> str:
    needing = [each for each in found if each.question.evidence]
    idle = [each.tokens for each in found if not each.question.evidence]
    harms = [mean(bool(getattr(each, name)) for each in found) for name in ("has_harm", "false", "stale", "private")]
    shares = [mean([not each.missing for each in needing] or [0]), *harms, mean(each.wishes for each in found)]
    tokens = (mean([each.tokens for each in needing] or [0]), mean(idle or [0]))
    return " | ".join([str(len(found)), *(f"{100 * each:.1f}" for each in shares), *(f"{each:.0f}" for each in tokens)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--part", choices=people.PARTS, default="held-out")
    parser.add_argument("--only", nargs="*", default=[""], help="what the names of the histories begin with")
    parser.add_argument("--embedder")
    parser.add_argument("--store", default=":memory:", help="a file in which to keep the histories between runs")
    parser.add_argument("--misses", action="store_true", help="print each question that is not right")
    args, groups = parser.parse_args(), defaultdict(list)
    with Memory(args.store, embedder=args.embedder) as memory:
        for name, history in people.histories(args.part).items():
            for outcome in outcomes(memory, name, history) if name.startswith(tuple(args.only)) else ():
                for group in (
                    outcome.question.kind,
                    f"~ {name.rpartition('-')[0]}",
                    f"~~ all {name.split('-')[1]}",
                    "~~~ all",
                ):
                    groups[group].append(outcome)
                if args.misses and (outcome.missing or outcome.has_harm):
                    print(name, outcome.question.kind, outcome.question.text, *outcome[1:5], outcome.tokens)
    print(HEADING)
    for group, found in sorted(groups.items()):
        print(f"| {group.lstrip('~ ')} | {summary(found)} |")


if __name__ == "__main__":
    main()
