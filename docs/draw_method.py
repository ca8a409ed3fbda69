"""Draws the picture in "The method": python docs/draw_method.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap
from sklearn.datasets import make_moons
from sklearn.linear_model import RidgeClassifier

from ecb_dask import ECBClassifier, nearest_neighbors
from ecb_dask.models.colours import PALETTE

X, truth = make_moons(600, noise=0.07, random_state=0)
given = np.arange(len(X)) < 10
model = ECBClassifier(random_state=0).fit(X, np.where(given, truth, -1))
colours = LinearSegmentedColormap.from_list("classes", [PALETTE[0], "#eeeeee", PALETTE[1]])
shades = {"cmap": colours, "vmin": 0, "vmax": 1}

figure, grid = plt.subplots(2, 2, figsize=(9, 5.6), layout="constrained", sharex=True, sharey=True)
linked, linear, answered, new = grid.ravel()
neighbours = nearest_neighbors(X, 10)[0]
edges = np.stack([X.repeat(10, axis=0), X[neighbours.ravel()]], axis=1)
linked.add_collection(LineCollection(edges, colors="#999999", linewidths=0.25))
linked.set_title("Link: each row to its 10 neighbours")
linear.scatter(*X.T, c=RidgeClassifier().fit(X[given], truth[given]).predict(X), s=8, **shades)
linear.set_title(f"Weigh: a straight border gets {model.view_weights_['linear']:.0%} of the weight")
answered.scatter(*X.T, c=model.label_distributions_[:, 1], s=8, **shades)
answered.set_title("Propagate: the graph answers its rows")
plane = np.stack(np.meshgrid(np.linspace(-1.4, 2.4, 200), np.linspace(-0.9, 1.4, 120)), axis=2)
proba = model.predict_proba(plane.reshape(-1, 2))[:, 1].reshape(plane.shape[:2])
new.imshow(proba, extent=(-1.4, 2.4, -0.9, 1.4), origin="lower", **shades)
new.set_title("New rows: sure only near the data")
for axes in grid.ravel():
    axes.scatter(*X[given].T, c=truth[given], s=70, edgecolors="black", zorder=3, **shades)
    axes.set(xticks=[], yticks=[], aspect="equal")
figure.savefig(Path(__file__).parent / "images" / "method.png", dpi=100)
