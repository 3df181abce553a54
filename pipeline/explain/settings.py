"""What a site can choose about explanations."""

from pipeline.base.settings import LocalPath, Strict


class ExplainSettings(Strict):
    whiteness_index: bool = True
    """Measure and report the lung whiteness index. It changes no outcome, and does not tell edema
    from a clear film."""
    lungs_model: LocalPath | None = None
    """An ONNX lung segmenter for that index. The thorax crop always uses the bundle's."""
    devices_model: LocalPath | None = None
    """An ONNX device segmenter to use instead of the bundle's."""
    ribs_model: LocalPath | None = None
    """An ONNX rib segmenter to use instead of the ridge filter."""
    lama_model: LocalPath | None = None
    """LaMa as ONNX, to fill in devices instead of OpenCV's inpainting."""
