import io
from datetime import datetime

from PIL import Image
from test_images import CLEAN, saved

from handkit.course.widgets.photo import photo_upload
from handkit.scenes import HandScenes


def test_an_upload_is_drawn_and_a_bad_one_is_explained():
    controls, status, overlay, meshes = photo_upload().children
    upload, network, hands = controls.children
    photo = io.BytesIO()
    Image.fromarray(HandScenes("frontal", "test").frame(0).image.numpy()).save(photo, "JPEG")

    def send(name, content):
        about = {"name": name, "type": "", "size": len(content), "last_modified": datetime(2020, 1, 1)}
        upload.value = (about | {"content": memoryview(content)},)

    def drawn():
        return [
            trace["name"] for trace in meshes.outputs[0]["data"]["application/vnd.plotly.v1+json"]["data"]
        ]

    send("mine.jpg", photo.getvalue())
    assert Image.open(io.BytesIO(overlay.value)).size == (512, 512)
    hands.value = "left"
    assert drawn() == ["left hand"]
    network.value = "dhanet"
    assert drawn() == ["left hand", "object"]

    (exif := Image.Exif())[0x0112] = 6
    send("IMG_1.HEIC", saved(Image.fromarray(CLEAN), "HEIF", exif=exif.tobytes()).read())
    assert Image.open(io.BytesIO(overlay.value)).size == (48, 64)

    send("<b>notes.txt", b"not a photo")
    assert status.value.startswith("&lt;b&gt;notes.txt: it is damaged")
    assert not meshes.outputs
