"""N-grams against the ARPA format's definition, and users' rules against regular expressions."""

import itertools
import math
import re

import numpy as np
import pytest

from avsr.base.errors import UserError
from avsr.graph.fsa import EPSILON
from avsr.graph.kneser_ney import estimate_arpa
from avsr.graph.lang import LangConfig, read_lang_config
from avsr.graph.ngrams import ArpaGrammar, NGramGrammar
from avsr.graph.rules import RuleGrammar
from avsr.graph.vocabulary import Vocabulary

ARPA = """\\data\\
ngram 1=5
ngram 2=3

\\1-grams:
-99 <s> -0.5
-0.7 </s>
-0.6 GO -0.3
-0.4 HOME -0.2
-1.5 <unk>

\\2-grams:
-0.1 <s> GO
-0.2 GO HOME
-0.3 HOME </s>

\\end\\
"""


def score_sentence(fsa, words):
    """Return the score of the best path that accepts `words`, or -inf."""
    best = np.where(np.arange(fsa.state_count) == 0, 0, -np.inf)
    for word in [*words, None]:
        for _ in range(5):
            is_epsilon = fsa.labels == EPSILON
            np.maximum.at(
                best,
                fsa.targets[is_epsilon],
                best[fsa.sources[is_epsilon]] + fsa.scores[is_epsilon],
            )
        if word is None:
            return (best + fsa.final_scores).max()
        arcs, previous, best = fsa.labels == word, best, np.full(fsa.state_count, -np.inf)
        np.maximum.at(best, fsa.targets[arcs], previous[fsa.sources[arcs]] + fsa.scores[arcs])
    return None


def make_scorer(grammar, transcripts=()):
    word_ids = {
        word: n
        for n, word in enumerate(sorted(grammar.get_vocabulary(transcripts, Vocabulary())), start=1)
    }
    fsa = grammar.build_fsa(word_ids, transcripts)
    return lambda text: score_sentence(fsa, [word_ids[word] for word in text.split()])


def lookup_arpa_prob(arpa, history, word):
    """Return P(word | history) by the back-off rule of the ARPA format."""
    rows = [line.split("\t") for line in arpa.splitlines() if "\t" in line]
    table = {tuple(row[1].split()): [10 ** float(x) for x in (row[0], *row[2:], 0)] for row in rows}
    if (*history, word) in table:
        return table[(*history, word)][0]
    return table.get(history, (1, 1))[1] * lookup_arpa_prob(arpa, history[1:], word)


@pytest.mark.parametrize(("order", "min_count"), [(1, 1), (2, 1), (3, 1), (3, 2), (4, 2)])
def test_estimate_arpa_is_normalized_for_every_history(order, min_count):
    rng = np.random.default_rng(0)
    sentences = [
        rng.choice(list("abcd"), rng.integers(5), p=[0.5, 0.3, 0.15, 0.05]) for _ in range(30)
    ]
    arpa = estimate_arpa([words.tolist() for words in sentences], order, min_count)
    for history in itertools.product(["<s>", *"abd"], repeat=order - 1):
        total = sum(lookup_arpa_prob(arpa, history, word) for word in [*"abcd", "</s>"])
        assert total == pytest.approx(1, abs=1e-4)


def test_estimate_arpa_uses_continuation_counts():
    sentences = [["san", "francisco"]] * 9 + [[word, "glasses"] for word in ("my", "his", "new")]
    arpa = estimate_arpa([*sentences, ["reading"]], order=2)
    assert lookup_arpa_prob(arpa, ("reading",), "glasses") > 2 * lookup_arpa_prob(
        arpa, ("reading",), "francisco"
    )


def test_ngram_fsa_matches_arpa_probabilities():
    transcripts = [text.split() for text in ("a b c", "a b d", "b c", "a b c", "d")]
    arpa, words = NGramGrammar().to_arpa(transcripts), ["<s>", "a", "b", "c", "</s>"]
    probs = [lookup_arpa_prob(arpa, tuple(words[max(n - 2, 0) : n]), words[n]) for n in range(1, 5)]
    score = make_scorer(NGramGrammar(), transcripts)
    assert score("a b c") == pytest.approx(np.log(probs).sum(), abs=1e-3)
    assert -np.inf < score("c a d") < score("a b d")


@pytest.mark.parametrize("text", [ARPA, "\ufeff" + ARPA.replace("\n", "\r\n")])
def test_arpa_grammar_backs_off_and_normalizes_words(tmp_path, text):
    (tmp_path / "lm.arpa").write_bytes(text.encode())
    grammar = ArpaGrammar(tmp_path / "lm.arpa")
    assert grammar.get_vocabulary([], Vocabulary()) == {"go", "home"}
    score = make_scorer(grammar)
    assert score("go home") == pytest.approx(-0.6 * math.log(10), abs=1e-4)
    assert score("home go") == pytest.approx(-(0.5 + 0.4 + 0.2 + 0.6 + 0.3 + 0.7) * math.log(10))


@pytest.mark.parametrize("text", ["go home\n", ARPA[:90], ARPA.replace("-0.2 GO", "x GO")])
def test_arpa_grammar_names_malformed_file(tmp_path, text):
    (tmp_path / "lm.arpa").write_text(text)
    with pytest.raises(UserError, match=r"lm\.arpa cannot be read as an ARPA file: .{10,200}$"):
        ArpaGrammar(tmp_path / "lm.arpa").get_vocabulary([], Vocabulary())


def test_arpa_grammar_checks_arc_limit_before_compiling(tmp_path):
    (tmp_path / "lm.arpa").write_text(ARPA.replace("2=3", "2=90000000"))
    with pytest.raises(UserError, match="the limit"):
        ArpaGrammar(tmp_path / "lm.arpa").get_vocabulary([], Vocabulary())


def test_lang_config_resolves_paths_and_drops_words_without_pronunciation(tmp_path, caplog):
    (tmp_path / "lang.yaml").write_text("lexicon: words.txt\ngrammar: {ngram: {text: news.txt}}")
    (tmp_path / "words.txt").write_text("GO G OW\nhome HH OW M\nhome(2) OW M\n")
    (tmp_path / "news.txt").write_text("Go home!\nGo west.\n")
    config = read_lang_config(tmp_path / "lang.yaml")
    assert config.build_lang([["go"]]).lexicon.words[1:] == ("go", "home")
    assert "no pronunciation: west" in caplog.text
    with pytest.raises(UserError, match=r"words\.txt: west \(1\)"):
        config.build_lang([["go", "west"]])


@pytest.mark.parametrize(
    ("rules", "expression"),
    [
        ("a b\nc", "ab|c"),
        ("(a | b c)+ [a]", "(a|bc)+a?"),
        ("$x = a | b  # either\n\n$X* C.", "[ab]*c"),
        ("$x = a\n | b |\n c\n$y = $x [$x]\n[a+] $y", "(a+)?[abc]{1,2}"),
        ("(a* b*)+ c | a", "(a*b*)+c|a"),
    ],
)
def test_rule_grammar_matches_regular_expression(tmp_path, rules, expression):
    (tmp_path / "rules.txt").write_text(rules)
    score = make_scorer(RuleGrammar(tmp_path / "rules.txt"))
    for length in range(5):
        for words in itertools.product("abc", repeat=length):
            allowed = bool(re.fullmatch(expression, "".join(words)))
            assert np.isfinite(score(" ".join(words))) == allowed


def test_rule_grammar_has_uniform_continuations(tmp_path):
    (tmp_path / "rules.txt").write_text("call (ann | bob | cy) [now]\nstop\ncall ann")
    score = make_scorer(RuleGrammar(tmp_path / "rules.txt"))
    assert np.exp([score("stop"), score("call ann")]) == pytest.approx([1 / 2, 1 / 12])


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("a\n(b c", r"line 2: a \) is missing"),
        ("a ]", r"line 1: remove the unmatched \]"),
        ("a | | b", "line 1: an alternative has no words"),
        ("$x = a $x", r"line 1: define \$x on an earlier line"),
        ("$x = a\n$x = b\n$x", r"line 2: \$x is already defined"),
        ("<x> = a;", "line 1: unexpected ="),
        ("$x = a", "allows no sentence"),
        ("(" * 2000 + "a" + ")" * 2000, "nested too deeply"),
        (
            "$0 = a\n" + "".join(f"${n + 1} = {f'${n} ' * 9}\n" for n in range(9)) + "$9",
            "the limit",
        ),
    ],
    ids=range(9),
)
def test_rule_grammar_reports_syntax_error(tmp_path, rules, message):
    (tmp_path / "rules.txt").write_text(rules)
    with pytest.raises(UserError, match=message):
        LangConfig(grammar=RuleGrammar(tmp_path / "rules.txt")).build_lang([])
