"""Draw front.png, the picture in the README."""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

import sweep

DOCS = Path(__file__).parent

MODELS = [
    "Qwen3.5-9B", "gpt-oss-20b", "Qwen3.6-35B-A3B", "Qwen3.8-27B", "DeepSeek-V4-Flash", "GLM-5.2",
    "DeepSeek-V4-Pro", "Kimi-K3",
]  # fmt: skip

result = sweep.run(DOCS.parent / "grids" / "fast-modes.toml", model=MODELS)
figure = sweep.plot(result, per="model")
with sync_playwright() as driver:
    browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1080, "height": 720}, device_scale_factor=1.5)
    page.set_content(figure.to_html(config={"staticPlot": True}), timeout=120_000)
    page.locator(".main-svg").first.screenshot(path=DOCS / "front.png")
