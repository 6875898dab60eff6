"""Made-up documents whose words follow Zipf's law, as real ones do."""

import numpy as np


def made_up(count, seed=0):
    rng = np.random.default_rng(seed)
    chances = 1 / np.arange(1, 1501)
    rows = []
    for number in range(count):
        words = rng.choice(chances.size, rng.integers(4, 16), p=chances / chances.sum())
        label, verdict = [("gloomy", "awful"), ("sunny", "superb")][number % 2]
        rows.append((" ".join([*(f"zq{word}" for word in words), verdict]), label))
    return rows
