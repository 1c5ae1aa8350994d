from hypothesis import given
from hypothesis import strategies as st

from platforms.base import marked_as_repeat
from policy.wording import parts
from protocols.deliveries import Page, Posted
from protocols.text import utf16_length

LIMIT = 400
PIECES = st.sampled_from(["a", "word ", "\n", " ", "😀", "👩‍👩‍👧", "é", "\u3000"])
TEXTS = st.lists(st.builds(str.__mul__, PIECES, st.integers(1, 120)) | st.text(), max_size=10).map("".join)
PAGES = st.builds(Page, st.sampled_from(["ci", "🔴 ci: " + "😀" * 300]), TEXTS, st.none() | st.just("the full list"))


def visible(text):
    return "".join(text.split())


@given(TEXTS, st.integers(2, LIMIT))
def test_splitting_keeps_every_character_but_blank_parts(text, limit):
    chunks = parts.split(text, limit)
    assert all(chunk.strip() and utf16_length(chunk) <= limit for chunk in chunks)
    for chunk in chunks:
        skipped, found, text = text.partition(chunk)
        assert found and not skipped.strip()
    assert not text.strip()


def test_splitting_prefers_the_end_of_a_line_then_of_a_word():
    assert parts.split("one two\nsix ten eleven", 12) == ["one two\n", "six ten ", "eleven"]


@given(PAGES)
def test_a_page_is_whole_in_its_parts_or_in_its_file_and_each_part_has_room_for_the_mark(page):
    laid_out = parts.lay_out(page, "(late)", LIMIT)
    texts, files = [p for p in laid_out if not p.file], "".join(p.text for p in laid_out if p.file)
    assert not laid_out[0].file and len(texts) <= parts.MAX_TEXT_PARTS
    assert all(utf16_length(marked_as_repeat(p).text) <= LIMIT and p.bold <= len(p.text) for p in texts)
    assert parts.whole_text(page) in files or visible(parts.whole_text(page)) in visible("".join(p.text for p in texts))
    assert (page.attachment or "") in files


@given(PAGES, PAGES)
def test_an_edit_fills_exactly_the_parts_that_were_posted(before, after):
    posted = [Posted("1", "", part.file) for part in parts.lay_out(before, "", LIMIT)]
    edited = parts.lay_out_again(after, "", LIMIT, posted)
    assert [part.file for part in edited] == [each.file for each in posted]
    assert all(part.text.strip() and (part.file or utf16_length(part.text) <= LIMIT) for part in edited)
