"""Draw the README's picture from a demo run's first views.

python scripts/readme_picture.py runs/demo docs/demo.jpg
"""

import sys

from PIL import Image, ImageDraw, ImageFont

import anyview

VIEWS, CAPTION = 6, 34
INKS = {"original": "#1f5fbf", "adversarial": "#c2410c"}

result = anyview.Result.load(sys.argv[1])
side = result.samples.shape[-1]
sheet = Image.new("RGB", (VIEWS * side, 2 * (side + CAPTION)), "white")
pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(20)
for row, (which, ink) in enumerate(INKS.items()):
    for column, sample in enumerate(result.summary["samples"][:VIEWS]):
        left, top = column * side, row * (side + CAPTION)
        sheet.paste(
            Image.fromarray(result.samples[row, column].permute(1, 2, 0).numpy()), (left, top)
        )
        caption = f"{sample[which]['name']} {sample[which]['probability']:.0%}"
        pen.text((left + side / 2, top + side + CAPTION / 2), caption, ink, font, anchor="mm")
sheet.save(sys.argv[2], quality=90)
