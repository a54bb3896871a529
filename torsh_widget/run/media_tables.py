"""A logged table as a DataFrame again."""

import pandas as pd

from ..protocol.media import TableContent


def frame_of(table: TableContent) -> pd.DataFrame:
    frame = pd.DataFrame(dict(enumerate(table.cells)))
    frame.columns = pd.Index(table.columns)
    return frame
