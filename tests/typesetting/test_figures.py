"""What the figures draw, and the files that they become."""

import math

import numpy as np
import pytest

from transts_jax.typesetting import figures

ROOT_2 = math.sqrt(2)


def panel():
    figure, axes = figures.grid_of_panels(1, 1)
    return figure, axes[0, 0]


def error_bars(container):
    return np.array(container.lines[2][0].get_segments())


def test_a_line_runs_through_its_means_in_a_band_of_one_deviation():
    _, ax = panel()
    figures.draw_lines(ax, {"a": {0.4: [5, 7, math.nan], 0.2: [1, 3]}})
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[0.2, 2], [0.4, 6]])
    heights = np.unique(ax.collections[0].get_paths()[0].vertices[:, 1])
    np.testing.assert_allclose(heights, [2 - ROOT_2, 2 + ROOT_2, 6 - ROOT_2, 6 + ROOT_2])


def test_a_point_with_no_neighbour_keeps_its_spread():
    _, ax = panel()
    figures.draw_lines(ax, {"a": {1: [1, 3], 2: []}})
    np.testing.assert_allclose(error_bars(ax.containers[0]), [[[1, 2 - ROOT_2], [1, 2 + ROOT_2]]])


def test_named_positions_are_not_joined():
    _, ax = panel()
    figures.draw_lines(ax, {"a": {"z": [1, 3], "y": [4, 4]}})
    assert [x.get_text() for x in ax.get_xticklabels()] == ["z", "y"]
    assert (ax.lines[0].get_linestyle(), list(ax.lines[0].get_ydata())) == ("None", [2, 4])


def test_points_have_their_values_across_and_their_positions_down():
    _, ax = panel()
    figures.draw_points(ax, {"a": {0: [1, 3]}, "b": {1: [5, 5]}})
    expected = [[[2 - ROOT_2, -0.2], [2 + ROOT_2, -0.2]]]
    np.testing.assert_allclose(error_bars(ax.containers[0]), expected)
    assert ax.get_ylim() == (1.5, -0.5)


def test_bars_beyond_the_colours_still_differ():
    _, ax = panel()
    figures.draw_bars(ax, {str(number): {0: [number]} for number in range(15)})
    assert [bar.get_height() for bar in ax.patches] == list(range(15))
    assert len({(bar.get_facecolor(), bar.get_hatch()) for bar in ax.patches}) == 15


def test_a_line_keeps_its_colour_across_panels_and_is_named_once():
    figure, ((left, right),) = figures.grid_of_panels(1, 2)
    figures.draw_lines(left, {"a": {1: [1, 2]}, "b": {1: [2]}}, ["a", "b"])
    figures.draw_lines(right, {"b": {1: [2]}}, ["a", "b"])
    figures.add_legend(figure)
    assert right.lines[0].get_color() == figures.COLOURS[1]
    assert [x.get_text() for x in figure.legends[0].get_texts()] == ["a", "b"]


@pytest.mark.parametrize("draw", [figures.draw_lines, figures.draw_bars, figures.draw_points])
def test_the_legend_keeps_a_name_that_starts_with_an_underscore(draw):
    figure, ax = panel()
    draw(ax, {"_mine": {0: [1, 2]}, "b": {0: [2, 3]}})
    figures.add_legend(figure, beside=True)
    assert [x.get_text() for x in figure.legends[0].get_texts()] == ["_mine", "b"]


def test_a_pdf_takes_any_text_and_has_fonts_that_publishers_accept(tmp_path):
    text = r"$\broken{$"
    figure, ax = panel()
    figures.draw_lines(ax, {text: {text: [1, 2]}})
    figures.name_axes(ax, text, text, text)
    figures.add_legend(figure, text)
    figures.save_figure(figure, tmp_path / "a.pdf")
    written = (tmp_path / "a.pdf").read_bytes()
    assert [x in written for x in (b"/CIDFontType2", b"/Type3", b"/CreationDate")] == [1, 0, 0]


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"a\.doc must end in .* pdf"):
        figures.save_figure(panel()[0], tmp_path / "a.doc")
