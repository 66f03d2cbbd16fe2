import pycountry

from medallion_assets.contracts.sql import iso_codes


def test_the_lists_hold_every_current_code():
    assert {currency.alpha_3 for currency in pycountry.currencies} <= iso_codes.RECENT_CURRENCIES
    assert {country.alpha_2 for country in pycountry.countries} <= iso_codes.COUNTRIES
