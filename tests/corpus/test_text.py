import pytest

from avsr.base.errors import UserError
from avsr.corpus.text import create_normalizer, normalised, read_transcripts, write_transcripts


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hello, World!", "hello world"),
        ("“Don’t,” said O'Neil's 'friend'.", "don't said o'neil's friend"),
        ("twenty-one—or so…", "twenty one or so"),
        ("It's 3.5, at 10:30.", "it's 3.5 at 10:30"),
        ("<UNK> [noise] (aside)", "<unk> [noise] aside"),
        ("CAFE\u0301 Straße", "caf\u00e9 straße"),
        ("¿Qué TAL?", "qué tal"),
        ("ΟΔΟΣ; Привет!", "οδος привет"),
        ("नमस्ते, दुनिया।", "नमस्ते दुनिया"),
        ("\u200fمی\u200cروم؟", "می\u200cروم"),
        ("你好，世界。", "你 好 世 界"),
        ("我用iPhone拍了12张，-5度", "我 用 iphone 拍 了 12 张 -5 度"),
        ("ｶﾞｽとコーヒー・ＴＶ５０％", "ガ ス と コ ー ヒ ー tv50%"),
        ("สวัสดีOK", "ส วั ส ดี ok"),
        ("안녕 하세요", "안녕 하세요"),
        ("-5, (−3.5) –2 -.5 .5 -$4 $-4 +5", "-5 -3.5 -2 -.5 .5 -$4 $-4 +5"),
        ("5-10 5%-9% COVID-19 wait...5 so--5 टी-20", "5 10 5% 9% covid 19 wait 5 so 5 टी 20"),
        ("50%, $5.99. 5€! 1,000 1/2 and/or", "50% $5.99 5€ 1,000 1/2 and or"),
        ("C++, C#. AT&T #1 a@b", "c++ c# at&t #1 a@b"),
        ("[noise]. <UNK>, ([laugh-1]) [a][b] th[e]-", "[noise] <unk> [laugh-1] [a] [b] th e"),
        ("好[noise]的<unk>。", "好 [noise] 的 <unk>"),
        ("İstanbul I\u0307ZMİR i\u0307yi", "istanbul izmir iyi"),
        ("İYİ BİR IŞIK", "iyi bir ışık"),
        ("It is İstanbul", "it is istanbul"),
        ("co\u00adop\u00a0a\u200bb \ufeff", "coop a b"),
        (" ... ' ", ""),
    ],
)
def test_normalised_splits_and_lowercases(text, expected):
    assert normalised(text) == tuple(expected.split())
    assert normalised(expected) == tuple(expected.split())


def test_create_normalizer_resolves_capitals_across_texts():
    expected = {
        "STRASSE MASSE": "straße masse",
        "Straße Maße Masse": "straße maße masse",
        "ΟΔΟΣ": "οδός",
        "Οδός": "οδός",
        "ILIK": "ılık",
        "ılık": "ılık",
    }
    normalize = create_normalizer(expected)
    assert {text: " ".join(normalize(text)) for text in expected} == expected


def test_read_transcripts_accepts_bom_crlf_and_extra_whitespace(tmp_path):
    path = tmp_path / "text"
    path.write_bytes("\ufeffb\tTwo  wörds \r\n\r\n c\r\na one".encode())
    assert read_transcripts(path) == {"a": ("one",), "b": ("Two", "wörds"), "c": ()}


def test_read_transcripts_reports_both_lines_of_duplicate_id(tmp_path):
    path = tmp_path / "text"
    path.write_text("a one\n\nb two\na three\n")
    with pytest.raises(UserError, match=r"text:4: the id a is already on line 1"):
        read_transcripts(path)


def test_write_transcripts_sorts_by_id(tmp_path):
    write_transcripts(tmp_path / "text", {"b": (), "a": ("x", "y"), "B": ("z",)})
    assert (tmp_path / "text").read_text() == "B z\na x y\nb\n"


def test_write_transcripts_rejects_id_with_space(tmp_path):
    with pytest.raises(UserError, match="one word"):
        write_transcripts(tmp_path / "text", {"my clip": ("x",)})
