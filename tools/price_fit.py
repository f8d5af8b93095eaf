"""Print the fit that prices a chip from its data sheet, and its errors on chips left out.

python -m tools.price_fit
"""

import numpy as np

from sweep.catalog.prices import held_out_errors, price_fit


def main() -> None:
    for name, value in price_fit()._asdict().items():
        print(f"{name:16}{value:10.3g}")
    errors = held_out_errors()
    print(f"\nLeft out, four of five are within {np.quantile(np.abs([*errors.values()]), 0.8):.0%}")
    for chip, error in errors.items():
        print(f"{chip:16}{error:+10.0%}")


if __name__ == "__main__":
    main()
