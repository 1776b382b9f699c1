"""The values by which an application's mails identify its job, and comparisons between two sets of them."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Self

from popit.jobs.application_history import ApplicationEvent
from popit.store.models import EventKind
from popit.store.schema import MarkField, Marks
from popit.text import normalization
from popit.text.normalization import Purpose, list_company_index_terms, list_company_query_terms, tokenize_title


def build_employer_keys(event: ApplicationEvent) -> set[str]:
    """Return the company keys of the advert and of the sender of `event`."""
    return {normalization.build_company_key(event.record.advert.company), event.record.sender_key} - {""}


@dataclass(eq=False)
class JobIdentifiers:
    """The normalised values by which an event, or all the events of an application, identify the job."""

    employer_keys: set[str] = field(default_factory=set)
    titles: set[frozenset[str]] = field(default_factory=set)  # The tokens of each.
    references: set[str] = field(default_factory=set)
    urls: set[str] = field(default_factory=set)
    is_from_board: bool = False
    # The references and URLs, by their kind and the board that issued them, if one did.
    postings_by_issuer: dict[str, set[str]] = field(default_factory=dict)

    @classmethod
    def from_event(cls, event: ApplicationEvent) -> Self:
        """Return the identifiers in the advert and the sender of `event`."""
        advert = event.record.advert
        references = normalization.find_reference_codes(advert.ref or "")
        urls = {advert.public_url} if advert.public_url else set()
        issuer = event.record.source or ""
        return cls(
            employer_keys=build_employer_keys(event),
            titles={tokenize_title(advert.job_title, Purpose.APPLICATION_MATCHING)} - {frozenset()},
            references=references,
            urls=urls,
            postings_by_issuer={f"{issuer} reference": set(references), f"{issuer} URL": set(urls)},
            is_from_board=bool(event.record.source),
        )

    @classmethod
    def from_edits(cls, marks: Marks, event_id: str) -> Self:
        """Return the employer and the title that the user has entered under `event_id`."""
        company, title = (marks.get_value([event_id], name) for name in (MarkField.COMPANY, MarkField.TITLE))
        return cls(
            employer_keys={normalization.build_company_key(company)} - {""},
            titles={tokenize_title(title, Purpose.APPLICATION_MATCHING)} - {frozenset()},
        )

    def merge_from(self, identifiers: Self) -> None:
        """Add all the values of `identifiers` to these."""
        self.employer_keys |= identifiers.employer_keys
        self.titles |= identifiers.titles
        self.references |= identifiers.references
        self.urls |= identifiers.urls
        for issuer, values in identifiers.postings_by_issuer.items():
            self.postings_by_issuer.setdefault(issuer, set()).update(values)
        self.is_from_board |= identifiers.is_from_board

    @property
    def employer_query_keys(self) -> list[Hashable]:
        """The blocking keys that find the applications to a similar employer."""
        return [("employer", term) for key in self.employer_keys for term in list_company_query_terms(key)]

    @property
    def blocking_keys(self) -> list[Hashable]:
        """The index keys of an application with these identifiers: its references, URLs, titles and employer terms."""
        employer_keys = [("employer", term) for key in self.employer_keys for term in list_company_index_terms(key)]
        return [*self.references, *self.urls, *self.titles, *employer_keys]


def has_similar_employer(first: JobIdentifiers, second: JobIdentifiers) -> bool:
    """Return True if any employer of `first` is similar to any of `second`."""
    return any(
        normalization.are_company_keys_similar(first_key, second_key)
        for first_key in first.employer_keys
        for second_key in second.employer_keys
    )


def has_similar_title(first: JobIdentifiers, second: JobIdentifiers) -> bool:
    """Return True if any title of `first` is compatible with any of `second`.

    Two titles are compatible if one has all the words of the other, and no extra word is a seniority such as "senior".
    """
    return any(
        normalization.are_titles_compatible(first_title, second_title)
        for first_title in first.titles
        for second_title in second.titles
    )


def has_conflicting_title(first: JobIdentifiers, second: JobIdentifiers) -> bool:
    """Return True if both `first` and `second` have titles, and `has_similar_title` is False for them."""
    return bool(first.titles and second.titles) and not has_similar_title(first, second)


def has_nested_title(first: JobIdentifiers, second: JobIdentifiers) -> bool:
    """Return True if any title of `first` is, apart from seniority, part of any of `second` or the reverse."""
    return any(normalization.are_titles_nested(title, other) for title in first.titles for other in second.titles)


def has_conflicting_posting(first: JobIdentifiers, second: JobIdentifiers) -> bool:
    """Return True if `first` and `second` both have references, or both have URLs, from one issuer and share none.

    Each board is an issuer, and all other senders together count as one.
    """
    return any(
        values and (other_values := second.postings_by_issuer.get(issuer)) and values.isdisjoint(other_values)
        for issuer, values in first.postings_by_issuer.items()
    )


def is_reference_corroborated(kind: EventKind, identifiers: JobIdentifiers, known: JobIdentifiers) -> bool:
    """Return True if an event of `kind` with `identifiers` may belong to the `known` application that it cites.

    A shared URL always suffices. Otherwise the employer or the title must be similar, because two employers may use the
    same reference, and an acknowledgement (APPLIED) must also have no conflicting title. For any other `kind`, it is
    enough that the titles don't conflict if the event names no employer or `known` came through a board.
    """
    if identifiers.urls & known.urls:
        return True
    is_similar = has_similar_employer(identifiers, known) or has_similar_title(identifiers, known)
    has_title_conflict = has_conflicting_title(identifiers, known)
    if kind == EventKind.APPLIED:
        return is_similar and not has_title_conflict
    may_employer_differ = known.is_from_board or not identifiers.employer_keys
    return is_similar or (may_employer_differ and not has_title_conflict)
