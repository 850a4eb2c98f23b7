"""The page in headless Chromium, on stored runs."""

import csv
import json
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from agogo_dist.config.network import NetConfig
from agogo_dist.games.registry import create_game
from agogo_dist.storage.game_reader import GameReader
from agogo_dist.utils.user_code import UserCode
from helpers.isolation import require_programs
from helpers.launch import read_records
from helpers.runs import FORMAT_1_RUNS, KALAH, create_stored_run

AGOGO = Path(sys.executable).with_name("agogo")
expect.set_options(timeout=90_000)


@contextmanager
def open_page(run, *options):
    require_programs("chromium")
    command = [AGOGO, "serve", run, "--port=0", *options]
    with subprocess.Popen(command, stdout=-1, text=True) as server, sync_playwright() as playwright:
        try:
            url, errors = re.search(r"http\S+", server.stdout.readline())[0], []
            no_lookups = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=[no_lookups]
            )
            page = browser.new_page()
            page.on("pageerror", lambda error: errors.append(error))
            page.on(
                "request", lambda request: request.url.startswith(url) or errors.append(request.url)
            )
            page.goto(url)
            yield page
            assert not errors
        finally:
            server.terminate()


def click_and_wait(page, target):
    board = page.locator("#board > *").element_handle()
    target.click()
    board.wait_for_element_state("hidden")
    expect(page.locator("#status")).to_have_text(re.compile(r"Your move|win|draw"))


def append_progress(run, is_last):
    record = read_records(run, "progress")[-1] | {"time": time.time(), "is_last": is_last}
    with (run / "metrics.jsonl").open("a") as file:
        print(json.dumps(record), file=file)


def test_the_charts_fill_and_a_game_is_played_to_its_end(tmp_path):
    directory = shutil.copytree(FORMAT_1_RUNS / "connect4", tmp_path / "<img src=x onerror=fail()>")
    append_progress(directory, is_last=False)
    with open_page(directory) as page:
        expect(page.locator("#state")).to_have_text("training")
        expect(page.locator("#name")).to_have_text(directory.name)
        for mark in ("rating polygon", "losses polyline", "speed polyline", "gates circle"):
            expect(page.locator(f"#{mark}").first).to_be_attached()
        expect(page.locator("#utilization .bottleneck")).to_contain_text("bottleneck")
        append_progress(directory, is_last=True)

        stones = page.locator("#board :is(.stone1, .stone2):not(.preview)")
        moves = page.locator("[data-move]")
        page.select_option("#seat", "1")
        expect(page.locator("#status")).to_contain_text("The model played")
        click_and_wait(page, moves.first)
        expect(stones).to_have_count(3)
        page.click("#undo")
        expect(stones).to_have_count(1)
        while "Your move" in page.inner_text("#status"):
            click_and_wait(page, moves.first)
        assert stones.count() >= 7
        expect(page.locator("#state")).to_have_text("not running")

    report = subprocess.check_output([AGOGO, "report", directory], text=True)
    assert "where random is 0" in report
    with (directory / "report/candidates.csv").open() as file:
        scores = [float(row["score"]) for row in csv.DictReader(file)]
    assert scores == [gate["score"] for gate in read_records(directory, "gate")]
    assert (directory / "report/report.png").read_bytes().startswith(b"\x89PNG")


def test_go_overlays_are_drawn_and_stored_games_are_replayed(tmp_path):
    run = create_stored_run(tmp_path, create_game("go", size=5), NetConfig("resnet", 1, 8))
    with open_page(run) as page:
        marks = {
            "policy": ".annotation",
            "ownership": ".shade",
            "values": ".annotation",
            "saliency": ".heat",
        }
        for overlay, mark in marks.items():
            page.select_option("#overlay", overlay)
            expect(page.locator(mark).first).to_be_attached()
        page.click("#replay-tab")
        expect(page.locator("#status")).to_contain_text("Move ")
        stored = GameReader(run).read_game(None)
        assert stored.komi != 7.5
        expect(page.locator("#game")).to_contain_text(f"komi={stored.komi}")
        expect(page.locator("#status")).to_contain_text(re.compile(r"wins by \d+\.5 points"))
        with page.expect_request(
            lambda request: (request.post_data_json or {}).get("komi") == stored.komi
        ):
            page.fill("#ply", "0")
        page.click("#forward")
        expect(page.locator("#board .stone1:not(.preview)")).to_have_count(1)

        page.select_option("#overlay", "")
        page.route("**/api/analysis", lambda route: route.fulfill(json={"best": "pass"}))
        page.click("#play-tab")
        expect(page.locator("#game")).to_contain_text("komi=7.5")
        page.click("[data-move='pass']")
        expected = "The model played pass. The model wins by 7.5 points."
        expect(page.locator("#status")).to_have_text(expected)


def test_game_without_a_grid_shows_text_and_move_buttons(tmp_path):
    run = create_stored_run(tmp_path, create_game("custom", UserCode.read(KALAH)))
    with open_page(run, f"--code={KALAH}") as page:
        expect(page.locator("[data-move]")).to_have_count(6)
        click_and_wait(page, page.locator("[data-move='3']"))  # which gives an extra turn
        expect(page.locator("#board pre")).to_contain_text("( 1)  first")
        expect(page.locator("[data-move]")).to_have_count(5)

        replies = iter("31")  # the first gives an extra turn
        page.route("**/api/analysis", lambda route: route.fulfill(json={"best": next(replies)}))
        page.select_option("#seat", "1")
        expect(page.locator("#status")).to_have_text("The model played 3, 1. Your move.")
