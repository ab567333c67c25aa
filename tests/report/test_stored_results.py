import json
from pathlib import Path

from attrveil.report.page import render_page


def test_a_result_of_format_1_still_renders():
    result = json.loads((Path(__file__).parent / "result_format_1.json").read_text())
    assert f"{result['overall']['advantage']['value']:.3f}" in render_page(result)
