"""Wide data, dense or sparse, by the Gram matrix K of the rows.

With P the inverse of K + alpha on the range of K, and N its null vectors, I - H = N N' + alpha P. Held-out
residuals solve (I - H) r = (I - H) y on the held-out rows. Where N has no part in those, alpha cancels.
"""
