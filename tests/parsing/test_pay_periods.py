"""The period of pay in European languages. A stated unit is never replaced by one inferred from the amount."""

import pytest

from tests.parsing.parsers import extract_attributes

# The size of each amount alone would suggest another period, or none.
SALARIES_BY_PERIOD = {
    "month": [
        "48 000 kr pr. måned",
        "kr. 48.000,- pr. md.",
        "48.000 kr. om måneden",
        "48 000:- kr/mån",
        "NOK 48 000 pr.mnd.",
        "48 000 SEK i månaden",
        "Månadslön: 48 000 SEK",
        "12 000 €/kk",
        "12.000 € brutto im Monat",
        "12.000 € mtl.",
        "12.000 € brutto zzgl. MwSt. monatlich",
        "Monatsgehalt: 12.000 €",
        "€ 12.000,- bruto p/m",
        "€ 12.000, per mnd",
        "12 000 € brut mensuel",
        "12.000 € brutos mensuales",
        "12.000 € lordi al mese",
        "12.000 € por mês",
        "18 000 zł netto + VAT / mies.",
        "£12,000/mth",
    ],
    "hour": [
        "650 kr pr. time",
        "650 kr/tim",
        "120 €/Std.",
        "€ 120 p/u",
        "£120/an hour",
        "120 € de l'heure",
        "120 € all’ora",
    ],
    "day": ["120 € am Tag", "TJM 120 €", "120 € al día", "120 € al giorno", "120 € por dia", "900 zł dziennie"],
    "week": ["€900 pr. uke", "€900 i veckan", "900 € wöchentlich", "900 € a la semana", "900 € a settimana"],
    "year": ["9 000 €/an", "9.000 € jährlich", "9.000 € all'anno", "9.000 € por ano", "RAL 9.000 €", "€9.000 p.j."],
}
SALARIES_WITH_OTHER_UNITS = [
    "€500 per xyzzy",
    "€500 pro Einsatz",
    "€500 brutto pro Schicht",
    "€500 pr. vagt",
    "500 € par intervention",
    "500 € por proyecto",
    "500 € al turno",
    "500 €/óra",
    "500 € / Einsatz",
    "€500/MD",
    "€500 per halve dag",
    "500 € por medio día",
    "£500 a half day",
    "£500 half day",
    "€12.000 per 4 weken",
    "€12.000/4 weken",
    "12.000 € im Quartal",
    "12.000 € trimestral",
    "£12,000 quarterly",
    "48 000 pr. vakt",
]
PERIOD_BY_SALARY_WITHOUT_UNIT = {
    "£45,000 pro rata": "year",
    "£45,000 full time": "year",
    "£45,000 night shifts": "year",
    "£45,000 / London": "year",
    "£45,000 other benefits apply": "year",
    "45 000 € à Paris": "year",
    "45 000 € sur 13 mois": "year",
    "£500 / Outside IR35": "day",
    "£500/negotiable": "day",
    "£500 / 6 months / SC cleared": "day",
    "£45,000 MSc required": "year",
    "(f/m) €60.000": "year",
    "£500 std rate": "day",
    "£500 + VAT": "day",
}


def extract_pay(salary):
    return extract_attributes(salary=salary, location="Oslo, Norway" if "kr" in salary else "Leeds")["pay"]


@pytest.mark.parametrize(
    ("salary", "expected_period"),
    [(salary, period) for period, salaries in SALARIES_BY_PERIOD.items() for salary in salaries],
)
def test_stated_period_is_kept(salary, expected_period):
    assert extract_pay(salary)["period"] == expected_period


@pytest.mark.parametrize("salary", SALARIES_WITH_OTHER_UNITS)
def test_other_unit_gives_no_period_or_no_pay(salary):
    pay = extract_pay(salary)
    assert pay is None or pay["period"] is None


@pytest.mark.parametrize(("salary", "expected_period"), PERIOD_BY_SALARY_WITHOUT_UNIT.items())
def test_period_is_inferred_if_no_unit_is_stated(salary, expected_period):
    assert extract_pay(salary)["period"] == expected_period


def test_range_with_foreign_period_after_each_bound_is_one_range():
    pay = extract_pay("€ 3.500,- per maand - € 4.500,- per maand")
    assert pay == {"min": 3500, "max": 4500, "currency": "EUR", "period": "month"}
