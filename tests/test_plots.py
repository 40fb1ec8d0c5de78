import numpy as np
import pytest
from matplotlib import rc_context
from matplotlib.figure import Figure
from sklearn.datasets import make_blobs

from indefopt import IKFD, SVMCA, IndefoptError, OneNormSVC, diagnose, plots
from indefopt.learn.validation import cross_validate
from indefopt.similarities import Sigmoid

NAMES = ["$\\nosuch$", "_hidden", "a & <b>"]
X, codes = make_blobs(60, centers=3, cluster_std=2, random_state=0)
y = np.array(NAMES)[codes]


@pytest.fixture(scope="module")
def model():
    return OneNormSVC(C=8, similarity="rbf").fit(X, y)


def test_regions_mark_the_support(model):
    ax = Figure().subplots()
    assert plots.plot_regions(model, X, y, ax) is ax.figure
    np.testing.assert_allclose(ax.collections[-1].get_offsets(), X[model.support_])


def test_the_matrix_is_ordered_by_class():
    same = (y[:, None] == y).astype(float)
    image = plots.plot_diagnosis(diagnose(same, y)).axes[1].images[0].get_array()
    np.testing.assert_array_equal(image, np.kron(np.eye(3), np.ones((20, 20))))


def test_labels_stay_text(model, tmp_path):
    for figure in plots.plot_regions(model, X, y), plots.plot_diagnosis(diagnose(Sigmoid()(X), y)):
        with rc_context({"svg.fonttype": "none"}):
            plots.save(figure, tmp_path / "plot.svg")
        drawn = (tmp_path / "plot.svg").read_text(encoding="utf-8")
        assert all(f">{text}<" in drawn for text in (*NAMES[:2], "a &amp; &lt;b&gt;"))


def test_the_path_agrees_with_single_fits(model):
    errors, sizes = (ax.lines[0] for ax in plots.plot_path(model, X, y, Cs=[8, 0.5]).axes)
    assert list(errors.get_xdata()) == [0.5, 8]
    assert errors.get_ydata()[1] == pytest.approx(1 - cross_validate(model, X, y).accuracy)
    assert sizes.get_ydata()[1] == len(model.support_)


@pytest.mark.parametrize("d", [1, 2])
def test_components(d):
    fitted = SVMCA(n_components=d, rho=np.inf, similarity="rbf").fit(X, y)
    drawn = plots.plot_components(fitted, X, y).axes[0].collections[0].get_offsets()
    np.testing.assert_allclose(drawn[:, :d], fitted.transform(X)[y == fitted.classes_[0]])


def test_what_cannot_be_drawn(model, tmp_path):
    for draw, message in [
        (lambda: plots.plot_regions(model, np.ones((60, 3)), y), "two numbers"),
        (lambda: plots.plot_regions(model, X[:9], y[:9]), "training samples"),
        (lambda: plots.plot_components(model, X, y), "SVMCA"),
        (lambda: plots.plot_path(IKFD(similarity="rbf"), X, y), "parameter 'C'"),
        (lambda: plots.save(Figure(), tmp_path / "a.doc"), "png"),
    ]:
        with pytest.raises(IndefoptError, match=message):
            draw()
    assert not list(tmp_path.iterdir())
