"""The driver's answers to the programs in questions/, beside those that an H200 gave with CUDA 13.0."""

import re
from pathlib import Path

from programs import execute

HERE = Path(__file__).parent
RECORDED = HERE.parents[1] / "recordings/h200.answers.txt"
# For each reason: the card's answer, ptxlab's, and a pattern for the questions.
DEPARTURES = {
    "The headers name another code, and the call fails either way": [
        ("1", "9", r"<<<|launched|&large"),
        ("1 901, 1 901, 1 901, 1 901", "9 901, 9 901, 9 901, 9 901", r"<<<"),
        ("400", "98", r"host_function"),
        ("1", "800", r"RequiredClusterWidth"),
        ("1", "101", r"cudaMemAdvise|cudaMemPoolCreate"),
        ("999", "500", r"cuLinkComplete"),
    ],
    "The headers forbid an update to another kind of memory, so another driver may refuse it": [
        ("0 0", "910 5", r"^update\((fill|copy)\("),
        ("0", "1", r"^cudaGraphExecMemcpyNodeSetParams1D"),
    ],
    "The card takes a call that is surely a mistake": [
        ("0", "1", r"^size = 2, cuLaunchKernel|&link\), cuLinkComplete"),
        ("0", "21", r"0, \(cudaMemcpyKind\)7"),
    ],
    "A fault stays in sight until the device is reset, which ends it": [
        ("0", "700", r"^cuda(GetLast|PeekAtLast)Error"),
        ("46", "0", r"^cudaMalloc"),
    ],
    "The headers say that the flags are those that were given": [("0 2", "0 3", r"cudaHostAllocPortable")],
    "The manual does not promise that this copy blocks": [("1", "0", r"^cudaMemcpyAsync\(pinned, pinned")],
}


def answers(text):
    """By topic, question, and how often that was asked before."""
    found = {}
    for topic, lines in re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", text, re.MULTILINE):
        asked = []
        for question, answer in re.findall(r"^(?!set-up|exit status|ptxlab)(\S.*) -> (.*)", lines, re.MULTILINE):
            found[topic, question, asked.count(question)] = answer
            asked.append(question)
    return found


def test_the_answers_are_the_cards_but_for_known_departures(tmp_path):
    execute("sh", "-c", f'"{HERE}/questions/ask" > "{tmp_path}/answers"', options=["--gpu", "h100"])
    ours, theirs = answers((tmp_path / "answers").read_text()), answers(RECORDED.read_text())
    different = [(key[1], answer, ours.get(key)) for key, answer in theirs.items() if ours.get(key) != answer]
    unexplained = list(different)
    for card, own, pattern in (each for departures in DEPARTURES.values() for each in departures):
        explained = [each for each in different if each[1:] == (card, own) and re.search(pattern, each[0])]
        assert explained, f"{pattern} no longer departs"
        unexplained = [each for each in unexplained if each not in explained]
    assert len(theirs) > 500 and not unexplained
