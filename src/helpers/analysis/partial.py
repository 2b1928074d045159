"""Partialling out: least squares on Gram matrices, such as covariances or cross-products."""

import numpy as np

# In a standardised Gram matrix, an eigenvalue or a residual variance below these is rounding error.
MIN_EIGENVALUE, MIN_VARIANCE = 1e-9, 1e-10


def invert_gram(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pseudo-invert Gram matrices, so that constant or collinear variables get no weight.

    Args:
        gram: Shape (..., k, k), scaled so that a typical diagonal element is near 1.

    Returns:
        The pseudo-inverses, of shape (..., k, k), and their ranks, of shape (...).
    """
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    is_nonzero = eigenvalues > MIN_EIGENVALUE
    scaled = eigenvectors / np.where(is_nonzero, eigenvalues, np.inf)[..., None, :]
    return scaled @ eigenvectors.mT, is_nonzero.sum(axis=-1)


def partial_out(gram: np.ndarray, target_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Regress the first `target_count` variables of Gram matrices on the remaining controls.

    Args:
        gram: Shape (..., targets + controls, targets + controls). The controls are scaled as for
            `invert_gram`. A control whose entries are NaN counts as constant.
        target_count: The number of targets.

    Returns:
        The Gram matrices of the targets' residuals, of shape (..., targets, targets); the
        coefficients, of shape (..., controls, targets); and the controls' ranks, of shape (...).
    """
    control_rows = np.nan_to_num(gram[..., target_count:, :])
    cross_products = control_rows[..., :target_count]
    inverse, rank = invert_gram(control_rows[..., target_count:])
    coefficients = inverse @ cross_products
    residual_gram = gram[..., :target_count, :target_count] - cross_products.mT @ coefficients
    return residual_gram, coefficients, rank


def compute_partial_moments(covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compute the partial variances and covariance of the first two variables, given the others.

    Args:
        covariances: Standardised covariance matrices, of shape (samples, k, k).

    Returns:
        The two variances and the covariance, each of shape (samples,). A variance that is only
        rounding error is NaN, and such a covariance is exactly 0.
    """
    residual_gram = partial_out(covariances, 2)[0]
    xx, yy, xy = residual_gram[:, 0, 0], residual_gram[:, 1, 1], residual_gram[:, 0, 1]
    xx, yy = (np.where(variance > MIN_VARIANCE, variance, np.nan) for variance in (xx, yy))
    return xx, yy, np.where(np.abs(xy) < 1e-12, 0, xy)
