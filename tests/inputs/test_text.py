import tracemalloc

import pytest

from ovczsl import DatasetError, Vocabulary, VocabularyError
from ovczsl.inputs.sources import list_photos
from ovczsl.inputs.text import read_lines, read_text

WESTERN = ["grün", "é", "ÉTÉ", "œuf", "5 €", "“x”", "½", "™", "¡¿", "¡olé!", "¿qué?", "maçã", "plain"]
OTHERS = ["苹果", "красный", "😀", "Ã©", "a\u200bb", "e\u0301", "+AGE-", "é\x1b", "<meta charset=latin-1> é"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_short_files_are_read_as_they_were_written(tmp_path, encoding):
    for word in WESTERN if encoding == "cp1252" else WESTERN + OTHERS:
        for text in (word, f"attribute,object\n{word},a\n"):
            (tmp_path / "words").write_text(text, encoding, newline="\r\n")
            assert read_text(tmp_path / "words", DatasetError) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("before", [2**16 - 1, 2**16, 2**17 - 2, 2**17 - 1, 300_000])
def test_the_first_accent_may_come_anywhere(tmp_path, encoding, before):
    for filler in ("a", "abcdefg\n"):
        text = (filler * before)[:before] + "é€\n"
        (tmp_path / "list").write_text(text, encoding)
        assert read_text(tmp_path / "list", DatasetError)[before:] == "é€\n"


@pytest.mark.parametrize("before", range(4))
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_letter_may_lie_across_the_end_of_the_sample(tmp_path, encoding, before):
    text = "a" * before + "😀" * 50_000
    (tmp_path / "list").write_text(text, encoding)
    assert set(read_text(tmp_path / "list", DatasetError)) == set(text)


def test_a_large_file_is_not_held_whole(tmp_path):
    (tmp_path / "list").write_text("é", "cp1252")
    read_text(tmp_path / "list", DatasetError)  # The detector loads its tables once.
    (tmp_path / "list").write_text(("a" * 9999 + "\n") * 2000 + "é", "cp1252")
    tracemalloc.start()
    try:
        short = [line for line in read_lines(tmp_path / "list", DatasetError) if len(line) < 9999]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert short == ["é"]
    assert peak < 5_000_000


@pytest.mark.parametrize(("name", "separator", "encoding"), [("a.csv", ";", "cp1252"), ("a.txt", "\t", "utf-16")])
def test_what_excel_saves(tmp_path, name, separator, encoding):
    text = "image,attribute,object\ncafé.png,grün,œuf\n".replace(",", separator)
    (tmp_path / name).write_text(text, encoding, newline="\r\n")
    assert list(Vocabulary.load(tmp_path / name)) == [("grün", "œuf")]
    assert [photo.name for photo in list_photos(tmp_path / name).photos] == ["café.png"]


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        ("красный,яблоко", "cp1251"),
        ("κόκκινο,μήλο", "cp1253"),
        ("深红色,苹果", "gbk"),
        ("лук,мяч", "cp1251"),
        ("айохь,a", "cp1251"),
    ],
)
def test_excels_csv_in_another_script_is_not_taken_for_western(words, encoding, tmp_path):
    (tmp_path / "words.csv").write_text(f"attribute,object\n{words}\n", encoding)
    with pytest.raises(DatasetError, match="Save it as UTF-8"):
        read_text(tmp_path / "words.csv", DatasetError)


# Model-written.
ROWS_BY_CODE_PAGE = {
    "cp1250": ["żółty;jabłko", "biały;stół", "červený;hruška", "hnědý;stůl", "zöld;szőlő", "roşu;cămaşă"],
    "cp1254": ["kırmızı;elma", "yeşil;armut", "beyaz;şapka", "taze;soğan", "sarı;ayakkabı"],
    "cp1257": ["mėlynas;kėdė"],
    "cp1252": [
        "fraîche;pêche\ndoré;crème",
        "pequeño;plátano",
        "süß;Käse",
        "rød;æble",
        "lilás;calça",
        "rosé;jalapeño",
        "women’s;20°C",
    ],
}


@pytest.mark.parametrize("plain_rows", [0, 3000])
@pytest.mark.parametrize("code_page", ROWS_BY_CODE_PAGE)
def test_excels_csv_is_read_if_western_and_else_refused_with_both_readings(tmp_path, code_page, plain_rows):
    for row in ROWS_BY_CODE_PAGE[code_page]:
        text = "attribute;object\n" + "red;leather jacket\n" * plain_rows + f"{row}\n"
        (tmp_path / "words.csv").write_text(text, code_page, newline="\r\n")
        if code_page == "cp1252":
            assert read_text(tmp_path / "words.csv", DatasetError) == text
        else:
            with pytest.raises(VocabularyError, match=r"code page.*'.+' may be '.+'\. Save it as UTF-8"):
                Vocabulary.load(tmp_path / "words.csv")


def test_the_refusal_shows_the_word(tmp_path):
    (tmp_path / "words.csv").write_text("attribute,object\nróżowy,jabłko\n", "cp1250")
    with pytest.raises(DatasetError, match="'ró¿owy' may be 'różowy'"):
        read_text(tmp_path / "words.csv", DatasetError)
