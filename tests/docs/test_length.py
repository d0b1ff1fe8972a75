from docs.pages import PAGES


def test_the_manual_is_short():
    words = {page.name: len(page.read_text().split()) for page in PAGES}
    assert sum(words.values()) < 28_000, words
