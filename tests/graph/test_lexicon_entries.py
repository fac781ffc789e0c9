import gzip
import math
from dataclasses import replace

import pytest

from avsr.base import UserError, storage
from avsr.corpus import normalised
from avsr.graph import Lang, LangConfig, Lexicon, read_pronunciations
from avsr.graph.grammar import IsolatedWordGrammar, SlotGrammar
from avsr.graph.ngrams import ArpaGrammar, NGramGrammar
from avsr.graph.rules import RuleGrammar
from avsr.graph.units import Graphemes, Phones

ENTRIES = """one 1 W AH N
in IH N
in. IH N CH
E-MAIL IY M EY L
'em AH M
's Z
l' L
eau OW
mr. M IH S T ER
ann AE N
"""


@pytest.fixture
def build_lang(tmp_path):
    """Build a lang of phones from the contents of a lexicon file and normalized `sentences`."""

    def build(entries, *sentences, **options):
        (tmp_path / "lexicon").write_text(entries, encoding="utf-8")
        config = LangConfig(tmp_path / "lexicon", Phones(), **options)
        return config.build_lang([normalised(sentence) for sentence in sentences])

    return build


def get_entries(lang):
    lexicon = lang.lexicon
    return {
        word: [" ".join(lexicon.units[unit] for unit in variant) for variant in variants]
        for word, variants in zip(lexicon.words[1:], lexicon.pronunciations[1:], strict=True)
    }


def get_words(lang, fsa):
    return [lang.lexicon.words[word_id] for word_id in fsa.words if word_id > 0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a 1 AH\nb B IY", {("AH",): 1}),
        ("a\t1.0\tAH\na\t2.5e-1\tEY", {("AH",): 1, ("EY",): 0.25}),
        ("a\t0.99\t0.05\t1.2\t1\tAH\nb\tB IY", {("AH",): 0.99}),
        ("a 1 0.05 1 1 AH\nb B IY", {("AH",): 1}),
        ("a 0 AH\nb 1 B IY", {("AH",): 1e-6}),
        ("a 1 m a 1\nb 1 m a 2", {("m", "a", "1"): 1}),
        ("a 1 n\na 2\nb m 1", {("1", "n"): 1, ("2",): 1}),
        ("a 0.5 7 8 9 10", {("7", "8", "9", "10"): 0.5}),
    ],
)
def test_read_pronunciations_separates_probabilities_from_phones(tmp_path, text, expected):
    (tmp_path / "lexicon").write_text(text)
    assert read_pronunciations(tmp_path / "lexicon")["a"] == expected


def test_read_pronunciations_rejects_log_probability(tmp_path):
    (tmp_path / "lexicon").write_text("a AH\nb -0.7 B IY")
    with pytest.raises(UserError, match=r"line 2: the probability of `b` .* got -0\.7"):
        read_pronunciations(tmp_path / "lexicon")


def test_pronunciation_probabilities_weight_stored_graph(build_lang, tmp_path):
    storage.save(build_lang("a 0.8 AH\na 0.2 EY", "a"), tmp_path / "lang")
    lang = storage.load(Lang, tmp_path / "lang")
    fsa = lang.compile_transcript(["a"])
    scores = dict(zip((lang.lexicon.units[unit] for unit in fsa.labels), fsa.scores, strict=True))
    assert (scores["AH"], scores["EY"]) == pytest.approx((0, math.log(0.25)))


@pytest.mark.parametrize("grammar", [NGramGrammar(), IsolatedWordGrammar()])
def test_normalized_transcripts_find_their_entries(build_lang, grammar):
    sentence = "E-mail 'em one l'eau in Mr. Ann's"
    lang = build_lang(ENTRIES, sentence, grammar=grammar)
    assert get_entries(lang) == {
        "ann's": ["AE N Z"],
        "e-mail": ["IY M EY L"],
        "em": ["AH M"],
        "in": ["IH N"],
        "l'eau": ["L OW"],
        "mr": ["M IH S T ER"],
        "one": ["W AH N"],
    }
    assert get_words(lang, lang.compile_transcript(["e", "mail", "one"])) == ["e-mail", "one"]


def test_missing_words_are_not_confused_with_similar_entries(build_lang):
    with pytest.raises(UserError, match=r": -5 \(1\), 5% \(1\), kir \(1\), mail \(1\)\.$"):
        build_lang(f"{ENTRIES}5 F AY V\nkır K I R", "-5 5% kir mail e-mail")


def test_separate_words_are_preferred_to_hyphenated_entry(build_lang):
    assert [*get_entries(build_lang("to T UW\ndo D UW\nto-do T AH D UW", "to do"))] == ["do", "to"]


def test_grammars_find_entries_as_written(build_lang, tmp_path):
    (tmp_path / "rules").write_text("$unit = in.\none $unit\ne-mail Mr. Ann in.")
    for grammar in (
        RuleGrammar(tmp_path / "rules"),
        SlotGrammar(("one,ann Mr.", "in in. E-mail")),
    ):
        entries = get_entries(build_lang(ENTRIES, "mr", grammar=grammar))
        assert [*entries] == ["ann", "e-mail", "in", "in.", "mr", "one"]
        assert (entries["in"], entries["in."]) == (["IH N"], ["IH N CH"])


def test_uppercase_entries_match_lowercase_words(build_lang):
    lang = build_lang("KIR k I r\nKİR k i r\nSTRASSE s\nΟΔΟΣ o", "kır kir Straße οδός")
    assert get_entries(lang) == {"kir": ["k i r"], "kır": ["k I r"], "straße": ["s"], "οδός": ["o"]}


def test_graphemes_have_no_combining_dot():
    lang = LangConfig(units=Graphemes()).build_lang([normalised("İki"), ["i\u0307ki"]])
    assert lang.lexicon.units == ("<sil>", "i", "k")


def test_characters_are_words_unless_lexicon_or_grammar_has_longer_ones(build_lang):
    transcripts = [normalised("打开wifi"), normalised("关灯。")]
    assert LangConfig().build_lang(transcripts).lexicon.words[1:] == ("wifi", *"关开打灯")
    isolated = LangConfig(grammar=IsolatedWordGrammar()).build_lang(transcripts)
    assert isolated.lexicon.words[1:] == ("wifi", "关灯", "打开")
    slots = LangConfig(grammar=SlotGrammar(("打开 关", "灯"))).build_lang(transcripts)
    assert get_words(slots, slots.lg) == ["关", "打", "开", "灯"]
    lang = build_lang("银行 yin hang\n银 yin\n行 xing\n行人 xing ren\n人们 ren men", "行银行人们")
    assert get_entries(lang) == {"人们": ["ren men"], "行": ["xing"], "银行": ["yin hang"]}


def test_tokenize_matches_words_of_first_normalization():
    words = ["50", "5", "3.5", "noise", "i\u0307zmir", "işik", "strasse", "你好", "世界", "at", "t"]
    lexicon = Lexicon.from_pronunciations({word: [("a",)] for word in words}, {"a": 1}, 1)
    text = ["50%", "-5", "-3.5", "[noise].", "İzmir", "IŞIK", "STRASSE", "你好世界！", "AT&T"]
    assert replace(lexicon, normalization_version=1).tokenize(text) == tuple(words)
    assert lexicon.find_unknown_words(text) == ["-3.5", "-5", "50%", "[noise]", "at&t"]


def format_arpa(*words):
    rows = "".join(f"-1\t{word}\n" for word in ("<s>", "</s>", *words))
    return f"\\data\\\nngram 1={len(words) + 2}\n\n\\1-grams:\n{rows}\n\\end\\\n".encode()


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_arpa_grammar_retains_words_of_several_tokens(tmp_path, compress):
    arpa = format_arpa("New\u00a0York", "\u3000", "go\u2028", "e-mail", "你好", ",")
    (tmp_path / "lm").write_bytes(compress(arpa))
    lang = LangConfig(units=Graphemes(), grammar=ArpaGrammar(tmp_path / "lm")).build_lang([])
    assert set(get_words(lang, lang.lg)) == {"new_york", "go", "e-mail", "你好"}


def test_arpa_words_find_entries_or_their_parts(build_lang, tmp_path):
    (tmp_path / "lm").write_bytes(format_arpa("in", "IN.", "e-mail", "one-in", "l'\u00a0x"))
    lang = build_lang(f"{ENTRIES}l'\u00a0x\tL K S", "in", grammar=ArpaGrammar(tmp_path / "lm"))
    assert set(get_words(lang, lang.lg)) == {"in", "in.", "e-mail", "one-in", "l'_x"}
    assert get_entries(lang)["one-in"] == ["W AH N IH N"]


def test_arpa_grammar_names_truncated_gzip_file(tmp_path):
    (tmp_path / "lm.gz").write_bytes(gzip.compress(format_arpa("go"))[:-12])
    with pytest.raises(UserError, match=r"Cannot read .*lm\.gz: .*ended before"):
        LangConfig(grammar=ArpaGrammar(tmp_path / "lm.gz")).build_lang([])
