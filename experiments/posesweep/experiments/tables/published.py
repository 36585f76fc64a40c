"""Tables 1 to 3 of Wang, Chen and Liu (2023), as printed."""

_MARKET = ("is", "mask_is", "ssim", "mask_ssim", "fid", "lpips")
_FASHION = ("is", "ssim", "fid", "lpips")
_REAL = {"market-1501": (3.903, 3.732, 1.0, 1.0, 0.0, 0.0), "deepfashion": (3.996, 1.0, 0.0, 0.0)}
_FULL = {"market-1501": (3.781, 3.626, 0.334, 0.825, 13.267, 0.2418), "deepfashion": (3.673, 0.804, 18.396, 0.2117)}

_TABLES: dict[tuple[str, str], tuple[tuple[str, ...], dict[str, tuple[float, ...]]]] = {
    ("table-1", "market-1501"): (
        ("fid", "ssim", "mask_ssim"),
        {
            "20-20-20-60": (13.977, 0.304, 0.787),
            "20-10-10-80": (14.057, 0.325, 0.792),
            "15-10-5-100": (13.903, 0.311, 0.807),
            "10-5-5-100": (13.267, 0.334, 0.825),
            "5-10-10-100": (13.843, 0.316, 0.810),
        },
    ),
    ("table-1", "deepfashion"): (
        ("fid", "ssim"),
        {
            "20-20-20-60": (19.102, 0.744),
            "20-10-10-80": (18.618, 0.785),
            "10-15-15-80": (18.505, 0.796),
            "20-15-5-80": (18.396, 0.804),
            "30-20-10-60": (18.800, 0.751),
        },
    ),
    ("table-2", "market-1501"): (
        _MARKET,
        {
            "Real data": _REAL["market-1501"],
            "PATN": (3.379, 3.587, 0.297, 0.818, 20.073, 0.3049),
            "APS": (3.478, 3.533, 0.318, 0.783, 21.976, 0.2986),
            "PoNA": (3.416, 3.705, 0.313, 0.819, 18.712, 0.3008),
            "ADGAN": (3.496, 3.692, 0.311, 0.814, 19.584, 0.2755),
            "PISE": (3.581, 3.615, 0.315, 0.804, 15.933, 0.2551),
            "SPGNet": (3.622, 3.618, 0.323, 0.811, 16.359, 0.2681),
            "PoT-GAN": (3.673, 3.605, 0.309, 0.800, 14.528, 0.2642),
            "DSAT-GAN": _FULL["market-1501"],
        },
    ),
    ("table-2", "deepfashion"): (
        _FASHION,
        {
            "Real data": _REAL["deepfashion"],
            "PATN": (3.209, 0.773, 20.739, 0.2533),
            "APS": (3.325, 0.686, 22.490, 0.2641),
            "PoNA": (3.365, 0.775, 18.529, 0.2238),
            "ADGAN": (3.480, 0.771, 18.547, 0.2330),
            "PISE": (3.596, 0.780, 19.640, 0.2254),
            "SPGNet": (3.498, 0.763, 21.550, 0.2212),
            "PoT-GAN": (3.582, 0.795, 20.148, 0.2052),
            "DSAT-GAN": _FULL["deepfashion"],
        },
    ),
    ("table-3", "market-1501"): (
        _MARKET,
        {
            "Real data": _REAL["market-1501"],
            "baseline": (3.187, 3.499, 0.301, 0.714, 47.035, 0.3211),
            "without-srn": (3.410, 3.615, 0.327, 0.793, 26.829, 0.2987),
            "without-ptn": (3.580, 3.581, 0.321, 0.740, 25.931, 0.3075),
            "without-ffn": (3.356, 3.544, 0.329, 0.744, 26.376, 0.3050),
            "without-style": (3.632, 3.572, 0.329, 0.802, 20.808, 0.2720),
            "full": _FULL["market-1501"],
        },
    ),
    ("table-3", "deepfashion"): (
        _FASHION,
        {
            "Real data": _REAL["deepfashion"],
            "baseline": (3.272, 0.716, 43.932, 0.2133),
            "without-srn": (3.318, 0.781, 30.408, 0.2125),
            "without-ptn": (3.394, 0.737, 29.311, 0.2170),
            "without-ffn": (3.316, 0.789, 27.861, 0.2121),
            "without-style": (3.453, 0.788, 21.330, 0.2154),
            "full": _FULL["deepfashion"],
        },
    ),
}


def published_rows(table: str | None, dataset: str) -> dict[str, dict[str, float]]:
    """None for data that the paper does not have."""
    metrics, rows = _TABLES.get((str(table), dataset), ((), {}))
    return {name: dict(zip(metrics, values, strict=True)) for name, values in rows.items()}
