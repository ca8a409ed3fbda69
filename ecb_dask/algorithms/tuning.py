"""The main numbers that tune the default's accuracy, each with its reason.

`python -m benchmarks sensitivity` halves and doubles each. Those that users set are in `Settings`,
and those that only one module needs stand at its top.
"""

from ecb_dask.models.stored import stored


@stored("tuning")
class Tuning:
    # The embedding. A limit is never a step: `ramp` passes from no effect to all over a factor of 2.
    sample_rows: int = 10_000  # 10 for each landmark, and up to twice that of narrow data
    reference_rows: int = 2500  # stand for all rows wherever a mean, an axis or a mixture is wanted
    outlying: float = 20  # times the usual row's distance from the middle, as only fill values are
    like_units: float = 4  # ranges within this factor of each other can have one unit
    odd_columns: float = 0.05  # the share that may fall outside it, and the rest still have one
    sparse_share: float = 0.07  # of cells not 0, up to which wide data is counts; digits have 0.2
    axes: int = 50  # more add noise to the neighbours, and time
    table_columns: int = 70  # beyond, columns are parts of one thing, and its direction counts most
    lloyd_steps: int = 2  # landmarks need to cover the rows, not to converge

    anchors_a_class: int = 200  # so that a row's neighbours among them are of its own class
    anchor_axes: int = 256  # many classes differ in directions that the landmarks' axes lose
    own_share: float = 0.2  # of a row's own point in its smoothed one, which then spans about five steps

    # The graph.
    exact_rows: int = 2500  # up to here a graph is solved on its own rows, and beyond on the landmarks
    smoothing_steps: int = 5  # landmark weights then bend with the graph, and are still sparse

    # The views. A prior is a view's weight before any label, against the kernel view's 1.
    prior_odds: float = 2  # for a view that suits much data, and against one that suits little
    table_prior: float = 3  # of the forest and the ranks on a table, which is seldom clustered by class
    enough_labels: int = 40  # on fewer, a supervised view is mostly a guess, and its prior shrinks
    damping: float = 2e-4  # a label's influence along a graph fades over about 1/√damping steps
    flatness: float = 0.01  # a field whose variance within classes is less shows gaps between them
    folds: int = 10  # where held-out scores have no closed form
    trees: int = 150  # with fewer, the noise of their votes outweighs that of many labels

    # The views' weights.
    strength: float = 2.0  # held-out losses overlap, so the evidence grows only as the root of the labels
    most_evidence: int = 250  # labels; more would single out one good view, though their mean is better
    loss_floor: float = 0.25  # keeps one lucky label from deciding between views that are all nearly right
    untested_sharpness: float = 16  # the inverse temperature if no class has two labels; 1 is nearly uniform
    negligible: float = 0.02  # a weight that is not worth its time on every row

    # The class shares, the estimate and novelty.
    share_steps: int = 3  # of EM, which run to its end starves rare classes
    share_noise: float = 0.2  # in the logarithm of a share, from the model's own confusions
    most_unseen: float = 0.05  # where more labels are alone in their class, they were not drawn by chance
    trials_a_label: float = 0.8  # held-out errors share their training labels, and vary as fewer trials would
    false_alarms: float = 0.03  # the share of rows that may be novel though their class has labels

    # The propagation and the rounds.
    least_graph_weight: float = 0.1  # boosting along wrong neighbours destroys a good initial model
    propagation_steps: int = 20
    sharpening: float = 0.1  # offsets the blur of one step's mean
    least_gain: float = 5e-5  # the share of the loss that each centre must remove, as new rows pay for it

    # Images.
    image_strength: float = 2.8  # as `strength`; the candidates are few, and differ more than the views do
    image_components: int = 16  # further ones hardly differ from noise, and each is filtered at every pixel
    edge_contrast: float = 4  # times the mean squared step between neighbours; less leaves noise unsmoothed
    context_penalties: tuple[float, ...] = (0.01, 0.1, 1)  # from clean labels to noisy ones
    smoothing_priors: tuple[float, ...] = (1, 1, 2, 4)  # for 0 to 3 rings: most classes come in patches

    # The large pool.
    leading_graph_weight: float = 0.75  # with less, propagation stays too near home for more rows to tell
    error_worth_removing: float = 0.01  # less would not repay a search of every row
    groups: int = 50_000  # in the coarse graph: few enough to cross in 40 steps, and seldom of two classes
    learner_growth: float = 4  # times the centres, at most, in a large pool


TUNING = Tuning()
