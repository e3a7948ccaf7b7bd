"""The validation's tables, printed as the manual has them."""

import pandas as pd


def percent(share, digits=0, sign=""):
    """Write a share as a percentage, and a missing one as nothing."""
    return "" if pd.isna(share) else f"{share:{sign}.{digits}%}"


def show(place, table):
    """Print a frame as a Markdown table, under the page of docs/validation and the heading where it stands."""
    table = table.reset_index()
    lines = [table.columns, *table.astype(object).fillna("").to_numpy()]
    header, *rows = (f"| {' | '.join(map(str, cells))} |" for cells in lines)
    print(f"\n{place}\n", header, "|" + "---|" * len(table.columns), *rows, "", sep="\n", flush=True)
