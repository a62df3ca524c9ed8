"""Signs that an interval covers less often than it claims."""


class IntervalWarning(UserWarning):
    """The interval may be too narrow."""


class SkewWarning(IntervalWarning):
    """A few rows hold most of the losses' variance, so the sample may have missed worse ones."""


class IsolatedRowWarning(IntervalWarning):
    """The loss of a density estimate is ruled by rows with no neighbour."""


class LeverageWarning(IntervalWarning):
    """A comparison of linear models rests on rows with extreme covariates."""
