"""Ten workloads from finance, imaging, physics and statistics, in their usual types."""

import numpy as np
from case import formula


def _drawn(*makers):
    """Inputs, each made by a function of one seeded generator."""

    def draw():
        rng = np.random.default_rng(0)
        return [make(rng) for make in makers]

    return draw


def _uniform(low, high, shape, dtype=np.float64):
    return lambda rng: rng.uniform(low, high, shape).astype(dtype)


def _integers(high, shape, dtype):
    return lambda rng: rng.integers(0, high, shape).astype(dtype)


@formula("everyday", inputs=_drawn(*[_uniform(50, 150, 700_001)] * 2, _uniform(0.1, 3, 700_001)))
def option_prices(xp, spot, strike, years):
    def normal_cdf(d):
        k = 1 / (1 + 0.2316419 * xp.abs(d))
        series = 1.781477937 + k * (1.330274429 * k - 1.821255978)
        series = 0.31938153 + k * (k * series - 0.356563782)
        tail = 0.3989422804014327 * xp.exp(-0.5 * d * d) * k * series
        return xp.where(d > 0, 1 - tail, tail)

    spread = 0.3 * xp.sqrt(years)
    d1 = (xp.log(spot / strike) + 0.065 * years) / spread
    return spot * normal_cdf(d1) - strike * xp.exp(-0.02 * years) * normal_cdf(d1 - spread)


@formula("everyday", inputs=_drawn(_uniform(90, 110, (2521, 503))))
def sharpe_ratios(xp, prices):
    returns = xp.log(prices[1:] / prices[:-1])
    mean = xp.mean(returns, axis=0)
    return mean / xp.sqrt(xp.mean((returns - mean) ** 2, axis=0)) * 252**0.5


@formula(
    "everyday",
    inputs=_drawn(
        _uniform(0, 100, (5003, 61)), _uniform(0.01, 0.08, 5003), lambda _: np.arange(1, 62) / 2
    ),
)
def bond_durations(xp, flows, rates, times):
    values = flows * xp.exp(-rates[:, None] * times)
    return xp.sum(values * times, axis=1) / xp.sum(values, axis=1)


@formula("everyday", inputs=_drawn(_integers(256, (1081, 1921, 3), np.int32)))
def thresholded_gray(xp, pixels):
    gray = (77 * pixels[..., 0] + 150 * pixels[..., 1] + 29 * pixels[..., 2]) // 256
    return xp.where(gray > 96, gray, 0)


@formula("everyday", inputs=_drawn(_uniform(0, 1, (1201, 1603), np.float32)))
def sobel_edges(xp, image):
    smooth_down = image[:-2] + 2 * image[1:-1] + image[2:]
    smooth_across = image[:, :-2] + 2 * image[:, 1:-1] + image[:, 2:]
    gx, gy = smooth_down[:, 2:] - smooth_down[:, :-2], smooth_across[2:] - smooth_across[:-2]
    return xp.sqrt(gx * gx + gy * gy)


@formula("everyday", inputs=_drawn(_integers(2, (1003, 999), np.uint8)))
def life_step(xp, cells):
    rows = cells[:-2] + cells[1:-1] + cells[2:]
    alive = cells[1:-1, 1:-1]
    neighbours = rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:] - alive
    return (neighbours == 3) | ((neighbours == 2) & (alive == 1))


@formula("everyday", inputs=_drawn(_uniform(0, 1, (231, 233, 235))))
def heat_step(xp, u):
    around = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
    around = around + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2]
    return 0.4 * u[1:-1, 1:-1, 1:-1] + 0.1 * around


@formula("everyday", inputs=_drawn(_uniform(0, 20, (1499, 3))))
def pair_energies(xp, atoms):
    squared = xp.sum((atoms[:, None] - atoms[None]) ** 2, axis=-1) + 0.5
    sixth = 1 / (squared * squared * squared)
    return 4 * xp.sum(sixth * sixth - sixth, axis=1)


@formula("everyday", inputs=_drawn(_uniform(-3, 3, 4001), _uniform(-4, 4, 513)))
def kernel_density(xp, samples, grid):
    z = (grid[:, None] - samples) / 0.2
    return xp.mean(xp.exp(-0.5 * z * z), axis=1) / (0.2 * (2 * np.pi) ** 0.5)


@formula("everyday", inputs=_drawn(*[_uniform(0.01, 0.99, 1251, np.float32)] * 2))
def log_loss(xp, truth, predicted):
    return -xp.mean(truth * xp.log(predicted) + (1 - truth) * xp.log(1 - predicted))
