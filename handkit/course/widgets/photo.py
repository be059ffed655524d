"""Upload a photo and see its hands."""

import html
import io

import ipywidgets
import plotly.graph_objects as go

from handkit.course.lab import MAX_UPLOAD_MEGABYTES
from handkit.experiments import Predictor, Reconstruction, load_model, predict
from handkit.viz import mesh_trace, scene
from handkit.viz.style import bundle


def reconstruction_figure(found: Reconstruction, title: str) -> go.Figure:
    traces = []
    for name, mesh in found.meshes().items():
        colour = "rgb({:.0f},{:.0f},{:.0f})".format(*255 * mesh.colours[0])
        traces.append(mesh_trace(mesh.vertices, mesh.faces, colour, name))
    return scene(traces, title)


def photo_upload() -> ipywidgets.VBox:
    """A file button, a choice of network and of hands, and the result. The photo is held in memory only."""
    upload = ipywidgets.FileUpload(
        accept="image/*,.heic,.heif", description="Choose a photo", layout={"width": "170px"}
    )
    network = ipywidgets.Dropdown(options={"EANet: bare hands": "eanet", "DHANet: a held object": "dhanet"})
    hands = ipywidgets.Dropdown(options=["auto", "right", "left", "both"], description="hands")
    status = ipywidgets.HTML(f"Any photo up to {MAX_UPLOAD_MEGABYTES} MB.")
    overlay = ipywidgets.Image(
        format="jpeg", layout={"max_width": "420px", "object_fit": "contain", "display": "none"}
    )
    meshes = ipywidgets.Output()
    predictors: dict[str, Predictor] = {}

    def redraw(_change: object) -> None:
        if not upload.value:
            return
        file, meshes.outputs, overlay.layout.display = upload.value[-1], (), "none"
        status.value = "Looking..."
        try:
            if network.value not in predictors:
                predictors[network.value] = Predictor(load_model(network.value))
            found = predict(io.BytesIO(file["content"]), predictors[network.value], hands=hands.value)
        except (OSError, ValueError) as error:
            status.value = html.escape(f"{file['name']}: {error}")
            return
        encoded = io.BytesIO()
        found.overlay().save(encoded, "JPEG", quality=90)
        overlay.value, overlay.layout.display = encoded.getvalue(), None
        status.value = html.escape(f"{file['name']}: {found.summary}")
        if found.present.any():
            figure = bundle(reconstruction_figure(found, "Your photo in 3D"))
            meshes.outputs = ({"output_type": "display_data", "data": figure, "metadata": {}},)

    for control in (upload, network, hands):
        control.observe(redraw, "value")
    return ipywidgets.VBox([ipywidgets.HBox([upload, network, hands]), status, overlay, meshes])
