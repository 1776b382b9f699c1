"""The report page, mostly in Chromium. Job titles have distinct initials, so a string of initials gives their order."""

import csv
from datetime import UTC, datetime, timedelta

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support import mails
from tests.support.home import get_text
from tests.support.mails import NOW, build_alert, build_job, compute_past_time
from tests.support.shared_home import copy_home, create_shared_home, get_report_url

# Title: (score, age in hours, salary, work type, end of the description).
SAMPLE_JOBS = {
    "Alpha": (9, 3, "£500 per day Outside IR35", "Contract", "This is fully remote."),
    "Bravo": (8, 1, "£80 per hour Inside IR35", "Contract", "Hybrid. Active SC clearance is needed."),
    "Charlie": (6, 4, "£88,000", "Permanent", "This is fully on-site, with an aardvark."),
    "Delta": (2, 2, None, None, ""),
}
SEARCH_DESCRIPTIONS = {
    "A": "We write Rust & C++ in a café, for £2,800.",
    "B": "A trust needs data, and an engineer.",
    "C": "A data\nengineer's new job.",
}


def build_sample_alert(title, **overrides):
    """Return an alert for the job `title` in `SAMPLE_JOBS`, with `overrides` applied to its fields."""
    score, age_hours, salary, work_type, description_suffix = SAMPLE_JOBS[title]
    description = f"{mails.generate_description(score)} {description_suffix} fit-{score}"
    job = build_job(score, job_title=title, salary=salary, work_type=work_type, description=description)
    return build_alert(job | overrides, date=compute_past_time(hours=age_hours))


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory):
    with create_shared_home(tmp_path_factory) as home:
        home.import_mails(
            *map(build_sample_alert, SAMPLE_JOBS),
            mails.build_confirmation(build_job(20)),
            mails.build_mail("Review Your Profile", "<p>Hi</p>"),
            mails.build_court_booking(),
        )
        home.generate_report()
        home.run("MyDavidLloydSchedule", "--no-deploy")
        yield home


@pytest.fixture(scope="module")
def report_url(shared_home):
    return get_report_url(shared_home)


@pytest.fixture(scope="module")
def accessibility_report_url(tmp_path_factory, shared_home):
    """Yield the URL of a report with unbreakable text, every score from 0 to 10, and a failure notice."""
    with create_shared_home(tmp_path_factory) as home:
        copy_home(shared_home, home)
        home.import_mails(
            build_alert(build_job(40, job_title="W" * 200, location="L" * 100)),
            *(build_alert(build_job(50 + score, model_score=score)) for score in range(11)),
        )
        home.run("popit3", status=2)
        yield get_report_url(home)


def get_row_initials(page):
    """Return the initial of the title in each visible row of the jobs table."""
    return "".join(title[0] for title in page.locator("#jobs tbody tr:visible .job a").all_text_contents())


def get_pick_initials(page):
    """Return the initial of the title on each card in #picks."""
    return "".join(title[0] for title in page.locator("#picks h3").all_text_contents())


def locate_row(page, title):
    return page.locator("#jobs tbody tr", has=page.get_by_role("link", name=title, exact=True, include_hidden=True))


def test_phone_viewport_shows_health_and_three_picks(report_url, open_page):
    page = open_page(report_url)
    assert "All is well" in page.inner_text("#health")
    assert page.is_hidden("#stale")
    assert get_pick_initials(page) == "ABC"
    expect(page.locator("#picks article").nth(1)).to_be_in_viewport(ratio=1)


def test_pick_card_shows_pay_reason_and_link(report_url, open_page):
    card = open_page(report_url).locator("#picks article").nth(1)
    for expected_text in ("£80/hour", "Inside IR35", "stand-in's reason"):
        assert expected_text in card.inner_text()
    assert card.get_by_text("View job").get_attribute("href").endswith(build_job(8)["jid"])


def test_row_shows_summary_and_expands_to_gaps_and_description(report_url, open_page):
    row = locate_row(open_page(report_url, tab="jobs"), "Bravo")
    row.scroll_into_view_if_needed()
    collapsed_text = row.inner_text()
    for expected_text in ("8", "£80/hour", "Inside IR35", "SC clearance", "London", "1 h", "stand-in's reason"):
        assert expected_text in collapsed_text
    assert "Gaps" not in collapsed_text

    row.locator("summary").press("Enter")
    assert "Gaps: Rust" in row.inner_text()
    assert mails.generate_description(8) in row.inner_text()


def test_footer_counts_jobs_and_model_requests(report_url, open_page):
    assert "4 jobs read, 4 model requests, " in open_page(report_url).inner_text("footer")


def test_badge_colour_changes_from_green_to_red_with_score(report_url, open_page):
    colours = open_page(report_url, tab="jobs").eval_on_selector_all(
        "#jobs .badge", r"badges => badges.map(badge => getComputedStyle(badge).backgroundColor.match(/\d+/g))"
    )
    green_minus_red = [int(green) - int(red) for red, green, _ in colours]
    assert green_minus_red == sorted(green_minus_red, reverse=True)
    assert green_minus_red[0] > 0
    assert green_minus_red[-1] < 0


def test_header_click_sorts_rows_and_updates_url(report_url, open_page):
    page = open_page(report_url, tab="jobs")
    for key, expected in (("pay", "BACD"), ("pay", "CABD"), ("date", "BDAC"), ("score", "ABCD"), ("score", "DCBA")):
        page.click(f"#jobs [data-sort={key}]")
        assert get_row_initials(page) == expected
    assert get_row_initials(open_page(page.url)) == "DCBA"
    page.click("#jobs [data-sort=score]")
    assert get_row_initials(page) == "ABCD"
    assert page.url == f"{report_url}?tab=jobs"


def test_filters_show_matching_jobs_and_count_jobs_without_value(report_url, open_page):
    page = open_page(report_url, tab="jobs")
    page.click("text=Filters")
    for name, value, expected_initials, unspecified_count in (
        ("score", "8", "AB", 0),
        ("type", "permanent", "C", 1),
        ("ir35", "outside", "A", 2),
        ("where", "remote", "A", 1),
        ("where", "hybrid", "AB", 1),
        ("clearance", "none", "ACD", 0),
        ("clearance", "sc", "ABCD", 0),
        ("board", "jobserve", "ABCD", 0),
    ):
        page.select_option(f"[name={name}]", value)
        assert get_row_initials(page) == expected_initials, f"{name}={value}"
        assert page.is_visible("#partial-match-toggle") == bool(unspecified_count), f"{name}={value}"
        assert page.text_content("#partial-match-toggle").startswith(f"{unspecified_count} more"), f"{name}={value}"
        page.select_option(f"[name={name}]", "")


def test_pay_filter_is_stored_in_url_and_cleared_by_reset(report_url, open_page):
    page = open_page(report_url, tab="jobs")
    page.click("text=Filters")
    page.fill("[name=pay]", "450")
    assert get_row_initials(page) == "AB"
    page.click("#partial-match-toggle")
    assert get_row_initials(page) == "ABD"
    assert get_row_initials(open_page(page.url)) == "ABD"
    page.click("[type=reset]")
    page.fill("[name=q]", "AARDVARK london")
    assert get_row_initials(page) == "C"


def test_invalid_url_parameters_are_ignored(report_url, open_page):
    assert get_row_initials(open_page(f"{report_url}?clearance=x&sort=y&pay=z")) == "ABCD"


def test_rapid_filter_changes_on_long_list_apply_last_value(home, open_page):
    jobs = [build_job(number, model_score=8 if number % 2 else 3, job_title=f"Role {number}") for number in range(200)]
    home.import_mails(*map(build_alert, jobs))
    home.generate_report()
    page = open_page(get_report_url(home), tab="jobs")
    set_values_script = """([name, values]) => values.forEach(value => {
      document.querySelector(`[name=${name}]`).value = value;
      document.querySelector("#view").dispatchEvent(new Event("input"));
    })"""
    for values, expected_count in ((["9", ""], 200), (["9", "", "8"], 100)):
        page.evaluate(set_values_script, ["score", values])
        expect(page.locator("#jobs tbody tr:visible")).to_have_count(expected_count)
        page.wait_for_timeout(300)
        assert len(get_row_initials(page)) == expected_count


def test_pay_chart_includes_only_filtered_jobs(report_url, open_page):
    page = open_page(report_url, tab="jobs")
    page.click("text=Pay chart")
    assert page.locator("figcaption").all_text_contents() == [
        "Outside IR35 (1): median £500 a day",
        "Inside IR35 (1): median £640 a day",
        "Permanent (1): median £88,000 a year",
    ]
    page.fill("[name=q]", "alpha")
    assert page.locator("figure").count() == 1


def test_pay_is_compared_by_range_midpoint_in_configured_currency(home, open_page):
    salaries = {"A": "£400 - £660 per day", "B": "£650 per day", "C": "£480 per day", "D": "£5,000 per day"}
    salaries |= {title: f"${700 + index} per day" for index, title in enumerate("EFGHI")}
    jobs = [build_job(number, job_title=title, salary=salaries[title]) for number, title in enumerate(salaries)]
    home.set_settings("scoring", daily_limit=0)
    home.import_mails(*map(build_alert, jobs))
    home.generate_report()
    report_url = get_report_url(home)
    assert get_row_initials(open_page(f"{report_url}?sort=pay"))[:4] == "DBAC"
    page = open_page(f"{report_url}?sort=pay&pay=600")
    assert get_row_initials(page) == "DBA"
    assert page.inner_text("#partial-match-toggle").startswith("5 more")
    page.click("text=Pay chart")
    chart_text = " ".join(page.inner_text("#figures").split())
    assert "(4): median £590 a day £590 £600 £0 £350 £700+ 50% of these pay less than £600 a day" in chart_text

    home.set_settings("currency", "usd")
    home.generate_report()
    assert get_row_initials(open_page(f"{report_url}?sort=pay&pay=702")) == "IHG"


def test_search_matches_normalized_advert_text_only(home, open_page):
    jobs = [
        build_job(number, job_title=title, description=description)
        for number, (title, description) in enumerate(SEARCH_DESCRIPTIONS.items())
    ]
    home.import_mails(*map(build_alert, jobs))
    home.generate_report()
    page = open_page(f"{get_report_url(home)}?sort=title&order=ascending")
    for query, expected_initials in (
        ("rust", "A"), ("new", "C"), ("data engineer", "BC"), ('"data engineer"', "C"), ("“data engineer”", "C"),
        ("c++", "A"), ("cafe", "A"), ("2800", "A"), ("amp", ""), ('"rust & c++"', "A"), ("engineer’s", "C"),
        ("reason", ""), ('( [ "', ""), ("talent", "ABC"),
    ):  # fmt: skip
        page.fill("[name=q]", query)
        assert get_row_initials(page) == expected_initials, query


def test_short_search_term_matches_whole_words_only(report_url, open_page):
    page = open_page(report_url, tab="jobs")
    page.fill("[name=q]", "sc")
    assert get_row_initials(page) == "B"


def test_double_tap_marks_one_pick_and_undo_restores_each(report_url, open_page):
    page = open_page(report_url, has_touch=True)
    for expected_initials in ("BC", "C"):
        page.wait_for_selector(".double-tap-overlay", state="detached")
        button_box = page.locator("#picks .dismiss").first.bounding_box()
        for _ in range(2):
            page.touchscreen.tap(button_box["x"] + 20, button_box["y"] + 20)
        assert get_pick_initials(page) == expected_initials
    page.locator("#picks .star").first.click()
    assert get_pick_initials(page) == ""
    for expected_initials in ("C", "BC", "ABC"):
        page.click("#undo button")
        assert get_pick_initials(page) == expected_initials


def test_keyboard_shortcuts_open_mark_undo_and_search(report_url, open_page):
    page = open_page(report_url)
    page.evaluate(
        "() => addEventListener('click', event => { event.preventDefault(); clickedUrl = event.target.href })"
    )
    for key in "jjo":
        page.keyboard.press(key)
    assert page.evaluate("clickedUrl").endswith(build_job(8)["jid"])
    for key, expected_initials in (("x", "AC"), ("s", "A"), ("u", "AC"), ("u", "ABC")):
        page.keyboard.press(key)
        assert get_pick_initials(page) == expected_initials
    page.keyboard.type("/xs")
    assert page.input_value("[name=q]") == "xs"
    assert get_pick_initials(page) == "ABC"


@pytest.mark.parametrize("width", [360, 1280])
def test_controls_are_at_least_44_pixels_and_labelled_with_job_title(report_url, open_page, width):
    page = open_page(report_url, width, tab="jobs")
    page.click("text=Filters")
    find_undersized_script = """controls => controls.filter(control => control.checkVisibility())
        .map(control => [control.outerHTML, control.getBoundingClientRect()])
        .filter(([, box]) => box.height < 44 || box.width < 44).map(([html]) => html)"""
    selector = "a, button, input, select, summary" + ":not(#jobs *)" * (
        width > 360
    )  # There, a whole row is the target.
    for tab in ("jobs", "applications", "today"):
        page.click(f"#{tab}-tab")
        assert page.eval_on_selector_all(selector, find_undersized_script) == []
    assert page.get_by_role("button", name="Dismiss: Alpha").count() == 1


@pytest.fixture(scope="module")
def repost_report_text(tmp_path_factory):
    """Return the text of a report with one job reposted at a new rate and one job without a description."""
    with create_shared_home(tmp_path_factory) as home:
        home.set_settings("scoring", daily_limit=0)
        home.import_mails(
            build_alert(build_job(1), date=compute_past_time(2)),
            build_alert(build_job(1, jid="A" * 18, salary="£650 per day")),
            build_alert(build_job(2, description="")),
        )
        return get_text(home.generate_report())


def test_repost_shows_only_latest_rate(repost_report_text):
    assert "£650/day" in repost_report_text
    assert repost_report_text.count("£500–600/day") == 1  # The rate of job 2.


def test_job_without_description_refers_to_board(repost_report_text):
    assert repost_report_text.count("The text is on the board") == 1


def test_marks_and_seen_state_persist_across_republish_and_repost(home, shared_home, open_page):
    copy_home(shared_home, home)
    page = open_page(get_report_url(home), tab="jobs")
    assert page.locator("#jobs .tag.new").count() == 4
    locate_row(page, "Alpha").get_by_label("Star").click()
    locate_row(page, "Delta").get_by_label("Dismiss").click()
    page.click("text=Undo")
    locate_row(page, "Bravo").get_by_label("Dismiss").press("Enter")
    assert get_row_initials(page) == "ACD"
    assert locate_row(page, "Charlie").locator(":focus").count() == 1

    # The `ignore` route removes the original postings before the reposts are published.
    home.set_settings("route", [{"to": "me@example.org", "handler": "ignore"}])
    home.run("process_emails", "--reprocess")
    alerts = [
        build_sample_alert("Alpha", jid="A" * 18),
        build_sample_alert("Bravo", jid="B" * 18),
        build_alert(build_job(30, model_score=6, job_title="Echo")),
    ]
    readdressed_alerts = [
        b"Message-ID: <%d@x>\r\n" % index + alert.replace(b"To: me@", b"To: you@") for index, alert in enumerate(alerts)
    ]
    home.import_mails(*readdressed_alerts)
    home.generate_report()
    page.clock.set_fixed_time(datetime.now(UTC) + timedelta(hours=1))
    page.reload()
    assert get_row_initials(page) == "AE"
    assert page.locator("#jobs .tag.new").count() == 1
    assert locate_row(page, "Alpha").get_by_label("Star").get_attribute("aria-pressed") == "true"
    for filter_value, expected_initials in (("starred", "A"), ("dismissed", "B"), ("new", "E")):
        page.check(f"[name=show][value={filter_value}]")
        assert get_row_initials(page) == expected_initials


def test_each_tab_has_an_address_and_back_restores_it(report_url, open_page):
    page = open_page(f"{report_url}?q=alpha")
    assert (page.inner_text("h1"), get_row_initials(page)) == ("Jobs", "A")
    page.click("#applications-tab")
    assert open_page(page.url).inner_text("h1") == "Applications"
    page.go_back()
    expect(page.locator("[name=q]")).to_have_value("alpha")
    page.click("#timetable-tab")
    page.click("#today-tab")
    expect(page.locator("#picks h3")).to_have_count(3)


def test_job_is_new_until_the_next_visit_even_if_never_shown(report_url, open_page):
    page = open_page(report_url)
    for offset, expected_count in ((timedelta(minutes=1), "4"), (timedelta(hours=1), "")):
        page.clock.set_fixed_time(datetime.now(UTC) + offset)
        page.reload()
        expect(page.locator("#jobs-tab .tab-count")).to_have_text(expected_count)


def test_star_and_application_show_on_every_tab_at_once(report_url, open_page):
    page = open_page(report_url)
    page.locator("#picks").get_by_label("Star: Alpha").press("Enter")
    page.locator("#starred").get_by_label("I applied: Alpha").press("Enter")
    expect(page.locator("#starred")).to_be_hidden()
    page.click("#jobs-tab")
    expect(locate_row(page, "Alpha")).to_contain_text("✓ Applied")
    page.click("#applications-tab")
    page.get_by_label("Stage: Alpha").select_option("interview")
    expect(page.locator("[aria-label='Interview (1)']")).to_contain_text("Alpha")
    page.click("#undo button")
    page.click("#undo button")
    expect(page.get_by_label("Stage: Alpha")).to_be_hidden()


def test_today_offers_no_job_that_scores_under_five(report_url, open_page):
    page = open_page(report_url)
    page.keyboard.type("jxxx")
    assert get_pick_initials(page) == ""
    assert "Nothing for you today" in page.inner_text("#today")


def test_undo_bar_is_clear_of_dismiss_buttons(report_url, open_page):
    page = open_page(report_url)
    page.keyboard.type("jx")
    bar_box, button_box = page.locator("#undo").bounding_box(), page.locator("#picks .dismiss").last.bounding_box()
    assert bar_box["x"] + bar_box["width"] < button_box["x"]


def test_shortcut_after_search_dismisses_a_result(report_url, open_page):
    page = open_page(report_url)
    page.keyboard.type("j/aardvark")
    page.evaluate("document.activeElement.blur()")
    page.keyboard.type("jx")
    assert page.inner_text("#undo > span") == "Dismissed: Charlie"


def test_wide_screen_shows_selected_job_beside_the_list(report_url, open_page):
    page = open_page(report_url, 1280, tab="jobs")
    locate_row(page, "Bravo").get_by_role("link", name="Bravo").click()
    assert mails.generate_description(8) in page.inner_text("#job-pane")
    page.locator("#job-pane .dismiss").click()
    assert page.inner_text("#job-pane h3") == "Charlie"
    assert len(page.context.pages) == 1


def test_log_download_has_every_application(report_url, open_page):
    page = open_page(report_url, tab="applications")
    with page.expect_download() as download:
        page.click("#application-log")
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [(row["job_title"], row["stage"]) for row in rows] == [("Python Developer 20", "applied")]


def test_old_page_shows_stale_warning(report_url, open_page):
    page = open_page(report_url)
    page.clock.set_fixed_time(NOW + timedelta(days=3, hours=12))
    page.reload()
    assert "3 days old" in page.inner_text("#stale")
    assert "All is well" not in page.inner_text("#health")


def test_page_is_readable_without_javascript(report_url, open_page):
    page = open_page(report_url, java_script_enabled=False)
    assert get_row_initials(page) == "ABCD"
    assert page.is_hidden("#view")
    locate_row(page, "Charlie").locator("summary").click()
    assert "aardvark" in locate_row(page, "Charlie").inner_text()


@pytest.mark.parametrize("theme", ["light", "dark"])
@pytest.mark.parametrize("width", [360, 1280])
@pytest.mark.parametrize("page_name", ["JobAnalysis/index", "DavidLloyd/timetable"])
@pytest.mark.sampled(3)
def test_page_has_no_overflow_or_serious_axe_violation(accessibility_report_url, open_page, page_name, theme, width):
    page = open_page(accessibility_report_url.replace("JobAnalysis/index", page_name), width, color_scheme=theme)
    page.evaluate("document.querySelectorAll('summary, [aria-controls]').forEach(control => control.click())")
    for tab in ("today", "jobs", "applications") if page_name.startswith("Job") else ("timetable",):
        page.click(f"#{tab}-tab")
        serious_violations = [
            (violation["id"], violation["nodes"][0]["html"])
            for violation in Axe().run(page).response["violations"]
            if violation["impact"] in ("serious", "critical")
        ]
        assert serious_violations == []
        for font_size in ("200%", ""):
            page.evaluate("size => document.documentElement.style.fontSize = size", font_size)
            assert page.evaluate("document.documentElement.scrollWidth") == width


def test_unchanged_report_is_not_rewritten_but_gets_the_new_time(home, shared_home):
    report_path = copy_home(shared_home, home).site_directory / "JobAnalysis/index.html"
    times = [home.generate_report().select_one("#made")["datetime"]]
    inode = report_path.stat().st_ino
    with report_path.open():  # Prevents the inode's reuse.
        times.append(home.generate_report(days_ahead=2 / 86400).select_one("#made")["datetime"])
    assert times[0] < times[1]
    assert report_path.stat().st_ino == inode
