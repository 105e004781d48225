"""What each part of auto and local earns: `python -m benchmarks.ablation [folder ...]`.

Each row is the test error without the part over that with it, on the files that
`benchmarks.accuracy` reads: whole, and cut to their first 30 rows.
"""

import sys
from pathlib import Path

import numpy as np

import jaxagg
from benchmarks.accuracy import built_folder, split, summarised
from benchmarks.harness import header, row
from jaxagg.methods import Auto, Local, Tuning

FEW_ROWS = 30
WITHOUT = {
    "`caution`": Auto(tuning=Tuning(caution=0.0)),
    "`blunders`": Auto(tuning=Tuning(blunders=0.0)),
    "`restored`": Auto(tuning=Tuning(restored=0.0)),
    "`weight_sd`": Auto(tuning=Tuning(weight_sd=1e6)),
    "`step_variance`": Auto(tuning=Tuning(step_variance=1e9)),
    "`james_stein`": Auto(tuning=Tuning(james_stein=False)),
    "`design_effect`": Auto(tuning=Tuning(design_effect=False)),
    "the guard": Auto(guard=False),
    "local's `transfer`": Local(transfer=0.0),
    "local's `patience`": Local(patience=0.0),
}


def errors_of(method, sets, rows):
    errors = []
    for (predictions, y), (new, truth), options in sets:
        options = {name: values[:rows] for name, values in options.items()}
        blend = jaxagg.combine(predictions[:rows], y[:rows], method, **options)
        errors.append(np.mean((blend.predict(new) - truth) ** 2))
    return np.array(errors)


def main(*folders):
    paths = [path for folder in folders or [built_folder()] for path in Path(folder).glob("*.npz")]
    sets = [split(data) for data in map(np.load, sorted(paths)) if np.isfinite(data["P"]).all()]
    sizes = (None, FEW_ROWS)
    whole = {
        (kind, rows): errors_of(kind(), sets, rows) for kind in (Auto, Local) for rows in sizes
    }
    columns = ("geometric mean", "median", "range")
    header(
        f"without, on {len(sets)} sets", *columns, f"{FEW_ROWS} rows: {columns[0]}", *columns[1:]
    )
    for name, method in WITHOUT.items():
        ratios = [errors_of(method, sets, rows) / whole[type(method), rows] for rows in sizes]
        row(name, *(cell for ratio in ratios for cell in summarised(ratio)))


if __name__ == "__main__":
    main(*sys.argv[1:])
