"""Scoring a table on every core. A patient's result is the same on any number of them."""

from collections.abc import Iterable, Iterator

from reticent.arrays import join, on_one_thread, take
from reticent.cohort.inputs.tables import Block
from reticent.cores import in_threads
from reticent.model.predictor import RawPredictions
from reticent.model.trained import TrainedModel

_PIECE_ROWS = 2_048


def score_blocks(
    model: TrainedModel, blocks: Iterable[Block], jobs: int | None
) -> Iterator[tuple[Block, RawPredictions]]:
    """Yield the patients in order, a piece at a time, with what ``predict`` takes as ``raw``."""

    def score(piece: Block) -> tuple[Block, RawPredictions]:
        return piece, model.predict_raw(piece.values, piece.histories)

    pieces = (piece for block in blocks for piece in _pieces(block))
    with on_one_thread():
        # Refits take turns, and a thread that is busy with them would hold up Ctrl-C for minutes.
        yield from in_threads(score, pieces, 1 if model.predictor.refits else jobs)


def score_table(model: TrainedModel, table: Block, jobs: int | None) -> RawPredictions:
    """The same for patients who are all in hand."""
    if len(table.ids) > _PIECE_ROWS:
        return join([raw for _, raw in score_blocks(model, [table], jobs)])
    with on_one_thread():
        return model.predict_raw(table.values, table.histories)


def _pieces(block: Block) -> Iterator[Block]:
    ids, values, histories, as_of = block
    for start in range(0, len(ids), _PIECE_ROWS):
        rows = slice(start, start + _PIECE_ROWS)
        yield Block(ids[rows], values[rows], take(histories, rows), as_of and as_of[rows])
