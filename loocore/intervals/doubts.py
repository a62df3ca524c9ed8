"""Signs that an interval covers less often than it claims."""


class IntervalWarning(UserWarning):
    """The interval may be too narrow. Its subclasses, in `loocore.intervals`, name the cause.

    Examples
    --------
    >>> import warnings
    >>> from loocore import IntervalWarning, Mean, laws, loo
    >>> x = laws.Normal().sample(500, rng=0)
    >>> x[0] = 100  # an outlier
    >>> with warnings.catch_warnings(record=True) as caught:
    ...     warnings.simplefilter("always", IntervalWarning)
    ...     low, high = loo(Mean(), x).interval()
    >>> caught[0].category.__name__
    'SkewWarning'
    """


class SkewWarning(IntervalWarning):
    """A few rows hold most of the losses' variance, so the sample may have missed worse ones."""


class IsolatedRowWarning(IntervalWarning):
    """The loss of a density estimate is ruled by rows with no neighbour."""


class LeverageWarning(IntervalWarning):
    """A comparison of linear models rests on rows with extreme covariates."""
