"""Arrays as users give them."""

from typing import Any

import numpy as np


def unmasked(values: Any) -> Any:
    """The same values with NaN for any that a masked array hides, also inside lists. NumPy would drop the mask."""
    if isinstance(values, list | tuple) and values and isinstance(values[0], list | tuple | np.ndarray):
        return [unmasked(each) for each in values]
    if hasattr(values, "filled"):  # asking np.ma itself would take the time to import it
        return values.astype(np.result_type(values.dtype, np.float32)).filled(np.nan)
    return values
