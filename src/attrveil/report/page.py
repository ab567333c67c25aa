"""A result's JSON as one self-contained HTML page."""

from html import escape

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from attrveil.report.wording import Json, verdict_sentences


def render_page(result: Json) -> str:
    environment = Environment(loader=PackageLoader("attrveil.report"), autoescape=True)
    sentences = verdict_sentences(result) if "verdict" in result else []
    return environment.get_template("page.html").render(result=result, sentences=sentences)


def render_inline(result: Json) -> str:
    return f'<iframe sandbox width="100%" height="720" srcdoc="{escape(render_page(result))}"></iframe>'


def figures(result: Json) -> dict[str, Figure]:
    return {}
