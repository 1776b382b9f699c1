"""The `popit3 demo` command."""


def test_demo_writes_both_pages_without_using_the_home_directory_or_model(home, model_server):
    paths_before = set(home.directory.rglob("*"))
    stdout = home.run("popit3", "demo", home.directory.parent / "demo", env={"CV_PATH": "/absent"}).stdout
    timetable, report = (home.read_page(line.split()[-1]) for line in stdout.splitlines()[-2:])
    assert len(report.select("#jobs tbody tr")) == 13
    assert "miles from London" in report.select("#jobs summary")[-1].text
    assert len(report.select("#applied tbody tr")) == 4
    assert not report.select(".doubt")
    assert len(timetable.select("main time")) == 5
    assert set(home.directory.rglob("*")) == paths_before
    assert not model_server.requests


def test_demo_in_a_non_empty_directory_is_a_usage_error(home):
    home.assert_fails("popit3", "demo", ".", expected_message="needs an empty directory", status=2)
