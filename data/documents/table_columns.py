"""Find the columns of a table from the horizontal extents of its cells."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

from .boxes import Box, Extent, is_figure, is_number, merge_extents


def find_columns(cell_rows: Sequence[Sequence[Box]], heading_rows: Sequence[Sequence[Box]]) -> list[Extent]:
    """Return the sorted, disjoint columns. Neither argument includes row labels."""
    figure_rows = [[box for box in row if is_figure(box)] for row in cell_rows]
    columns = merge_extents((box.start, box.stop) for box in _drop_spanning_boxes(figure_rows))
    # Dashes and text form additional columns where they overlap no column of figures.
    other_rows = [[box for box in row if not find_overlapping_columns(box, columns)] for row in cell_rows]
    other_boxes = _drop_spanning_boxes(
        [row if any(map(is_number, all_boxes)) else [] for row, all_boxes in zip(other_rows, cell_rows, strict=True)]
    )
    other_columns = merge_extents((box.start, box.stop) for box in other_boxes)
    return _merge_complementary_columns(sorted(columns + other_columns), cell_rows, heading_rows)


def find_overlapping_columns(box: Box, columns: Sequence[Extent]) -> range:
    """Return the indices of the `columns` that overlap `box`. If none does, `start` is the insertion index."""
    return range(
        bisect_right(columns, box.start, key=lambda column: column[1]),
        bisect_left(columns, box.stop, key=lambda column: column[0]),
    )


def find_nearest_columns(box: Box, columns: Sequence[Extent]) -> range:
    """Return the indices of the `columns` that overlap `box`, or else of the nearest.

    Figures are right-aligned, so a box between two columns more likely belongs to the right one.
    """
    if overlapping := find_overlapping_columns(box, columns):
        return overlapping
    index = min(overlapping.start, len(columns) - 1)
    if index and 3 * (box.start - columns[index - 1][1]) < columns[index][0] - box.stop:
        index -= 1
    return range(index, index + 1)


def _drop_spanning_boxes(rows: Sequence[Sequence[Box]]) -> list[Box]:
    """Omit each box that spans two boxes of another row, so that it does not merge their columns."""
    gaps = sorted((before.stop, after.start) for row in rows for before, after in pairwise(row))
    min_gap_stops = list(accumulate((stop for _, stop in reversed(gaps)), min, initial=math.inf))[::-1]
    return [box for row in rows for box in row if box.stop <= min_gap_stops[bisect_right(gaps, (box.start, math.inf))]]


def _merge_complementary_columns(
    columns: list[Extent], cell_rows: Sequence[Sequence[Box]], heading_rows: Sequence[Sequence[Box]]
) -> list[Extent]:
    """Merge adjacent columns that no row fills with separate boxes, such as centered dashes and their figures."""
    if not columns:
        return []
    boxes_by_column: list[dict[int, Box]] = [{} for _ in columns]
    for row_index, row in enumerate([*cell_rows, *heading_rows]):
        for box in row:
            for index in find_nearest_columns(box, columns):
                boxes_by_column[index][row_index] = box
    merged, merged_boxes = columns[:1], boxes_by_column[0]
    for column, boxes in zip(columns[1:], boxes_by_column[1:], strict=True):
        if any(merged_boxes.get(row_index, box) != box for row_index, box in boxes.items()):
            merged.append(column)
            merged_boxes = boxes
        else:
            merged[-1] = (merged[-1][0], column[1])
            merged_boxes |= boxes
    return merged
