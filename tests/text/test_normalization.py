"""Comparing company keys, directly and through an index."""

from hypothesis import given
from hypothesis import strategies as st

from popit.text.normalization import are_company_keys_similar, list_company_index_terms, list_company_query_terms

KEY_STRATEGY = st.text("ab", min_size=1, max_size=25)


def is_found_by_index(indexed_key, query_key):
    return not set(list_company_index_terms(indexed_key)).isdisjoint(list_company_query_terms(query_key))


@given(KEY_STRATEGY, st.integers(1, 25))
def test_index_finds_a_prefix_or_extension_only_if_it_is_similar(key, length):
    is_similar = are_company_keys_similar(key, key[:length])
    assert is_found_by_index(key, key[:length]) == is_similar
    assert is_found_by_index(key[:length], key) == is_similar


def test_index_separates_companies_that_share_only_their_first_word():
    assert not is_found_by_index("universityofleeds", "universityofyork")
