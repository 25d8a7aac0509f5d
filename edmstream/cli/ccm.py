"""``edmstream ccm``: which columns of a file drive which."""

import sys
from typing import Annotated, Any, Literal

from typer import Option

from edmstream.cli import options
from edmstream.cli.terminal import announce_compiling, printable

_MOST_COLUMNS = 32


@options.grouped
def ccm(
    file: options.File,
    columns: Annotated[
        list[str] | None,
        Option("--column", metavar="COL", help="A column to test; may be repeated.  [default: all]"),
    ] = None,
    cause: Annotated[
        str | None, Option(metavar="COL", help="With --effect: test one link, in detail.")
    ] = None,
    effect: Annotated[str | None, Option(metavar="COL", help="The column that --cause may drive.")] = None,
    E: Annotated[int | None, Option("--E", metavar="N", help="The dimension.  [default: the best]")] = None,
    tau: Annotated[int, Option(metavar="N", help="Steps between a state's coordinates.")] = 1,
    max_lag: Annotated[int | None, Option(metavar="N", help="The longest lag.  [default: up to 10]")] = None,
    exclusion: Annotated[int, Option(metavar="N", help="States this near in time are not neighbours.")] = 0,
    season: Annotated[
        int | None,
        Option(metavar="N", help="A shared cycle's period in steps; 0 for none.  [default: found]"),
    ] = None,
    surrogates: Annotated[int, Option(metavar="N", min=19, help="Random series to test against.")] = 200,
    seed: Annotated[int, Option(metavar="N", help="The seed of the surrogates.")] = 0,
    form: Annotated[
        Literal["text", "jsonl"], Option("--format", help="Words, or a JSON line a pair.")
    ] = "text",
    *,
    reader: options.TableFlags,
) -> None:
    """Find which columns drive which, by convergent cross mapping."""
    from edmstream.cli.whole import progress, read_columns

    if (cause is None) != (effect is None) or (cause and columns):
        raise ValueError("give --cause and --effect together, and without --column")
    named = [cause, effect] if cause and effect else columns or []
    with reader.open(file, *named) as table:
        frame, times = read_columns(table, reader, named, None if named else _MOST_COLUMNS)
    names = list(frame.columns)
    if len(names) < 2:
        raise ValueError(f"cross mapping needs two different columns of values, and has only {names}")

    import msgspec

    from edmstream.analysis import crossmap
    from edmstream.analysis.tables import placed

    announce_compiling()
    frame = placed(frame, times).reset_index(drop=True) if times else frame
    settings: dict[str, Any] = {
        "max_lag": max_lag,
        "exclusion": exclusion,
        "season": season,
        "surrogates": surrogates,
        "seed": seed,
    }
    if cause:
        link = crossmap.ccm(frame, names[0], names[1], E, tau, **settings)
        records: list[Any] = [
            vars(link) | {"curve": link.curve.to_dict("records"), "lags": link.lags.to_dict("records")}
        ]
        lines = [link.verdict, f"At lag 0, with E = {link.E}, rho is {link.rho:.6f}.", ""]
        lines += link.curve.to_string(index=False, float_format="{:.3f}".format).split("\n")
    else:
        with progress() as show:
            pairs = crossmap.ccm_pairs(
                frame, names, E, tau, **settings, progress=lambda share: show("Cross mapping", share)
            )
        pairs = pairs.sort_values(["drives", "lag_rho"], ascending=False)
        records, found = pairs.to_dict("records"), int(pairs["drives"].sum())
        lines = [
            f"Links found: {found} of {len(pairs)} possible. Each p is adjusted for testing them all.",
            "",
        ]
        lines += [*pairs["verdict"][:found], *[""] * (0 < found < len(pairs)), *pairs["verdict"][found:]]
    if form == "jsonl":
        sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(records))
    else:
        print("\n".join(map(printable, lines)))
